"""Sealed probes. A peer's courier answers one only after writing it to its journal, and wakes no model for it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.folder import Home
from agent_bridge.client.outbox import Outbox
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.tasks.store import Store

_LAPSE_MS = 30 * 60_000


class Probe(NamedTuple):
    peer: str
    message: str
    sent_at: int
    pending: bool
    contact_at: int | None
    answered_at: int | None
    unread: int
    unread_age: int


def everyone(home: Home) -> dict[str, Probe]:
    return {row["peer"]: Probe(*row) for row in Store(home).db.rows("SELECT * FROM probes")}


def send(home: Home, peers: Iterable[str], now: int) -> None:
    """A peer that is yet to fetch its last one gets no other, so they do not pile up for a laptop that is closed."""
    db = Store(home).db
    with db.transaction():
        queued = (
            "SELECT peer FROM probes JOIN deliveries USING (peer) WHERE id = message AND pending AND state IN (?, ?)"
        )
        unfetched = db.column(queued, "local", "relayed")
        if to := [peer for peer in peers if peer not in unfetched]:
            message = Outbox(home).add(Content("ping", "", now, hidden=True), to)
            for peer in to:
                db.insert("probes", peer=peer, message=message, sent_at=now)
                db.run("UPDATE probes SET message = ?, sent_at = ?, pending = 1 WHERE peer = ?", message, now, peer)


def collect(home: Home, silent_for: Mapping[str, int | None], now: int) -> None:
    """Take in the answers, and note who has been at the relay without giving one."""
    db = home.journal.db
    for probe in (probe for probe in everyone(home).values() if probe.pending):
        sql = "SELECT body FROM messages WHERE reply_to = ? AND sender = ? AND +type = 'pong'"
        answer, silence = db.value(sql, probe.message, probe.peer), silent_for.get(probe.peer)
        if answer is not None:
            sql = "UPDATE probes SET pending = 0, contact_at = NULL, answered_at = ?, unread = ?, unread_age = ?"
            db.run(f"{sql} WHERE peer = ?", now, *_backlog(answer), probe.peer)
        elif silence is not None and silence > _LAPSE_MS:
            # A laptop that was closed looked connected for a minute. Once it has stayed away, that is all it was.
            db.run("UPDATE probes SET contact_at = NULL WHERE peer = ? AND contact_at", probe.peer)
        elif probe.contact_at is None and silence is not None and now - silence >= probe.sent_at:
            db.run("UPDATE probes SET contact_at = ? WHERE peer = ?", now, probe.peer)


def _backlog(answer: str) -> tuple[int, int]:
    with suppress(Invalid):
        fields = Fields.parse(answer.encode())
        return fields.optional_integer("unread") or 0, fields.optional_integer("age") or 0
    return 0, 0
