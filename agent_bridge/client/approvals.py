"""Questions for this peer's own user, and the answers. They live in the journal and never cross the relay."""

import os
import re
import sqlite3
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from agent_bridge.protocol import body, names
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.system import clock, locks

from . import history, wording
from .folder import Home

_TICK_SECONDS = 0.1


class Approval(NamedTuple):
    id: str
    title: str
    details: str | None
    asked_for: str | None
    """What led to it: the id of a peer's message, or else text."""
    created_at: datetime
    decision: str | None
    """`approved` or `declined`. None while it is pending."""
    via: str | None
    """`chat` or `dashboard`."""
    decided_at: datetime | None


def request(home: Home, title: str, details: str | None, asked_for: str | None) -> Approval:
    if not title.strip():
        raise BridgeError("bad_title", "The title is empty.", "Say in a few words what your user is to approve.")
    for text in filter(None, (title, details, asked_for)):
        body.check(text)
    if asked_for and re.fullmatch(r"msg_[0-9a-z]+", asked_for):
        asked_for = history.find(home, asked_for).id
    approval_id = "apr_" + base32(os.urandom(7), 10)
    home.journal.db.insert(
        "approvals", id=approval_id, title=title, details=details, asked_for=asked_for, created_at=clock.now_ms()
    )
    return find(home, approval_id)


def find(home: Home, prefix: str) -> Approval:
    start = "apr_" + prefix.strip().lower().removeprefix("apr_")
    sql = "SELECT * FROM approvals WHERE id >= ? AND id < ? LIMIT 2"
    rows = home.journal.db.rows(sql, start, start + "~") if re.fullmatch(r"apr_[0-9a-z]+", start) else []
    if len(rows) != 1:
        cause = f"Several approvals start with {start}." if rows else "No approval has that id."
        raise BridgeError("unknown_approval", cause, f"See the ids: {home.command('approval list')}")
    return _record(rows[0])


def everything(home: Home) -> list[Approval]:
    return [_record(row) for row in home.journal.db.rows("SELECT * FROM approvals ORDER BY rowid")]


def pending(home: Home) -> list[Approval]:
    return [
        _record(row) for row in home.journal.db.rows("SELECT * FROM approvals WHERE decision IS NULL ORDER BY rowid")
    ]


def resolve(home: Home, prefix: str, decision: str, via: str) -> Approval:
    """The first decision stands."""
    approval_id = find(home, prefix).id
    sql = "UPDATE approvals SET decision = ?, via = ?, decided_at = ? WHERE id = ? AND decision IS NULL"
    home.journal.db.run(sql, decision, via, clock.now_ms(), approval_id)
    approval = find(home, approval_id)
    if approval.decision != decision:
        cause = f"{approval_id} was already {approval.decision} ({approval.via}), and the first decision stands."
        raise BridgeError("already_decided", cause, "To ask again, make a new request.")
    return approval


def wait(home: Home, prefix: str, timeout: float, check: Callable[[], None]) -> Approval:
    """`check` is called as it waits, and may raise to give up."""
    deadline, approval = time.monotonic() + timeout, find(home, prefix)
    while approval.decision is None:
        if time.monotonic() >= deadline:
            fix = f"This is normal, and is not a yes. Wait again: {home.command(f'approval wait {approval.id}')}"
            raise TimedOut("timeout", f"No decision in {wording.span(timeout * 1000)}.", fix)
        check()
        time.sleep(_TICK_SECONDS)
        approval = find(home, approval.id)
    return approval


def spend(home: Home, prefix: str, purpose: str) -> None:
    """An approval covers the first thing that it is used for, any number of times, and nothing else."""
    approval = find(home, prefix)
    if approval.decision != "approved":
        state = approval.decision or "still pending"
        raise BridgeError("not_approved", f"{names.short(approval.id)} is {state}.", "Only your user can approve it.")
    sql = "UPDATE approvals SET spent_on = ?1 WHERE id = ?2 AND ifnull(spent_on, ?1) = ?1"
    if not home.journal.db.run(sql, purpose, approval.id):
        raise BridgeError("not_approved", f"{approval.id} was used for other secrets.", "Ask your user again.")


def dashboard_is_running(home: Home) -> bool:
    return locks.is_held(home.dashboard_lock)


def _record(row: sqlite3.Row) -> Approval:
    return Approval(
        id=row["id"],
        title=row["title"],
        details=row["details"],
        asked_for=row["asked_for"],
        created_at=clock.to_datetime(row["created_at"]),
        decision=row["decision"],
        via=row["via"],
        decided_at=row["decided_at"] and clock.to_datetime(row["decided_at"]),
    )
