"""Attachments in a message's card."""

import threading

import pytest
from playwright.sync_api import expect

from agent_bridge.protocol.wire import Call
from tests.support.large import MIB, sha256, write_noise
from tests.support.projects import until

from . import scenes
from .parts import IN_CHROMIUM, message, now_and_after_reload, visit

pytestmark = IN_CHROMIUM

RECORD_A_VIDEO = """async () => {
    const canvas = document.body.appendChild(Object.assign(document.createElement("canvas"), {width: 64, height: 48}));
    const recorder = new MediaRecorder(canvas.captureStream(), {mimeType: "video/webm;codecs=vp8"});
    const parts = [];
    recorder.ondataavailable = ({data}) => parts.push(data);
    recorder.start(50);
    // Until the first frame is encoded, a part may be empty, or hold just the file's first byte.
    for (let frame = 0; parts.filter(({size}) => size > 1).length < 4; frame++) {
        Object.assign(canvas.getContext("2d"), {fillStyle: `hsl(${frame * 20} 80% 50%)`}).fillRect(0, 0, 64, 48);
        await new Promise(requestAnimationFrame);
    }
    await new Promise((stopped) => Object.assign(recorder, {onstop: stopped}).stop());
    return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""


def test_a_download_keeps_the_senders_name(page, backend, mobile):
    (mobile.path / "screen.png").write_bytes(scenes.PNG)
    mobile.send("See this", "--file", "screen.png")
    visit(page, backend)
    with page.expect_download() as download:
        message(page, "See this").locator("a.file").click()
    assert download.value.suggested_filename == "screen.png"
    assert download.value.path().read_bytes() == scenes.PNG


def test_a_video_plays_to_its_end(page, backend, mobile):
    (mobile.path / "crash.webm").write_bytes(bytes(page.evaluate(RECORD_A_VIDEO)))
    mobile.send("See this", "--file", "crash.webm")
    visit(page, backend)
    video = message(page, "See this").get_by_label("crash.webm")
    expect(video).to_have_js_property("videoWidth", 64)
    video.press("Space")
    expect(video).to_have_js_property("ended", True)


@pytest.mark.no_daemon(reason="a daemon would move the chunks before the test holds them back")
def test_a_transfer_shows_its_progress_and_then_the_file(page, world, backend, mobile, proxy):
    may_go_on = threading.Event()
    world.closers.append(may_go_on.set)

    def hold_all_but_the_start(request):
        if request.operation == "blob_get" and Call.decode(request.body).blob.first > 0:
            may_go_on.wait()

    proxy.recording = False
    proxy.before_reply = hold_all_but_the_start
    original = write_noise(backend.path / "trace.bin", 12 * MIB)
    backend.send("See this", "--file", "trace.bin")
    visit(page, mobile)
    card = message(page, "See this")
    bar = card.get_by_role("progressbar", name="Transfer of trace.bin")
    done = until(lambda: sum(one["done"] for one in mobile.json("status")["transfers"]))
    assert done < 12 * MIB
    for _ in now_and_after_reload(page):
        expect(bar).to_have_js_property("position", done / (12 * MIB))
        expect(card).to_contain_text("Downloading")
    may_go_on.set()
    with page.expect_download() as download:
        card.get_by_role("link", name="trace.bin").click()
    expect(bar).to_have_count(0)
    assert sha256(download.value.path()) == sha256(original)
