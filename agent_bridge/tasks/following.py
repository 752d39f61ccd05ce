"""Keeping the board up with the journal: take in new events, fold their tasks again, and pass on what others lack."""

import sqlite3
from collections import defaultdict
from contextlib import suppress

from agent_bridge.client import plain
from agent_bridge.client.folder import Home
from agent_bridge.client.outbox import HIDDEN_REFUSED, Outbox
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from . import EVENTS, EVENTS_AT, ROSTER_AT, UNSETTLED, appointment, events, lifecycle
from .events import BOARD, Event, Signed
from .store import IS_OPEN, Store
from .telling import Teller

_PAGE = 200
_RESEND_MS, _DAY_MS = 10 * limits.MINUTE_MS, 24 * 60 * limits.MINUTE_MS


def post(home: Home, signed: Signed) -> str:
    """Put this peer's own event in the outbox, for every other peer, and return the message's id."""
    others = [member.id for member in home.roster().present if member.id != home.peer_id]
    # Alone, it goes to this peer itself, for the sake of its number.
    return _send(home, signed.line(), others or [home.peer_id])


class Follower:
    def __init__(self, home: Home) -> None:
        self._home, self._journal, self._roster, self._store = home, home.journal, home.roster(), Store(home)
        self._me = self._roster.members[home.peer_id]
        self._changed: dict[str, None] = {}
        self._owed: defaultdict[str, set[str]] = defaultdict(set)

    def run(self) -> None:
        journal, store = self._journal, self._store
        with journal.db.transaction():
            position = journal.get(EVENTS_AT) or 0
            while rows := journal.hidden_since(EVENTS, position, _PAGE):
                position = rows[-1]["position"]
                for row in rows:
                    self._take(row)
            journal.set(EVENTS_AT, position)
            self._settle()
            for task_id in self._changed:
                if not task_id.startswith(BOARD):
                    store.save(task_id, lifecycle.fold(store.events(task_id), self._roster))
            teller = Teller(self._home, store)
            teller.tell_of(self._changed)
            self._follow_roster(teller)
            self._share()
            self._send_again()
            journal.set(UNSETTLED, store.db.value("SELECT 1 FROM task_events WHERE seq IS NULL LIMIT 1"))

    def _take(self, row: sqlite3.Row) -> None:
        # A kick hides ordinary mail too, and that must not turn it into events.
        if not Fields.parse(row["fields"]).flag("hidden"):
            return
        for signed in events.lines(row["body"]):
            if signed.seq and row["direction"] != "in":
                continue
            with suppress(Invalid):
                event = events.verify(signed, self._roster)
                author = self._roster.members[event.by]
                event = event._replace(self_appointed=appointment.is_self_appointed(self._home, author))
                if signed.seq is None and event.by == row["sender"]:
                    self._add(event._replace(seq=row["seq"]), signed._replace(seq=row["seq"]), row["id"])
                    self._confirm(event)
                # A place in the order is taken on another peer's word only for what was not sent to this one.
                elif signed.seq and event.roster <= self._me.joined:
                    self._take_passed_on(event, signed._replace(seq=min(signed.seq, row["seq"])), row["sender"])

    def _take_passed_on(self, event: Event, signed: Signed, sender: str) -> None:
        is_new = self._add(event, signed, None)
        if sender in (self._roster.host, event.by):
            self._confirm(event)
        elif is_new and event.verb == "create":
            self._store.db.insert("task_unconfirmed", task=event.task)

    def _confirm(self, event: Event) -> None:
        """Take a `create` from its source or the host as their word that this peer has the task's whole history."""
        if event.verb == "create" and self._store.db.run("DELETE FROM task_unconfirmed WHERE task = ?", event.task):
            self._changed[event.task] = None

    def _add(self, event: Event, signed: Signed, message: str | None) -> bool:
        """Store an event, and return whether it is new."""
        if not self._store.add(event, signed, message):
            return False
        self._changed[event.task] = None
        if message and event.seq:
            self._note_who_lacks(event)
        return True

    def _settle(self) -> None:
        """This peer's own events get their places once the relay has them."""
        db = self._store.db
        sql = (
            "SELECT event.id, task, message, messages.seq, state, signature, payload FROM task_events AS event"
            " INDEXED BY task_events_unsent JOIN messages ON messages.id = message WHERE event.seq IS NULL"
            " AND (messages.seq IS NOT NULL OR state = 'failed') ORDER BY event.rowid"
        )
        for row in db.rows(sql):
            signed = Signed(row["seq"], row["signature"], row["payload"])
            self._changed[row["task"]] = None
            failures = Outbox(self._home).deliveries(row["message"])
            if signed.seq:
                db.run("UPDATE task_events SET seq = ? WHERE id = ?", signed.seq, row["id"])
                self._note_who_lacks(events.read(signed))
            elif all(failure.reason == "gone" for failure in failures) and not self._home.ended:
                db.run("UPDATE task_events SET message = ? WHERE id = ?", post(self._home, signed), row["id"])
            else:
                db.run("DELETE FROM task_events WHERE id = ?", row["id"])
                text = f"A change to {names.short(row['task'])} is undone. {Outbox(self._home).explain(failures[0])}"
                self._journal.add_notice(f"undone {row['id']}", "undelivered", text, wakes=True)

    def _send_again(self) -> None:
        """What a full queue refused. Without it, that peer's board would differ for good."""
        journal, db = self._journal, self._store.db
        if not (since := journal.get(HIDDEN_REFUSED)):
            return
        refused = db.rows(
            "SELECT id, peer, body FROM messages JOIN deliveries USING (id) WHERE hidden AND type = ?"
            " AND reason = 'queue_full' ORDER BY position",
            EVENTS,
        )
        is_time = clock.now_ms() - since >= _RESEND_MS
        for message, peer, body in refused:
            text = (
                f"The queue of {plain.label(self._roster, peer)} is full, so its board is behind until there is room."
            )
            journal.add_notice(f"behind {peer} {since // _DAY_MS}", "undelivered", text, wakes=True)
            if is_time:
                db.run("UPDATE deliveries SET reason = 'sent_again' WHERE id = ? AND peer = ?", message, peer)
                if self._roster.is_present(peer) and not self._home.ended:
                    _send(self._home, body, [peer])
        if is_time or not refused:
            journal.set(HIDDEN_REFUSED, None)

    def _note_who_lacks(self, event: Event) -> None:
        if self._shares_everything() or event.by == self._me.id:
            for member in self._roster.present:
                if member.joined >= event.roster and member is not self._me:
                    self._owed[member.id].add(event.task)

    def _follow_roster(self, teller: Teller) -> None:
        known, roster, db = self._journal.get(ROSTER_AT) or len(self._roster), self._roster, self._store.db
        self._journal.set(ROSTER_AT, len(roster))
        for member in roster.members.values():
            if member.gone is not None and member.gone >= known:
                teller.tell_of_departure(member)
        newcomers = [member.id for member in roster.present if member.joined >= known and member is not self._me]
        if newcomers:
            mine = f"{IS_OPEN} OR state = 'complete'"
            mine = f"({mine}) AND (?1 OR ?2 IN (source, assignee))"
            sql = (
                f"SELECT id FROM tasks WHERE {mine}"
                f" UNION SELECT after FROM task_links WHERE task IN (SELECT id FROM tasks WHERE {mine})"
                f" UNION SELECT task FROM task_events WHERE task GLOB '{BOARD}*' AND ?1"
            )
            tasks = db.column(sql, self._shares_everything(), self._me.id)
            for peer in newcomers:
                self._owed[peer].update(tasks)

    def _shares_everything(self) -> bool:
        """Whoever is online first should serve a newcomer, but a hundred agents need not all do so."""
        return not self._me.service or appointment.is_appointed(self._home, self._me)

    def _share(self) -> None:
        for peer, tasks in ({} if self._home.ended else self._owed).items():
            joined, batch, size = self._roster.members[peer].joined, list[str](), 0
            relayed = (signed for task in sorted(tasks) for signed in self._store.signed(task) if signed.seq)
            history = [(events.read(signed), signed) for signed in relayed]
            # Each `create` goes last, so that a history that takes several messages is whole when it is confirmed.
            history.sort(key=lambda pair: pair[0].verb == "create")
            for line in (signed.line() for event, signed in history if event.roster <= joined):
                if size + len(line.encode()) >= limits.BODY_BYTES // 2 and batch:
                    _send(self._home, "\n".join(batch), [peer])
                    batch, size = [], 0
                batch.append(line)
                size += len(line.encode()) + 1
            if batch:
                _send(self._home, "\n".join(batch), [peer])


def _send(home: Home, body: str, to: list[str]) -> str:
    return Outbox(home).add(Content(EVENTS, body, clock.now_ms(), hidden=True), to)
