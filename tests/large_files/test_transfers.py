"""Large files between real peers and a real relay. With no daemon, each test decides when chunks move."""

import itertools
import json
import os
import zipfile
from pathlib import Path

import pytest

from agent_bridge.protocol import limits
from agent_bridge.protocol.blobs import ChunkCipher
from agent_bridge.protocol.wire import Call
from tests.support import release
from tests.support.large import MIB, sha256, write_noise
from tests.support.projects import until
from tests.support.samples import GITHUB_TOKEN

pytestmark = pytest.mark.no_daemon("a daemon would move the chunks before the test has set its fault")


def attachment(project, message):
    return next(one for one in project.api().log(None) if one.id == message).attachments[0]


def work_files(project):
    return [path.name for part in ("transfers", "staging") for path in project.state.glob(f"peers/*/{part}/*")]


def firsts(proxy, operation):
    return [Call.decode(request.body).blob.first for request in proxy.seen(operation)]


def test_it_arrives_by_itself_beside_small_files_and_then_leaves_no_copy_in_transit(backend, mobile, video):
    (mobile.path / "log.txt").write_text("small")
    sent = mobile.send("See", "--file", "video.mp4", "--file", "log.txt")
    with backend.api() as bridge, bridge.listen():
        until(lambda: attachment(backend, sent["id"]).state == "here")
        until(lambda: not work_files(backend))
    large, small = backend.wait().mail[0]["attachments"]
    assert (large["name"], large["size"], large["sha256"]) == ("video.mp4", 6 * MIB + 123, sha256(video))
    assert sha256(large["path"]) == sha256(video) == sha256(attachment(mobile, sent["id"]).path)
    assert Path(small["path"]).read_text() == "small" and small["path"].endswith("2-log.txt")
    assert "not known to be fetched" in mobile.run("status").out
    with mobile.api() as bridge, bridge.listen():
        until(lambda: not work_files(mobile))
    assert mobile.json("status")["transfers"] == []


def test_the_relay_never_sees_it_and_one_over_the_threshold_waits_for_a_request(backend, mobile, proxy, monkeypatch):
    monkeypatch.setattr(limits, "AUTOMATIC_BLOB_BYTES", 6 * MIB)
    (backend.path / "server.log").write_text("only the two peers may read this" + "." * 6_400_000)
    sent = backend.send("See", "--file", "server.log")
    line = mobile.run("wait", "--settle", 0.3).out.splitlines()[2]
    assert line.endswith(f"(6.4 MB, untrusted, not downloaded). To get it: agent-bridge fetch {sent['id'][:14]}")
    assert not proxy.seen("blob_get") and mobile.json("status")["transfers"][0]["phase"] == "on_request"
    (file,) = mobile.json("fetch", sent["id"][:14])["attachments"]
    assert sha256(file["path"]) == sha256(backend.path / "server.log")
    assert b"two peers" not in proxy.traffic and b"server.log" not in proxy.traffic


def _reordered(chunks, _):
    return chunks[::-1]


def _truncated(chunks, _):
    return (chunks[0], chunks[1][:-1])


def _flipped(chunks, _):
    return (chunks[0], bytes([chunks[1][0] ^ 1]) + chunks[1][1:])


def _forged_with_the_key(chunks, cipher):
    return (chunks[0], cipher.seal(2, bytes(MIB)))


@pytest.mark.parametrize("tamper", [_reordered, _truncated, _flipped, _forged_with_the_key])
def test_a_chunk_that_is_not_the_senders_is_refused_and_the_file_never_appears(backend, mobile, proxy, video, tamper):
    sent = backend.send("See", "--file", video)
    (transfer,) = backend.mailbox.journal.transfers.unfinished()
    cipher = ChunkCipher(transfer.blob.key, transfer.blob.size)

    def rewrite(request, update):
        if request.operation != "blob_get" or Call.decode(request.body).blob.first != 1:
            return update
        # A reply may have more chunks than were asked for.
        with next(backend.state.glob("relay/relay.db.blobs/*")).open("rb") as stored:
            _, *chunks = (stored.read(MIB + 16) for _ in range(3))
        return update._replace(blob=update.blob._replace(chunks=tuple(tamper(chunks, cipher))))

    proxy.rewrite = rewrite
    error = mobile.fails("fetch", sent["id"])
    assert error["code"] == "file_failed" and "not what its sender signed" in error["message"]
    refused = attachment(mobile, sent["id"])
    assert refused.state == "failed" and not refused.path.exists() and not work_files(mobile)
    proxy.rewrite = lambda _, update: update
    assert sha256(mobile.json("fetch", sent["id"])["attachments"][0]["path"]) == sha256(video)


def test_a_download_goes_on_where_it_stopped_and_starts_afresh_if_its_part_is_damaged(backend, mobile, proxy, video):
    for damages in (False, True):
        sent = backend.send(f"See {damages}", "--file", video)
        count = itertools.count()
        proxy.answer = lambda r, count=count: r.operation == "blob_get" and next(count) > 1 and proxy.no_upstream()
        error = mobile.fails("fetch", sent["id"], "--timeout", 0, expect=2)
        assert "has stopped at" in error["message"] and not attachment(mobile, sent["id"]).path.exists()
        (part,) = mobile.state.glob("peers/*/transfers/*-0")
        held = part.stat().st_size // MIB
        with part.open("r+b") as file:
            file.write(b"\0" * 100 * damages)
        proxy.answer = lambda _: None
        proxy.requests.clear()
        assert sha256(mobile.json("fetch", sent["id"])["attachments"][0]["path"]) == sha256(video)
        assert firsts(proxy, "blob_get")[0] == held > 0 and (0 in firsts(proxy, "blob_get")) == damages


def test_mail_passes_a_stalled_upload_which_a_listener_then_finishes(backend, mobile, proxy, video, monkeypatch):
    monkeypatch.setattr("agent_bridge.client.mailbox.large_files.STALL_SECONDS", 0)
    proxy.answer = lambda r: r.operation == "blob_put" and Call.decode(r.body).blob.first > 0 and proxy.no_upstream()
    sent = mobile.api().send("question", "See", files=[video])
    assert any("not all uploaded" in warning for warning in sent.warnings)
    original = sha256(video)
    video.unlink()
    mobile.send("And this")
    assert backend.wait().bodies == ["See", "And this"] and attachment(backend, sent.id).state == "arriving"
    assert mobile.fails("close")["code"] == backend.fails("close")["code"] == "files_moving"
    proxy.answer = lambda _: None
    proxy.requests.clear()
    with mobile.api() as bridge, bridge.listen():
        assert sha256(backend.api().fetch(sent.id)[0].path) == original
    assert firsts(proxy, "blob_put")[0] == 1


def test_a_relay_that_has_lost_the_chunks_gets_them_again(backend, mobile, video):
    sent = mobile.send("See", "--file", video)
    next(backend.state.glob("relay/relay.db.blobs/*")).unlink()
    assert backend.fails("fetch", sent["id"], "--timeout", 0, expect=2)["code"] == "file_stalled"
    with mobile.api() as bridge, bridge.listen():
        assert sha256(backend.api().fetch(sent["id"])[0].path) == sha256(video)


@pytest.mark.parametrize(("limit", "arrives"), [(int(1.5 * MIB), True), (MIB, False)])
def test_a_proxys_limit_makes_requests_smaller_or_is_named_to_both_sides(backend, mobile, proxy, video, limit, arrives):
    proxy.answer = lambda request: len(request.body) > limit and (413, {}, b"")
    sent = mobile.send("See", "--file", video)
    assert any("client_max_body_size" in warning for warning in sent["warnings"]) != arrives
    result = backend.run("--json", "fetch", sent["id"], expect=0 if arrives else 1)
    assert arrives or "could not upload it" in result.error["message"]


def test_a_failure_in_the_background_wakes_the_recipient_and_a_retraction_does_not(backend, mobile, video):
    first = mobile.send("One", "--file", video)
    second = mobile.send("Two", "--file", video)
    mobile.run("retract", first["id"])
    backend.relay_rows("UPDATE blobs SET state = 'withdrawn' WHERE state = 'open'")
    with backend.api() as bridge, bridge.listen():
        until(lambda: {attachment(backend, one["id"]).state for one in (first, second)} == {"failed"})
    (notice,) = [one for one in backend.api().inbox() if one.origin == "bridge"]
    assert (notice.type, notice.reply_to) == ("file_failed", second["id"])


def test_files_that_fit_only_one_by_one_and_folders_go_too(backend, mobile):
    parts = [write_noise(mobile.path / f"{number}.png", 2 * MIB + number, number) for number in range(3)]
    (folder := mobile.path / "results" / "é").mkdir(parents=True)
    (folder / "a.test.js").write_text("test()")
    (folder / "outside").symlink_to(mobile.world.root / "home")
    (mobile.world.root / "home" / "diary").write_text("private")
    sent = mobile.send("See", *(word for path in (*parts, "results/") for word in ("--file", path)))
    *files, packed = backend.json("fetch", sent["id"])["attachments"]
    assert [sha256(file["path"]) for file in files] == list(map(sha256, parts))
    with zipfile.ZipFile(packed["path"]) as archive:
        assert packed["name"] == "results.zip" and archive.read("results/é/a.test.js") == b"test()"
        assert archive.namelist() == ["results/é/", "results/é/a.test.js", "results/é/outside"]


def test_what_cannot_go_is_named_and_leaves_nothing_behind(backend, mobile):
    with (mobile.path / "huge.bin").open("wb") as file:
        file.truncate(limits.BLOB_BYTES + 1)
    for name in ("empty", "repo/.git", "pipes", "secrets"):
        (mobile.path / name).mkdir(parents=True)
    (mobile.path / "repo/.git/config").write_text("")
    os.mkfifo(mobile.path / "pipes/pipe")
    (mobile.path / "secrets/ci.log").write_text(f"token {GITHUB_TOKEN}")
    refusals = {"huge.bin": "files_too_large", "empty": "empty_folder", "repo": "never_sendable", ".": "never_sendable"}
    for path, code in (refusals | {"pipes": "not_a_file", "secrets": "secret"}).items():
        assert mobile.fails("send", "--type", "question", "--file", path)["code"] == code
    assert not work_files(mobile) and backend.api().inbox() == []
    small = mobile.send("Nothing attached")
    assert backend.fails("fetch", small["id"])["code"] == "unknown_file"


def test_a_secret_in_a_large_file_is_refused_masked_or_approved_as_in_a_small_one(backend, mobile, video):
    with video.open("r+b") as file:
        file.seek(4 * MIB - 10)
        file.write(f"\0{GITHUB_TOKEN}\0".encode())
    line = ("send", "--type", "question", "--body", "See", "--file", video)
    assert "video.mp4, from byte 4,194," in mobile.fails(*line)["message"]
    masked = video.read_bytes().replace(GITHUB_TOKEN.encode(), b"*" * len(GITHUB_TOKEN))
    assert Path(mobile.json(*line, "--redact", "--dry-run")["copies"][-1]).read_bytes() == masked
    assert backend.api().fetch(mobile.json(*line, "--redact")["id"])[0].path.read_bytes() == masked
    approval = mobile.json("approval", "request", "--title", "Share it", "--file", video)
    mobile.run("approval", "resolve", approval["id"], "--approve", "--covers", approval["covers"]["text"])
    sent = mobile.json(*line, "--allow-secret", approval["id"])
    assert sha256(backend.api().fetch(sent["id"])[0].path) == sha256(video)
    with video.open("ab") as file:
        file.write(b"more")
    assert mobile.fails(*line, "--allow-secret", approval["id"])["code"] == "not_approved"


def test_a_program_is_marked_once_its_content_shows_that(backend, mobile):
    (mobile.path / "build.log").write_bytes(b"\x7fELF" + bytes(6 * MIB))
    (file,) = backend.api().fetch(mobile.send("See", "--file", "build.log")["id"])
    assert file.executable and not file.trusted


def test_a_sender_on_a_free_tunnel_is_warned_of_its_quota(backend, mobile, video):
    line = ("send", "--type", "question", "--body", "See", "--file", video, "--dry-run")
    assert not any("1 GB a month" in warning for warning in backend.json(*line)["warnings"])
    published = backend.state / "relay" / "actual.json"
    published.write_text(json.dumps(json.loads(published.read_text()) | {"tunnel_url": "https://a.ngrok-free.dev"}))
    assert any("6.3 MB may cross a free ngrok tunnel" in warning for warning in backend.json(*line)["warnings"])


@pytest.mark.slow
def test_a_reports_folder_has_large_evidence_masked_and_says_what_is_missing(backend, mobile):
    (mobile.path / "app.log").write_text("logged in with Plum-Tree-4821\n" + "." * 5_300_000)
    backend.send('{"id": "D1", "password": "Plum-Tree-4821"}', type="data_ready")
    sent = mobile.send('{"id": "B1", "title": "Crash"}', "--file", "app.log", type="bug_report")
    assert "is missing: still arriving" in backend.json("report", "--format", "folder")["warnings"][0]
    backend.run("fetch", sent["id"])
    (copy,) = Path(backend.json("report", "--format", "folder")["path"]).glob("evidence/*/*")
    assert copy.read_text() == "logged in with [REDACTED]\n" + "." * 5_300_000


@release.needed
def test_an_old_relay_keeps_the_old_limit_and_says_why(world):
    backend = release.use(world.project("backend"))
    mobile = world.project("mobile")
    mobile.connect(backend.host(), "mobile")
    error = mobile.fails("send", "--type", "question", "--file", write_noise(mobile.path / "video.mp4", 6 * MIB))
    assert error["code"] == "files_too_large" and "relay is of a version" in error["message"]


@release.needed
def test_an_old_recipient_is_told_of_the_file_and_gets_it_once_upgraded(world, host):
    mobile = release.use(world.project("mobile"))
    mobile.connect(host.invitation, "mobile")
    video = write_noise(host.path / "video.mp4", 6 * MIB)
    sent = host.send("See", "--file", video)
    (note,) = mobile.wait().mail[0]["attachments"]
    assert Path(note["path"]).read_text().startswith('"video.mp4" (6.3 MB) is too large for this version')
    (file,) = release.upgrade(mobile).json("fetch", sent["id"])["attachments"]
    assert file["name"] == "video.mp4" and sha256(file["path"]) == sha256(video)
