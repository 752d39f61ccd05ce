"""A Windows peer and a Linux peer share a bridge. `.ci/wine` runs this on Linux, with its Wine prefix at hand."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.projects import Result, free_port, until

pytestmark = [pytest.mark.daemon, pytest.mark.cold]
TEXT = 'héllo 日本語 🙂\nC:\\new\\table "quoted" 100%'
FILE_NAME = "données 日本.png"
# Line endings and Ctrl-Z would show a file that was read or written as text.
FILE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8
# Wine takes no Unix file as a stream, and its background processes would keep a Unix pipe open.
_WITH_FILES = """
import subprocess, sys
_, out, err, *command = sys.argv
sys.exit(subprocess.call(command, stdin=subprocess.DEVNULL, stdout=open(out, "wb"), stderr=open(err, "wb")))
"""


class WindowsCommand:
    def __init__(self, project, arguments):
        name = os.urandom(4).hex()
        self._outputs = [project.path.parent / f"{name}.{stream}" for stream in ("out", "err")]
        command = ["wine", r"C:\venv\Scripts\python.exe", "-c", _WITH_FILES, *self._outputs, "agent-bridge", *arguments]
        env = os.environ | {"AGENT_BRIDGE_DEBUG": "1", "AGENT_BRIDGE_DATA": f"Z:{project.path.parent}/windows-data"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._process = subprocess.Popen([*map(str, command)], cwd=project.path, env=env, **streams)

    def poll(self):
        return self._process.poll()

    def finish(self):
        result = Result(self._process.wait(120), *(path.read_bytes() for path in self._outputs))
        assert result.code == 0, result
        return result


class WindowsProject:
    def __init__(self, path):
        self.path = path
        path.mkdir()

    def start(self, *arguments):
        return WindowsCommand(self, arguments)

    def json(self, *arguments):
        return self.start("--json", *arguments).finish().json


def saved_file(project, message):
    (file,) = message["attachments"]
    return project.path / Path(file["path"].removeprefix("Z:").replace("\\", "/"))


def wake(sender, recipient):
    """Send text and a file to a `wait` that is already listening, and check what it is given."""
    listener = recipient.start("wait", "--json", "--settle", 0, "--timeout", 100)
    until(lambda: any(peer["listening"] for peer in sender.json("status")["peers"]), 90)
    assert listener.poll() is None
    (sender.path / FILE_NAME).write_bytes(FILE)
    sender.json("send", "--type", "question", "--body", TEXT, "--file", FILE_NAME)
    (message,) = listener.finish().mail
    assert message["body"] == TEXT
    assert saved_file(recipient, message).read_bytes() == FILE


@pytest.mark.parametrize("hosting", ["Windows", "Linux"])
def test_text_and_a_file_wake_each_side(world, hosting):
    windows = WindowsProject(world.root / "my windows projéct")
    linux = world.project("linux")
    host, guest = (windows, linux) if hosting == "Windows" else (linux, windows)
    invitation = host.json("host", "--role", "backend", "--local", "--port", free_port())
    guest.json("connect", invitation["address"], "--code", invitation["code"], "--role", "mobile")
    wake(host, guest)
    wake(guest, host)
    host.json("close", "--force")
