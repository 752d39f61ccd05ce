"""demo: a scripted test cycle between two real peers, through a real relay."""

import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from agent_bridge.api import Bridge
from agent_bridge.client import approvals, plain
from agent_bridge.client.folder import Home
from agent_bridge.client.records import Message
from agent_bridge.protocol.errors import BridgeError, TimedOut

from . import demo_script, output
from .demo_script import Step
from .shared import home_of, message_lines

_WAKE_SECONDS = 20
# With a page open: the time to read a step, to decide, and to come back after a reload.
_STEP_SECONDS, _DECISION_SECONDS, _ABSENCE_SECONDS = 1.5, 15, 5
_OPENING_SECONDS = 30


def demo(
    dashboard: Annotated[bool, Option("--dashboard", help="Play it into the dashboard, in your browser.")] = False,
) -> None:
    """Play a short test cycle between two peers on this machine. It needs no account."""
    # So that being told to stop, or losing the terminal, also stops the relay.
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], lambda number, _: sys.exit(128 + number))
    _say("The words in this demo are scripted. The relay, the encryption and the waking are real.", "italic")
    with ExitStack() as cleanup:
        stage = _Stage(cleanup)
        if dashboard:
            _play_into_dashboard(stage, cleanup)
        else:
            for step in (step for step in demo_script.SCRIPT if not step.only_on_page):
                stage.play(step)
    done = "\nThe bridge is closed and its folders are gone. To start a real one:"
    output.show({"scripted": True, "messages": stage.received}, [done, output.command("agent-bridge host")])


class _Stage:
    def __init__(self, cleanup: ExitStack) -> None:
        folder = tempfile.TemporaryDirectory(prefix="agent-bridge-", ignore_cleanup_errors=True)
        self._root, self.received = Path(cleanup.enter_context(folder)), list[Message]()
        self._agents = cleanup.enter_context(ThreadPoolExecutor())
        self.backend = cleanup.enter_context(
            Bridge.host("backend", folder=self._root / "backend/.agent-bridge", local=True, port=0)
        )
        cleanup.callback(self.backend.close, force=True)
        invitation = self.backend.invite()
        _say(f"\nbackend hosts a bridge, and mobile pastes its line:\n{invitation.connect}", "")
        self._mobile = cleanup.enter_context(
            Bridge.connect(invitation.address, invitation.code, "mobile", folder=self._root / "mobile/.agent-bridge")
        )

    def play(self, step: Step, pause: float = 0) -> None:
        sender, recipient = (self.backend, self._mobile) if step.sender == "backend" else (self._mobile, self.backend)
        attached = [self._root / name for name in step.files]
        for path in attached:
            path.write_bytes(demo_script.attachment(path.name))
        waiting = self._agents.submit(recipient.wait, _WAKE_SECONDS)
        time.sleep(pause)
        sent = sender.send(step.type, step.body, thread=demo_script.THREAD, files=attached)
        self.show(recipient, waiting.result())
        # A note from the page may have woken it first.
        while all(message.id != sent.id for message in self.received):
            self.show(recipient, recipient.wait(_WAKE_SECONDS))

    def show(self, recipient: Bridge, batch: list[Message]) -> None:
        self.received += batch
        _say(f"\n{recipient.role} wakes:", "bold")
        if not output.invocation.json:
            output.show({}, message_lines(plain.Renderer(home_of(recipient)), batch))


def _play_into_dashboard(stage: _Stage, cleanup: ExitStack) -> None:
    from agent_bridge.dashboard import control, daemon

    home = home_of(stage.backend)
    live = cleanup.enter_context(daemon.serve(home, 0))
    url = control.read_card(home).url
    opened = control.open_browser(url)
    output.progress(f"{'Opening' if opened else 'Open'} the dashboard of backend: {url}")
    while not live.is_watched and live.unwatched_seconds() < _OPENING_SECONDS:
        time.sleep(0.1)
    for step in demo_script.SCRIPT:
        if step.approval and not _approved(home, step.approval, stage.received[-1], live.is_watched):
            step = demo_script.DECLINED
        stage.play(step, _STEP_SECONDS if live.is_watched else 0)
    output.progress("That was the cycle. Try the note box. To end the demo, close the page or press Ctrl-C.")
    with suppress(KeyboardInterrupt), stage.backend.listen() as listener:
        while live.unwatched_seconds() < _ABSENCE_SECONDS:
            with suppress(TimedOut):
                listener.confirm(batch := listener.take(timeout=1))
                stage.show(stage.backend, batch)


def _approved(home: Home, title: str, request: Message, is_watched: bool) -> bool:
    details = f"This is a demo, so nothing is created. After {_DECISION_SECONDS} s the script answers for you."
    approval = approvals.request(home, title, details, request.id)
    with suppress(TimedOut):
        approvals.wait(home, approval.id, _DECISION_SECONDS if is_watched else 0, lambda: None)
    # If the person has decided, that stands.
    with suppress(BridgeError):
        approvals.resolve(home, approval.id, "approved", "chat")
    return approvals.find(home, approval.id).decision == "approved"


def _say(text: str, style: str) -> None:
    if not output.invocation.json:
        output.show({}, [output.styled(text, style)])
