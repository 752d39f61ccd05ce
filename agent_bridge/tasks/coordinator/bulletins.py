"""What a coordinator announces. Each peer keeps the open findings, and so drops an alert that it has had already."""

import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agent_bridge.client.folder import Home
from agent_bridge.client.outbox import Outbox
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.encoding import PEER_ID, Fields, dump
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from agent_bridge.tasks import BULLETINS, BULLETINS_AT
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.records import Finding
from agent_bridge.tasks.store import Store

_LAST_HEALTH = "tasks.health"
_KINDS = re.compile("alert|info|cleared|online|offline|cluster_health")


def post(home: Home, kind: str, text: str, now: int, tell: Sequence[str], **fields: object) -> None:
    """To the peers with a person, and other coordinators. It is mail for those in `tell`, and history for the rest."""
    to = [m.id for m in home.roster().present if m.id != home.peer_id and (not m.service or is_appointed(home, m))]
    body = dump({"kind": kind, "text": text, "tell": tell, **fields}).decode()
    with home.journal.db.transaction():
        Outbox(home).add(Content(BULLETINS, body, now, hidden=True), to)
        follow(home)


def to_wire(finding: Finding) -> dict[str, object]:
    return vars(finding) | {"since": clock.to_ms(finding.since)}


def findings(home: Home) -> list[Finding]:
    rows = Store(home).db.rows("SELECT * FROM findings ORDER BY alert DESC, since, key")
    return [
        Finding(key=key, condition=condition, alert=bool(alert), text=text, since=clock.to_datetime(since))
        for key, condition, alert, text, since in rows
    ]


def last_health(home: Home) -> dict[str, Any]:
    """`at` by this machine's clock, `every`, and `peers`: each one's id, state and open tasks."""
    stored: dict[str, Any] = json.loads(home.journal.get(_LAST_HEALTH) or "{}")
    return stored


def said_offline(home: Home, coordinator: str) -> bool:
    return bool(home.journal.get(f"tasks.offline.{coordinator}"))


def follow(home: Home) -> None:
    journal, roster = home.journal, home.roster()
    with journal.db.transaction():
        for row in journal.hidden_since(BULLETINS, journal.get(BULLETINS_AT) or 0):
            journal.set(BULLETINS_AT, row["position"])
            if is_appointed(home, sender := roster.members[row["sender"]]) and not sender.kicked:
                with suppress(Invalid):
                    _take(home, row, Fields.parse(row["body"].encode()))


def _take(home: Home, row: sqlite3.Row, fields: Fields) -> None:
    db, journal = Store(home).db, home.journal
    kind, text, told = fields.text("kind", _KINDS), fields.text("text"), fields.texts("tell", PEER_ID)
    if kind in ("alert", "info"):
        finding = _finding(fields.nested("finding"))
        is_news = db.value("SELECT alert FROM findings WHERE key = ?", finding[0]) != finding[2]
        db.run("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?)", *finding)
        if not is_news:
            return
    elif kind == "cleared":
        if not db.run("DELETE FROM findings WHERE key = ?", fields.text("key")):
            return
        kind = "info"
    elif kind == "cluster_health":
        current = list(map(_finding, fields.objects("findings")))
        peers = [
            (p.text("id", PEER_ID), p.text("state", names.SLUG), p.integer("open")) for p in fields.objects("peers")
        ]
        at = min(row["sent_at"], row["stored_at"])
        journal.set(_LAST_HEALTH, json.dumps({"at": at, "every": fields.integer("every"), "peers": peers}))
        db.run("DELETE FROM findings")
        for finding in current:
            db.run("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?)", *finding)
    else:
        journal.set(f"tasks.offline.{row['sender']}", 1 if kind == "offline" else None)
    show = "log" if home.peer_id not in told else "wake" if kind == "alert" else "quiet"
    journal.add_derived(
        row["id"], Content(kind, text, row["sent_at"]), row["sender"], next(iter(told), home.peer_id), show
    )


def _finding(fields: Fields) -> tuple[str, str, bool, str, int]:
    condition, since = fields.text("condition", names.SLUG), fields.integer("since", limits.LATEST_MS)
    return fields.text("key"), condition, fields.flag("alert"), fields.text("text"), since
