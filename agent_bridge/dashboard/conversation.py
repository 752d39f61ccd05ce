"""A stretch of the journal for the page, and its attachments. It only reads, so watching marks nothing read."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import approvals, history, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.records import Message
from agent_bridge.protocol.errors import BridgeError

from . import cards
from .cards import View
from .gate import key_for

# By content, never by name. SVG is left out because it can hold scripts.
_IMAGES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


class Stretch(NamedTuple):
    thread: str | None
    """None is every thread, and the empty one is unthreaded mail."""
    search: str | None
    limit: int
    start: str | None = None
    """The id of its first message. With neither this nor `before`, it is the latest."""
    before: str | None = None
    known: int = 0
    """The page has the cards up to this position, and needs only their marks."""


def read(home: Home, token: str, stretch: Stretch) -> View:
    db, (condition, values) = home.journal.db, history.matching(stretch.thread, stretch.search)
    anchor, place, order = stretch.start or stretch.before, list[int](), "" if stretch.start else " DESC"
    if anchor:
        if not (row := db.row("SELECT rank, position FROM messages WHERE id = ?", anchor)):
            raise BridgeError("unknown_message", "This peer does not hold that message.", "It may be between others.")
        condition, place = f"{condition} AND (rank, position) {'>=' if stretch.start else '<'} (?, ?)", list(row)
    sql = f"SELECT * FROM messages WHERE {condition} ORDER BY rank{order}, position{order} LIMIT ?"
    with db.reading():
        newest = db.value("SELECT max(position) FROM messages") or 0
        rows = db.rows(sql, *values, *place, stretch.limit + 1)
    views = [_view(home, token, row, with_card=row["position"] > stretch.known) for row in rows[: stretch.limit]]
    page = {"messages": views if stretch.start else views[::-1], "more": len(rows) > stretch.limit, "known": newest}
    if stretch.start and stretch.known:
        # Mail that was held up arrives with an earlier place than this peer's own.
        sql = f"SELECT 1 FROM messages NOT INDEXED WHERE position > ? AND {condition.replace('>=', '<')}"
        page["reordered"] = db.row(sql, stretch.known, *values, *place) is not None
    return page


def approval(home: Home, token: str, one: approvals.Approval) -> View:
    cited = home.journal.message(one.asked_for or "")
    return {
        "id": one.id,
        "title": wording.readable(one.title),
        "details": wording.readable(one.details or ""),
        "covers": one.covers and one.covers.text,
        "at": one.created_at,
        "reason": "" if cited else wording.readable(one.asked_for or ""),
        "message": cited and _view(home, token, cited, with_card=True),
    }


def _view(home: Home, token: str, row: sqlite3.Row, *, with_card: bool) -> View:
    roster = home.roster()
    message = history.to_message(home, roster, row)
    view: View = {"id": message.id, "marks": cards.marks(home, roster, message)}
    if with_card:
        view["card"] = cards.card(roster, message, derived=bool(row["derived"])) | {"files": _files(token, message)}
    return view


def visible(home: Home, message_id: str) -> Message:
    row = home.journal.message(message_id)
    if row is None or row["hidden"]:
        raise BridgeError("unknown_message", "This peer does not hold that message.")
    return history.to_message(home, home.roster(), row)


def image_type(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return None
    if start[:4] == b"RIFF" and start[8:] == b"WEBP":
        return "image/webp"
    return next((kind for magic, kind in _IMAGES.items() if start.startswith(magic)), None)


def _files(token: str, message: Message) -> list[View]:
    paths = (f"/files/{message.id}/{number}" for number in range(1, len(message.attachments) + 1))
    return [
        {
            "name": wording.escape(file.name),
            "size": wording.size(file.size),
            "url": f"{path}?k={key_for(token, path)}" if file.path.is_file() else None,
            "image": image_type(file.path) is not None,
            "executable": file.executable,
        }
        for path, file in zip(paths, message.attachments, strict=True)
    ]
