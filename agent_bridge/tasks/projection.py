"""Keeping the board up with the journal: take in new events, and fold their tasks again."""

from contextlib import suppress

from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.sync import deliveries
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid
from agent_bridge.states import Direction

from . import appointment, events, lifecycle, sharing
from .events import BOARD_PREFIX, Event, Signed
from .notifications import Notifier
from .settings import EVENTS, TaskSettings
from .store import Store, Unsent

_MESSAGES_AT_A_TIME = 200


class Projection:
    """One pass that brings the board up to the journal, in one transaction.

    Make a new one for each pass, and call it from one thread.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._peer_dir = outbox.peer_dir
        self._journal = self._peer_dir.journal
        self._roster = self._peer_dir.roster()
        self._store = Store(self._peer_dir)
        self._settings = TaskSettings(self._peer_dir)
        self._notifier = Notifier(self._peer_dir, self._store)
        self._backfill = sharing.Backfill(outbox, self._store)
        self._changed: dict[str, None] = {}
        """The ids of the tasks to fold again. It is a dict to keep them in order."""

    def run(self, most: int | None = None) -> None:
        """Take in every new message of events, or only the first `most`."""
        with self._journal.transaction():
            self._take_messages(most)
            self._follow_own_events()
            for task_id in self._changed:
                if not task_id.startswith(BOARD_PREFIX):
                    self._store.save(task_id, lifecycle.fold(self._store.events(task_id), self._roster))
            self._notifier.notify_of_changes(self._changed)
            self._follow_roster()
            self._backfill.send()
            sharing.resend_refused(self._outbox)
            self._settings.has_unsent_events = self._store.log.has_unsent()

    def _take_messages(self, most: int | None) -> None:
        position = self._settings.events_position
        while messages := self._journal.messages.hidden_after(EVENTS, position, most or _MESSAGES_AT_A_TIME):
            position = messages[-1].position
            for message in messages:
                self._take_message(message)
            if most:
                break
        self._settings.events_position = position

    def _take_message(self, message: StoredMessage) -> None:
        # A kick hides ordinary mail too, and that must not turn it into events.
        if not Fields.parse(message.fields).flag("hidden"):
            return
        for signed in events.lines(message.body):
            with suppress(Invalid):
                if signed.seq is None:
                    self._take_from_author(message, signed._replace(seq=message.seq))
                elif signed.seq and message.seq and message.direction is Direction.IN:
                    self._take_passed_on(message, signed._replace(seq=min(signed.seq, message.seq)))

    def _take_from_author(self, message: StoredMessage, signed: Signed) -> None:
        event = self._verified(signed)
        if event.by != message.sender:
            return
        if self._store.log.add(event, signed, message.id):
            self._changed[event.task] = None
            if event.seq:
                self._backfill.note_event(event)
        self._confirm(event)

    def _take_passed_on(self, message: StoredMessage, signed: Signed) -> None:
        event = self._verified(signed)
        # A place in the order is taken on another peer's word only for what was not sent to this one.
        if event.roster > self._roster.members[self._peer_dir.peer_id].joined:
            return
        is_new = self._store.log.add(event, signed, message_id=None)
        if is_new:
            self._changed[event.task] = None
        if message.sender in (self._roster.host, event.by):
            self._confirm(event)
        elif is_new and event.verb == "create":
            self._store.mark_unconfirmed(event.task)

    def _verified(self, signed: Signed) -> Event:
        event = events.verify(signed, self._roster)
        author = self._roster.members[event.by]
        return event._replace(self_appointed=appointment.is_self_appointed(self._peer_dir, author))

    def _confirm(self, event: Event) -> None:
        """Take a `create` from its source or the host as their word that this peer has the task's whole history."""
        if event.verb == "create" and self._store.confirm(event.task):
            self._changed[event.task] = None

    def _follow_own_events(self) -> None:
        """Give this peer's own events their places once the relay has them, and deal with those that it refused."""
        log = self._store.log
        # Every pass comes here, and after an outage many events are unsent, so only those with news are loaded.
        for message in self._journal.messages.relayed_or_failed(log.messages_of_unsent()):
            for unsent in log.unsent_in(message.id):
                self._changed[unsent.task] = None
                if message.seq:
                    log.set_seq(unsent.id, message.seq)
                    self._backfill.note_event(events.read(unsent.signed))
                else:
                    self._repost_or_undo(unsent)

    def _repost_or_undo(self, unsent: Unsent) -> None:
        failures = self._journal.outbox.deliveries(unsent.message)
        if all(failure.reason == "gone" for failure in failures) and not self._peer_dir.ended:
            self._store.log.set_message(unsent.id, sharing.post(self._outbox, unsent.signed))
            return
        self._store.log.remove(unsent.id)
        text = f"A change to {names.short(unsent.task)} is undone. {deliveries.explain(self._roster, failures[0])}"
        self._journal.messages.add_notice(f"undone {unsent.id}", "undelivered", text, wakes=True)

    def _follow_roster(self) -> None:
        """Deal with the peers that have come or gone since the last pass."""
        known_entries = self._settings.roster_length or len(self._roster)
        self._settings.roster_length = len(self._roster)
        for member in self._roster.members.values():
            if member.gone is not None and member.gone >= known_entries:
                self._notifier.notify_of_departure(member)
        self._backfill.note_newcomers(known_entries)
