"""This peer's own messages, from the moment they are saved until every recipient has them."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent_bridge.protocol import envelope, names
from agent_bridge.protocol.envelope import Sealed
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.wire import Receipt, advances
from agent_bridge.system import clock

from . import attachments, threads
from .folder import Home
from .guards import loops, stale, trust

# The setting for when a full queue first refused a hidden message, for the layer that sent it to deal with.
HIDDEN_REFUSED = "hidden_refused"
# The one reason for failure that leaves it open whether the relay got the message.
UPLOAD_BREAKS = "upload_breaks"
_LEAST_ADVANCED_FIRST = ("failed", "local", "relayed", "delivered", "read")
_REASONS = {
    "gone": "it is no longer in the bridge",
    "queue_full": "its queue at the relay is at its limit (at most 50,000 messages or 1 GiB, a quarter per sender)",
    "new_observer": "an observer has joined since your user approved it, and would get a copy",
    "unreadable": "the envelope would not open",
    "ended": "this peer is no longer in the bridge",
    UPLOAD_BREAKS: "the connection breaks whenever a request is this large, though smaller ones get through",
    "proxy_limit": "a proxy in front of the relay refuses a request this large (in nginx, client_max_body_size)",
}


class Pending(NamedTuple):
    sealed: Sealed
    to: tuple[str, ...]


class Outbox:
    def __init__(self, home: Home) -> None:
        self._home, self._journal, self._db = home, home.journal, home.journal.db
        # Messages whose failure the caller is about to report, so that no notice need wake the agent.
        self.watched: set[str] = set()

    def add(
        self,
        content: Content,
        to: Sequence[str],
        claim: str | None = None,
        approved_readers: Sequence[str] | None = None,
    ) -> str:
        """With nobody in `to`, it is held for the first peer that joins."""
        home = self._home
        sealed = envelope.seal(home.roster().bridge_id, home.peer_id, content.encode(), os.urandom(envelope.KEY_BYTES))
        stored = attachments.save(home.folder.path, sealed.id, content.files)
        with self._db.transaction():
            home.require_membership()
            self._journal.add_message(
                sealed.id,
                content,
                direction="out",
                sender=home.peer_id,
                to=(),
                state="local",
                wakes=not to or any(map(content.wakes, to)),
                files=stored,
                claim=claim,
            )
            self._db.insert(
                "outbox",
                id=sealed.id,
                stage="held",
                key=sealed.key,
                ciphertext=sealed.ciphertext,
                approved_readers=approved_readers and " ".join(approved_readers),
            )
            if to:
                self._address(sealed.id, to)
            else:
                self.release_held()
        return sealed.id

    def release_held(self) -> None:
        others = [m.id for m in self._home.roster().present if m.id != self._home.peer_id and not m.service]
        if others:
            for message_id in self._ids("held"):
                self._address(message_id, others[:1])

    def next_due(self) -> Pending | None:
        row = self._db.row(
            "SELECT id, key, ciphertext, recipients FROM outbox JOIN messages USING (id)"
            " WHERE stage = 'due' ORDER BY outbox.position LIMIT 1"
        )
        return Pending(Sealed(*row[:3]), tuple(row["recipients"].split())) if row else None

    def has_due(self) -> bool:
        return self._db.row("SELECT 1 FROM outbox WHERE stage = 'due' LIMIT 1") is not None

    def is_due(self, message_id: str) -> bool:
        return self._db.row("SELECT 1 FROM outbox WHERE id = ? AND stage = 'due'", message_id) is not None

    def may_be_read_by(self, message_id: str, peers: Iterable[str]) -> bool:
        """Tell whether these peers are all named in the approval that a message goes on, if it goes on one."""
        approved = self._db.value("SELECT approved_readers FROM outbox WHERE id = ?", message_id)
        return approved is None or set(peers) <= set(approved.split())

    def size_of(self, message_id: str) -> int:
        return int(self._db.value("SELECT length(ciphertext) FROM outbox WHERE id = ?", message_id) or 0)

    def unsent(self) -> int:
        return int(self._db.value("SELECT count(*) FROM outbox WHERE stage IN ('held', 'due')"))

    def newest_relayed(self) -> str | None:
        """A backup lacks the newest messages, so a relay that knows this one knows them all."""
        row = self._db.row("SELECT id FROM outbox WHERE stage = 'relayed' ORDER BY position DESC LIMIT 1")
        return row[0] if row else None

    def send_all_again(self) -> None:
        self._db.run("UPDATE outbox SET stage = 'due' WHERE stage = 'relayed'")

    def deliveries(self, message_id: str) -> list[Receipt]:
        sql = "SELECT id, peer, state, reason FROM deliveries WHERE id = ?"
        return [Receipt(*row) for row in self._db.rows(sql, message_id)]

    def unread_by(self, peer: str) -> int:
        """How many messages that should have woken the peer its agent has not seen."""
        return int(
            self._db.value(
                "SELECT count(*) FROM deliveries JOIN messages USING (id) WHERE peer = ? AND wakes"
                " AND (deliveries.state IN ('local', 'relayed', 'delivered') OR reason = 'gone')",
                peer,
            )
        )

    def awaited_from(self) -> set[str]:
        """The peers that are yet to fetch a message of this one's."""
        return set(self._db.column("SELECT peer FROM outbox JOIN deliveries USING (id) WHERE state = 'relayed'"))

    def mark_relayed(self, message_id: str, seq: int) -> None:
        db = self._db
        db.run(
            "UPDATE messages SET seq = ?1, rank = ?1 WHERE id = ?2 AND direction = 'out' AND seq IS NULL",
            seq,
            message_id,
        )
        if db.run("UPDATE outbox SET stage = 'relayed' WHERE id = ? AND stage = 'due'", message_id):
            db.run("UPDATE deliveries SET state = 'relayed' WHERE id = ? AND state = 'local'", message_id)
            self._sum_up(message_id)
        else:
            self._note_late_arrival(message_id)

    def _note_late_arrival(self, message_id: str) -> None:
        """Take back the failure of an upload that was given up on, if this message is one."""
        sql = "UPDATE deliveries SET state = 'relayed', reason = NULL WHERE id = ? AND state = 'failed' AND reason = ?"
        if not self._db.run(sql, message_id, UPLOAD_BREAKS):
            return
        self._sum_up(message_id)
        if not self._db.value("SELECT hidden FROM messages WHERE id = ?", message_id):
            text = f"{names.short(message_id)} reached the relay after all. Do not send it again."
            self._journal.add_notice(f"late {message_id}", "arrived_late", text, wakes=False, about=message_id)

    def apply(self, receipt: Receipt) -> None:
        key = receipt.id, receipt.peer
        state = self._db.value("SELECT state FROM deliveries WHERE id = ? AND peer = ?", *key)
        if state is None or not advances(state, receipt.state):
            return
        sql = "UPDATE deliveries SET state = ?, reason = ? WHERE id = ? AND peer = ?"
        self._db.run(sql, receipt.state, receipt.reason, *key)
        self._sum_up(receipt.id)
        hidden = self._db.value("SELECT hidden FROM messages WHERE id = ?", receipt.id)
        if hidden and receipt.reason == "queue_full":
            self._journal.set(HIDDEN_REFUSED, self._journal.get(HIDDEN_REFUSED) or clock.now_ms())
        if receipt.state == "failed" and receipt.id not in self.watched and not hidden:
            text = self.explain(receipt)
            self._journal.add_notice(f"failed {key}", "undelivered", text, wakes=True, about=receipt.id)

    def fail(self, message_id: str, reason: str, peers: Sequence[str] | None = None) -> None:
        with self._db.transaction():
            for delivery in self.deliveries(message_id):
                if peers is None or delivery.peer in peers:
                    self.apply(delivery._replace(state="failed", reason=reason))

    def give_up(self) -> None:
        """Once this peer is out of the bridge, what has not gone never will."""
        for message_id in self._ids("due"):
            self.fail(message_id, "ended")
        for message_id in self._ids("held"):
            self._sum_up(message_id)

    def abandon_relayed(self) -> None:
        """For a closed bridge whose relay has stopped. Nobody is listening any more, so there is no notice."""
        for message_id in self._ids("relayed"):
            self.watched.add(message_id)
            self.fail(message_id, "ended")

    def withdraw_held(self, message_id: str) -> None:
        self._sum_up(message_id)

    def explain(self, failure: Receipt) -> str:
        role = self._home.roster().members[failure.peer].role
        reason = _REASONS.get(failure.reason or "", "the relay refused it")
        if failure.reason == UPLOAD_BREAKS:
            return (
                f"{names.short(failure.id)} is not known to have reached {role}, and will not be tried again: {reason}."
                " The relay did not have it when last asked."
            )
        return f"{names.short(failure.id)} was not delivered to {role}: {reason}."

    def _ids(self, stage: str) -> list[str]:
        return self._db.column("SELECT id FROM outbox WHERE stage = ? ORDER BY position", stage)

    def _address(self, message_id: str, to: Sequence[str]) -> None:
        self._db.run("UPDATE messages SET recipients = ? WHERE id = ?", " ".join(to), message_id)
        self._db.run("UPDATE outbox SET stage = 'due' WHERE id = ?", message_id)
        for peer in to:
            self._db.insert("deliveries", id=message_id, peer=peer, state="local")
        sql = "SELECT thread, type, reply_to, wakes, claim FROM messages WHERE id = ? AND NOT hidden"
        for thread, kind, parent, wakes, claim in self._db.rows(sql, message_id):
            threads.note_send(self._journal, self._home.roster())
            threads.record(self._journal, thread, kind, sent=True, direct=to)
            if wakes and not claim:
                loops.note_sent(self._journal, thread)
            for peer in to:
                trust.note_message(self._journal, peer, kind, sent=True)
                stale.note_sent(self._journal, message_id, thread, kind, parent, peer)

    def _sum_up(self, message_id: str) -> None:
        states = {delivery.state for delivery in self.deliveries(message_id)}
        least = min(states, key=_LEAST_ADVANCED_FIRST.index, default="failed")
        self._db.run("UPDATE messages SET state = ? WHERE id = ?", least, message_id)
        if not states & {"local", "relayed"}:
            self._db.run("DELETE FROM outbox WHERE id = ?", message_id)
