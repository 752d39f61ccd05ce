"""Reading what the peers say for word that the bridge itself is failing."""

import sqlite3
from collections.abc import Iterator

from agent_bridge.client import plain, wording
from agent_bridge.client.folder import Home
from agent_bridge.protocol import body, names
from agent_bridge.tasks.appointment import is_appointed

from . import probes
from .rules import first_match, words
from .survey import Problem

_READ_AT = "coordinator.read"
_PAGE = 50


def read_mail(home: Home, patterns: tuple[str, ...], now: int) -> None:
    journal = home.journal
    sql = "SELECT * FROM messages WHERE position > ? ORDER BY position LIMIT ?"
    while rows := journal.db.rows(sql, journal.get(_READ_AT) or 0, _PAGE):
        spoken = (row for row in rows if row["sender"] and not is_appointed(home, home.roster().members[row["sender"]]))
        found = [(row, first_match(patterns, words(_said(row)))) for row in spoken]
        with journal.db.transaction():
            for row, pattern in (pair for pair in found if pair[1]):
                # A derived message has another id at every peer.
                place = body.value(row["body"])["task"] if row["derived"] else names.short(row["id"])
                journal.db.run(
                    "INSERT OR REPLACE INTO troubles VALUES (?, ?, ?, ?)", row["sender"], pattern, place, now
                )
            journal.mark_read(row["id"] for row in rows if not row["hidden"])
            journal.set(_READ_AT, rows[-1]["position"])


def problems(home: Home, quiet_for: int) -> Iterator[Problem]:
    """A trouble is over once the peer has not spoken of it for a while, and has then answered a probe."""
    roster, answered = home.roster(), {peer: probe.answered_at or 0 for peer, probe in probes.everyone(home).items()}
    for peer, pattern, place, at in home.journal.db.rows("SELECT * FROM troubles"):
        if roster.is_present(peer) and answered.get(peer, 0) < at + quiet_for:
            yield Problem(
                "reported_trouble", peer, f"{plain.label(roster, peer)} wrote {wording.quote(pattern)} in {place}."
            )


def _said(row: sqlite3.Row) -> str:
    """A JSON body's values without its keys, or `"fallback": false` would be word of trouble."""
    if row["hidden"] or not row["is_json"]:
        return "" if row["hidden"] else str(row["body"])
    value = body.value(row["body"])
    # A task's title says what is to be done. Only a comment, reason or result says how things are.
    pending = [value.get("comment"), value.get("why"), value.get("result")] if row["derived"] else [value]
    for item in pending:
        pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    return " ".join(item for item in pending if isinstance(item, str))
