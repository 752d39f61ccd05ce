"""Sending events: this peer's own to everyone, and older ones to the peers that lack them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agent_bridge.client.guards.screening import Outgoing, program_message
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.presentation import plain
from agent_bridge.protocol import limits
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock

from . import appointment, events
from .events import BOARD_PREFIX, Event, Signed
from .settings import EVENTS
from .store import Store

_RESEND_MS = 10 * limits.MINUTE_MS
_DAY_MS = 24 * 60 * limits.MINUTE_MS
_BATCH_BYTES = limits.BODY_BYTES // 2


def post(outbox: Outbox, signed: Signed, *, written: Sequence[str] = (), gives_work_to: Sequence[str] = ()) -> str:
    """Queue this peer's own event for every other peer, and return the message's id. The keywords are `Outgoing`'s."""
    peer_dir = outbox.peer_dir
    others = [member.id for member in peer_dir.roster().present if member.id != peer_dir.peer_id]
    # A peer that is alone sends the event to itself, so that the relay gives it a seq.
    to = others or [peer_dir.peer_id]
    return outbox.queue(_message(signed.line(), to)._replace(written=written, gives_work_to=gives_work_to))


def resend_refused(outbox: Outbox) -> None:
    """Send again, after a while, the events that a full queue refused. That peer's board would else differ for good."""
    peer_dir = outbox.peer_dir
    journal = peer_dir.journal
    refused_at = journal.state.hidden_refused_at
    if refused_at is None:
        return
    roster = peer_dir.roster()
    failures = journal.outbox.failed_hidden(EVENTS, "queue_full")
    for failure in failures:
        text = f"The queue of {plain.label(roster, failure.peer)} is full, so its board is behind until there is room."
        journal.messages.add_notice(f"behind {failure.peer} {refused_at // _DAY_MS}", "undelivered", text, wakes=True)
    if failures and clock.now_ms() - refused_at < _RESEND_MS:
        return
    for failure in failures:
        journal.outbox.set_delivery(failure._replace(reason="sent_again"))
        message = journal.messages.get(failure.id)
        if message and roster.is_present(failure.peer) and not peer_dir.ended:
            outbox.queue(_message(message.body, [failure.peer]))
    journal.state.hidden_refused_at = None


class Backfill:
    """Collects the tasks whose history other peers lack because they joined later, and then sends it to them.

    It lasts for one pass of the projection, and only that pass's thread may call it.
    """

    def __init__(self, outbox: Outbox, store: Store) -> None:
        self._outbox = outbox
        self._store = store
        self._peer_dir = outbox.peer_dir
        self._roster = self._peer_dir.roster()
        self._me = self._roster.members[self._peer_dir.peer_id]
        self._owed: defaultdict[str, set[str]] = defaultdict(set)

    def note_event(self, event: Event) -> None:
        """Note the peers that an event was not sent to, because its author had not heard of them yet."""
        if event.by == self._me.id or self._shares_everything():
            for member in self._joined_since(event.roster):
                self._owed[member.id].add(event.task)

    def note_newcomers(self, known_entries: int) -> None:
        """Note the peers that have joined since the roster had this many entries."""
        newcomers = self._joined_since(known_entries)
        if not newcomers:
            return
        if self._shares_everything():
            boards = [BOARD_PREFIX + name for name in self._store.log.declared_boards()]
            subjects = [*self._store.ids_to_share(involving=None), *boards]
        else:
            subjects = self._store.ids_to_share(involving=self._me.id)
        for member in newcomers:
            self._owed[member.id].update(subjects)

    def send(self) -> None:
        if self._peer_dir.ended:
            return
        for peer, task_ids in self._owed.items():
            lines = self._lines_before_joining(self._roster.members[peer], task_ids)
            for batch in _batches(lines):
                self._outbox.queue(_message(batch, [peer]))

    def _joined_since(self, entries: int) -> list[Member]:
        return [member for member in self._roster.present if member.joined >= entries and member.id != self._me.id]

    def _shares_everything(self) -> bool:
        # Whoever is online first should serve a newcomer, but a hundred agents need not all do so.
        return not self._me.service or appointment.is_appointed(self._peer_dir, self._me)

    def _lines_before_joining(self, member: Member, task_ids: Iterable[str]) -> list[str]:
        creates: list[str] = []
        others: list[str] = []
        for task_id in sorted(task_ids):
            for signed in self._store.log.signed_of_task(task_id):
                event = events.read(signed)
                if event.seq and event.roster <= member.joined:
                    group = creates if event.verb == "create" else others
                    group.append(signed.line())
        # Each `create` goes last, so that a history that takes several messages is whole when it is confirmed.
        return others + creates


def _batches(lines: Iterable[str]) -> Iterator[str]:
    """Join lines into bodies that each fit in one message."""
    batch: list[str] = []
    size = 0
    for line in lines:
        length = len(line.encode())
        if batch and size + length >= _BATCH_BYTES:
            yield "\n".join(batch)
            batch = []
            size = 0
        batch.append(line)
        size += length + 1
    if batch:
        yield "\n".join(batch)


def _message(lines: str, to: Sequence[str]) -> Outgoing:
    """Return a message of signed events. Each one's text passed the guards of the peer that wrote it."""
    return program_message(Content(EVENTS, lines, clock.now_ms(), hidden=True), to)
