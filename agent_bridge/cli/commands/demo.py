"""The `demo` command: a scripted test cycle between two real peers, through a real relay."""

import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from agent_bridge.api.approvals import Channel, Decision
from agent_bridge.api.joining import Network
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.cli import demo_script
from agent_bridge.cli.demo_script import Step
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.message_text import message_lines, renderer_for
from agent_bridge.cli.output import Output, command_line, styled
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.records import Message
from agent_bridge.system import folders

_WAKE_SECONDS = 20
# These are the times that a person gets in the dashboard: to read a step, to decide, and to reload it.
_STEP_SECONDS = 1.5
_DECISION_SECONDS = 15
_RELOAD_SECONDS = 5


def demo(
    call: Invocation,
    dashboard: Annotated[bool, Option("--dashboard", help="Play it into the dashboard, in your browser.")] = False,
) -> None:
    """Play a short test cycle between two peers on this machine. It needs no account."""
    _unwind_on_signals()
    _say(
        call.output, "The words in this demo are scripted. The relay, the encryption and the waking are real.", "italic"
    )
    with _temporary_bridge(call) as player:
        if dashboard:
            _play_into_dashboard(call, player)
        else:
            for step in demo_script.SCRIPT:
                if not step.only_on_page:
                    player.play(step)
    done = "\nThe bridge is closed and its folders are gone. To start a real one:"
    call.output.show({"scripted": True, "messages": player.received}, [done, command_line("agent-bridge host")])


class _Player:
    """Plays both agents of the script, and owns the list of what they have received. Only one thread may call it."""

    def __init__(
        self, output: Output, folder: Path, backend: LocalPeer, mobile: LocalPeer, waiters: ThreadPoolExecutor
    ) -> None:
        """`folder` is where the attachments are written, and `waiters` runs each recipient's `wait`."""
        self._output = output
        self._folder = folder
        self._waiters = waiters
        self._mobile = mobile
        self.backend = backend
        self.received: list[Message] = []

    def play(self, step: Step, pause: float = 0) -> None:
        """Send a step's message to a peer that is waiting, after `pause` seconds, and show what wakes it."""
        sender = self.backend if step.sender == "backend" else self._mobile
        recipient = self._mobile if sender is self.backend else self.backend
        attached = [self._folder / name for name in step.files]
        for path in attached:
            path.write_bytes(demo_script.attachment(path.name))
        waiting = self._waiters.submit(recipient.wait, _WAKE_SECONDS)
        time.sleep(pause)
        sent = sender.send(step.type, step.body, thread=demo_script.THREAD, files=attached)
        self.show(recipient, waiting.result())
        # A note from the page may have woken the recipient before the step's message did.
        while all(message.id != sent.id for message in self.received):
            self.show(recipient, recipient.wait(_WAKE_SECONDS))

    def show(self, recipient: LocalPeer, batch: list[Message]) -> None:
        self.received += batch
        _say(self._output, f"\n{recipient.role} wakes:", "bold")
        if not self._output.is_json:
            self._output.show({}, message_lines(renderer_for(recipient, max_body=None), batch))


@contextmanager
def _temporary_bridge(call: Invocation) -> Iterator[_Player]:
    """Pair two peers on loopback. When the block ends, their relay is stopped and their folders are deleted."""
    context = call.context
    with folders.temporary(context.temp_dir) as folder, ThreadPoolExecutor() as waiters:
        hosting = Project(context, folder=folder / "backend/.agent-bridge")
        joining = Project(context, folder=folder / "mobile/.agent-bridge")
        with hosting.host("backend", None, Network(local=True, port=0)) as backend:
            try:
                invitation = backend.invite()
                _say(call.output, f"\nbackend hosts a bridge, and mobile pastes its line:\n{invitation.connect}")
                with joining.connect(invitation.address, invitation.code, "mobile") as mobile:
                    yield _Player(call.output, folder, backend, mobile, waiters)
            finally:
                backend.end(force=True)


def _play_into_dashboard(call: Invocation, player: _Player) -> None:
    # The web server is slow to load, and `--help` and the plain demo need none.
    from agent_bridge.dashboard import control, daemon

    backend = player.backend
    with daemon.serve(backend, port=0, is_demo=True) as live:
        url = control.read_link(backend).url
        is_opened = control.open_browser(call.context, url)
        call.output.progress(f"{'Opening' if is_opened else 'Open'} the dashboard of backend: {url}")
        call.output.progress("The demo starts when that page is open. To give up, press Ctrl-C.")
        while not live.is_watched:
            time.sleep(0.1)
        for step in demo_script.SCRIPT:
            timeout = _DECISION_SECONDS if live.is_watched else 0
            if step.approval and not _is_approved(backend, step.approval, player.received[-1], timeout):
                step = demo_script.DECLINED
            player.play(step, _STEP_SECONDS if live.is_watched else 0)
        call.output.progress("That was the cycle. Try the note box. To end the demo, close the page or press Ctrl-C.")
        with suppress(KeyboardInterrupt), backend.listen() as listener:
            while live.unwatched_seconds() < _RELOAD_SECONDS:
                with suppress(TimedOut):
                    batch = listener.take(timeout=1)
                    listener.confirm(batch)
                    player.show(backend, batch)


def _is_approved(peer: LocalPeer, title: str, request: Message, timeout: float) -> bool:
    """Ask the user on the page, and say yes in their place if they have not answered within `timeout`."""
    details = f"This is a demo, so nothing is created. After {_DECISION_SECONDS} s the script answers for you."
    approval = peer.approvals.request(title, details, request.id)
    with suppress(TimedOut):
        peer.approvals.wait(approval.id, timeout)
    # If the user has declined, that stands, and this yes is refused.
    with suppress(BridgeError):
        peer.approvals.resolve(approval.id, Decision.APPROVED, Channel.CHAT)
    return peer.approvals.get(approval.id).decision is Decision.APPROVED


def _unwind_on_signals() -> None:
    """Exit in good order when told to stop or when the terminal goes, so that the relay is stopped too."""
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def _say(output: Output, text: str, style: str = "") -> None:
    if not output.is_json:
        output.show({}, [styled(text, style)])
