"""Questions for this peer's own user, and the answers. They live in the journal and never cross the relay."""

import os
import re
import shlex
import sqlite3
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.system import clock, locks

from . import coverage, history, wording
from .caller import Caller
from .coverage import Coverage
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
    covers: Coverage | None
    """What it lets an agent send. None for a question that was asked with a title alone."""

    def public_fields(self) -> dict[str, object]:
        return self._asdict() | {"covers": self.covers and self.covers.public_fields()}


def request(
    home: Home, title: str, details: str | None, asked_for: str | None, covers: Coverage | None = None
) -> Approval:
    if not title.strip():
        raise BridgeError("bad_title", "The title is empty.", "Say in a few words what your user is to approve.")
    for text in filter(None, (title, details, asked_for)):
        body.check(text)
    if asked_for and cites_message(asked_for):
        asked_for = history.find(home, asked_for).id
    approval_id = "apr_" + base32(os.urandom(7), 10)
    home.journal.db.insert(
        "approvals",
        id=approval_id,
        title=title,
        details=details,
        asked_for=asked_for,
        created_at=clock.now_ms(),
        covers=covers and covers.stored(),
    )
    return find(home, approval_id)


def cites_message(asked_for: str) -> bool:
    return bool(re.fullmatch(r"msg_[0-9a-z]+", asked_for))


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


def for_readers(home: Home, readers: Sequence[str] | None) -> list[tuple[Approval, Coverage]]:
    """Return the requests that bear on sending to these peers, the user's latest word first.

    A yes must name them all, and a no counts if it names any. None stands for readers who are not all known yet.
    """
    sql = "SELECT * FROM approvals WHERE covers IS NOT NULL ORDER BY coalesce(decided_at, created_at) DESC, rowid DESC"
    bearing = []
    for approval in map(_record, home.journal.db.rows(sql)):
        covers = approval.covers
        assert covers
        is_declined_for_one = approval.decision == "declined" and covers.has_any_reader(readers)
        if is_declined_for_one or covers.has_readers(readers):
            bearing.append((approval, covers))
    return bearing


def approve_line(home: Home, approval: Approval) -> str:
    """Return the command that records a yes. It spells out the coverage, which a client's prompt then shows."""
    covers = f" --covers {shlex.quote(approval.covers.text)}" if approval.covers else ""
    return home.command(f"approval resolve {approval.id} --approve{covers}")


def require_shown(home: Home, approval: Approval, shown: str | None) -> None:
    """Raise unless the command that records a yes had the approval's coverage on it, if an agent runs it."""
    expected = approval.covers.text if approval.covers else None
    if shown != expected and (shown is not None or home.caller is not Caller.USER):
        raise BridgeError(
            "coverage_not_shown",
            f"The command has to show your user exactly what {approval.id} covers.",
            f"Once they have agreed to that, run: {approve_line(home, approval)}",
        )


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


def spend(home: Home, approval_id: str, purpose: str, *, dry_run: bool) -> None:
    """Bind an approval that has only a title to the first secrets that it is used for."""
    db = home.journal.db
    with db.transaction():
        if db.value("SELECT spent_on FROM approvals WHERE id = ?", approval_id) not in (None, purpose):
            raise BridgeError("not_approved", f"{approval_id} was used for other secrets.", "Ask your user again.")
        if not dry_run:
            db.run("UPDATE approvals SET spent_on = ? WHERE id = ?", purpose, approval_id)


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
        covers=row["covers"] and coverage.from_stored(row["covers"]),
    )
