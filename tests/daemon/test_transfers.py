"""Large transfers run behind small commands. No test times anything: the download is simply not over yet."""

import random

import pytest

from tests.support import needs
from tests.support.projects import until
from tests.support.slow_link import SlowLink
from tests.support.terminal import on_terminal

from .helpers import unread

pytestmark = [pytest.mark.daemon, pytest.mark.slow]
SIZE = 5_000_000
RATE = 50_000


@pytest.fixture
def link(world, host):
    return SlowLink(world, host.port)


@pytest.fixture
def mobile(world, host, link):
    return world.join(host, "mobile", address=link.address)


def send_large(project, size=SIZE):
    (project.path / "video.mp4").write_bytes(random.Random(1).randbytes(size))
    return "send", "--type", "bug_report", "--body", "large", "--file", "video.mp4"


def download_of(project, **options):
    return next(iter(project.json("status", **options)["transfers"]), None)


@pytest.mark.parametrize("env", [{}, {"AGENT_BRIDGE_NO_DAEMON": "1"}, {"SANDBOX_RUNTIME": "1"}], ids=str)
def test_small_commands_do_not_wait_for_a_download(backend, mobile, link, env):
    link.down_rate = RATE
    backend.run(*send_large(backend))
    assert mobile.json("status", env=env)["reachable"]
    assert mobile.send("short", env=env)["recipients"][0]["role"] == "backend"
    assert "still being downloaded" in mobile.run("inbox", env=env).err
    mobile.run("log", env=env)
    mobile.run("task", "list", env=env)
    assert "behind a large transfer" in mobile.run("doctor", env=env).out
    download = download_of(mobile, env=env)
    assert download["direction"] == "download" and 0 < download["done"] < SIZE < download["size"]
    assert unread(mobile) == [] and backend.wait().bodies == ["short"]
    link.down_rate = None
    assert mobile.wait().mail[0]["attachments"][0]["size"] == SIZE
    assert download_of(mobile) is None


def test_a_wait_that_comes_and_goes_does_not_start_the_download_again(backend, mobile, link):
    link.down_rate = RATE
    backend.run(*send_large(backend))
    before = until(lambda: (download := download_of(mobile)) and download["done"] > 2 * RATE and download["done"])
    assert "still being downloaded" in mobile.wait(timeout=0, expect=2).error["message"]
    assert download_of(mobile)["done"] >= before


def test_with_no_daemon_a_send_leaves_a_slow_download_at_the_relay(backend, mobile, link):
    mobile.stop_daemon()
    link.down_rate = RATE
    backend.run(*send_large(backend))
    mobile.send("short")
    assert link.downloaded < SIZE and backend.wait().bodies == ["short"]


@needs.posix
@pytest.mark.parametrize("env", [{}, {"AGENT_BRIDGE_NO_DAEMON": "1"}], ids=str)
def test_a_terminal_shows_the_progress_of_both_ways(backend, mobile, link, env):
    mobile.env = env
    link.down_rate = link.up_rate = 200_000
    code, shown = on_terminal(mobile, *send_large(mobile, 500_000))
    assert code == 0 and "uploading" in shown and "sent " in shown
    backend.run(*send_large(backend, 800_000))
    code, shown = on_terminal(mobile, "wait", "--settle", 0)
    assert code == 0 and "downloading" in shown and " of 80" in shown and "video.mp4" in shown
