"""demo: a scripted test cycle between two real peers, through a real relay."""

import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.api import Bridge
from agent_bridge.client import plain
from agent_bridge.client.records import Message

from . import output
from .shared import home_of, message_lines

_THREAD = "login-v2"
_WAKE_SECONDS = 20
_LOGCAT = """\
12:04:31.220 I/Login: POST /v2/login user=ana+qa@example.com
12:04:31.418 E/Login: HTTP 500 request_id=req_8f31
"""


class _Step(NamedTuple):
    sender: str
    type: str
    body: dict[str, Any]
    log: str | None = None


_SCRIPT = (
    _Step(
        "backend",
        "test_scenarios",
        {
            "scenarios": [
                {"id": "S1", "title": "Log in", "expected": 200},
                {"id": "S2", "title": "Log in with a + in the email", "expected": 200},
            ]
        },
    ),
    _Step(
        "mobile",
        "bug_report",
        {"id": "B1", "scenario": "S2", "title": "Login fails", "expected": 200, "got": 500, "request_id": "req_8f31"},
        _LOGCAT,
    ),
    _Step("backend", "fix_ready", {"bugs": ["B1"], "summary": "The + was decoded as a space.", "retest": ["S2"]}),
    _Step(
        "mobile",
        "test_progress",
        {"results": [{"scenario": "S1", "status": "pass"}, {"scenario": "S2", "status": "pass"}]},
    ),
    _Step("backend", "final_report", {"summary": "2 of 2 pass. B1 is fixed.", "open": []}),
    _Step("mobile", "final_report", {"summary": "Confirmed on Android.", "open": []}),
)


def demo() -> None:
    """Play a short test cycle between two peers on this machine. It needs no account."""
    # So that being told to stop also stops the relay.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    _say("The words in this demo are scripted. The relay, the encryption and the waking are real.", "italic")
    received: list[Message] = []
    with ExitStack() as cleanup:
        root = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="agent-bridge-", ignore_cleanup_errors=True))
        )
        agents = cleanup.enter_context(ThreadPoolExecutor())
        backend = cleanup.enter_context(Bridge.host("backend", folder=root / "backend", local=True, port=0))
        cleanup.callback(backend.close, force=True)
        invitation = backend.invite()
        _say(f"\nbackend hosts a bridge, and mobile pastes its line:\n{invitation.connect}", "")
        mobile = cleanup.enter_context(
            Bridge.connect(invitation.address, invitation.code, "mobile", folder=root / "mobile")
        )
        for step in _SCRIPT:
            sender, recipient = (backend, mobile) if step.sender == "backend" else (mobile, backend)
            attachment = root / "logcat.txt"
            attachment.write_text(step.log or "")
            waiting = agents.submit(recipient.wait, _WAKE_SECONDS)
            sender.send(step.type, step.body, thread=_THREAD, files=[attachment] if step.log else [])
            received += (batch := waiting.result())
            _say(f"\n{recipient.role} wakes:", "bold")
            if not output.invocation.json:
                output.show({}, message_lines(plain.Renderer(home_of(recipient)), batch))
    done = "\nThe bridge is closed and its folders are gone. To start a real one:"
    output.show({"scripted": True, "messages": received}, [done, output.command("agent-bridge host")])


def _say(text: str, style: str) -> None:
    if not output.invocation.json:
        output.show({}, [output.styled(text, style)])
