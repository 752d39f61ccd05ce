"""One wake of an agent: what it is shown, and what is recorded once it has been."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.guards import grants, trust
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import plain
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Message
from agent_bridge.states import MessageState, Origin
from agent_bridge.system import clock

from . import cycles, status
from .listener import Listener, record_read

SETTLE_SECONDS = 3.0


class Batch(NamedTuple):
    messages: list[Message]
    more: int
    """How many unread messages did not fit."""
    cycle_ended: bool
    note: str | None
    renderer: plain.Renderer
    grants: list[str]
    """A line for each sender that the user has given a grant."""


def take(peer_dir: PeerDir, listener: Listener, renderer: plain.Renderer, timeout: float, settle: float) -> Batch:
    messages, more = listener.take_within(timeout, settle, renderer.cost, plain.BATCH_CHARACTERS)
    cycle_ended = not more and cycles.is_resting(peer_dir.journal)
    granted = grants.lines_for_agent(peer_dir, (message.sender.peer_id for message in messages))
    notes = [_hello_note(peer_dir, messages), status.version_note(peer_dir, only_news=True)]
    return Batch(messages, more, cycle_ended, " ".join(filter(None, notes)) or None, renderer, granted)


def _hello_note(peer_dir: PeerDir, messages: Sequence[Message]) -> str | None:
    """Return advice on a newcomer that missed this peer's hello. An agent that has said one takes that for done."""
    greeters = {one.sender.peer_id: one.sender.role for one in messages if one.type == "hello"}
    present = [peer for peer in greeters if peer and peer_dir.roster().is_present(peer)]
    missed = [greeters[peer] for peer in present if not trust.has_greeted(peer_dir.journal, peer)]
    if not missed or not peer_dir.journal.history.has_sent("hello"):
        return None
    return f"Your hello did not go to {', '.join(missed)}. Send one there now, or files from there stay untrusted."


def confirm(peer_dir: PeerDir, batch: Batch) -> None:
    """Record that a batch has been shown. Its receipts go once the listener closes."""
    # The mail is out, and an error after it would only confuse. If this fails, the mail is shown again.
    with suppress(BridgeError), peer_dir.journal.transaction():
        record_read(peer_dir, batch.messages, batch.renderer.characters)
        _note_shown(peer_dir, batch.messages)


def confirm_shown(peer_dir: PeerDir, message_ids: Sequence[str]) -> None:
    """Like `confirm`, for a batch that was printed for a listener which has ended before it could confirm."""
    with peer_dir.journal.transaction():
        unread = [one for one in message_ids if peer_dir.journal.messages.state_of(one) is MessageState.DELIVERED]
        if messages := list(history.load(peer_dir, unread)):
            record_read(peer_dir, messages, lambda message: len(message.text))
            _note_shown(peer_dir, messages)


def _note_shown(peer_dir: PeerDir, messages: Sequence[Message]) -> None:
    peer_dir.journal.peers.mark_versions_noted()
    peer_dir.journal.wake_state.knew_to_listen_at = clock.now_ms()
    for message in messages:
        if message.thread and message.origin == Origin.PEER:
            peer_dir.state.last_thread = message.thread


def remember_thread(peer_dir: PeerDir, thread: str | None, *, forget: bool = False) -> None:
    """Keep the thread that a front end's next `send` continues."""
    # A message that has gone must be reported as sent, even if the disk has filled up since.
    if thread or forget:
        with suppress(BridgeError):
            peer_dir.state.last_thread = thread
