"""What the page needs to know of whole threads, kept up as mail arrives so that no request reads the whole journal."""

import threading
from dataclasses import dataclass

from agent_bridge.client import history, spending
from agent_bridge.client.folder import Home
from agent_bridge.client.schema import UNREAD
from agent_bridge.report.cycle import Cycle

from . import cards
from .cards import View

# Rows in one read. A reader holds up the journal's writers, so none may last long.
_CHUNK = 2000
_FOLDS_KEPT = 8


@dataclass
class _Thread:
    messages: int = 0
    characters: int = 0
    rank: int = 0
    last: str = ""


class Threads:
    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        self._threads: dict[str, _Thread] = {}
        self._unread: dict[str, int] = {}
        self._position = self._kicks = 0
        self._revision: object = None

    def newest(self, most: int) -> View:
        home = self._home
        with self._lock:
            self._catch_up()
            ordered = sorted(self._threads.items(), key=lambda pair: -pair[1].rank)
            roster, shown = home.roster(), ordered[:most]
            latest = history.load(home, [thread.last for _, thread in shown])
            return {
                "total": len(ordered),
                "messages": sum(thread.messages for _, thread in ordered),
                "threads": [
                    {"name": name, "messages": thread.messages, "unread": self._unread.get(name, 0)}
                    | {"at": message.sent_at, **cards.preview(roster, message)}
                    for (name, thread), message in zip(shown, latest, strict=True)
                ],
            }

    def spent(self, name: str | None) -> View:
        with self._lock:
            self._catch_up()
            threads = [thread for other, thread in self._threads.items() if name in (None, other)]
        spent = spending.spent(self._home.journal, name)
        return {
            "messages": sum(thread.messages for thread in threads),
            "written": sum(thread.characters for thread in threads),
            "wakes": spent.wakes,
            "read": spent.characters,
        }

    def _catch_up(self) -> None:
        db = self._home.journal.db
        if (revision := db.revision()) == self._revision:
            return
        # Rows are only ever added, except that a kick withholds mail.
        if (kicks := sum(member.kicked for member in self._home.roster().members.values())) != self._kicks:
            self._threads, self._position, self._kicks = {}, 0, kicks
        sql = (
            "SELECT position, id, rank, hidden, ifnull(thread, '') AS thread,"
            " iif(direction = 'out', length(body), 0) AS size"
            " FROM messages WHERE position > ? ORDER BY position LIMIT ?"
        )
        while rows := db.rows(sql, self._position, _CHUNK):
            self._position = rows[-1]["position"]
            for row in (row for row in rows if not row["hidden"]):
                thread = self._threads.setdefault(row["thread"], _Thread())
                thread.messages, thread.characters = thread.messages + 1, thread.characters + row["size"]
                if row["rank"] >= thread.rank:
                    thread.rank, thread.last = row["rank"], row["id"]
        unread = (
            f"SELECT ifnull(thread, ''), count(*) FROM messages INDEXED BY messages_unread WHERE {UNREAD} GROUP BY 1"
        )
        self._unread, self._revision = {row[0]: row[1] for row in db.rows(unread)}, revision


class _Fold:
    def __init__(self) -> None:
        self.cycle = Cycle()
        self.folded: list[int] = []
        self.revision: object = None
        self.view = cards.summary(self.cycle)


class Summaries:
    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        self._folds: dict[str, _Fold] = {}

    def of(self, thread: str) -> View:
        with self._lock:
            fold = self._folds.pop(thread, None) or _Fold()
            if (revision := self._home.journal.db.revision()) != fold.revision:
                fold = self._advanced(fold, thread)
                fold.revision = revision
            self._folds = dict([*self._folds.items(), (thread, fold)][-_FOLDS_KEPT:])
            return fold.view

    def _advanced(self, fold: _Fold, thread: str) -> _Fold:
        home, (condition, values) = self._home, history.matching(thread)
        sql = f"SELECT position FROM messages WHERE {condition} AND NOT retracted ORDER BY rank, position"
        order = home.journal.db.column(sql, *values)
        if order == fold.folded:
            return fold
        # A retraction, a kick, or the relay's order differing from the order of arrival.
        if order[: len(fold.folded)] != fold.folded:
            fold = _Fold()
        roster = home.roster()
        for start in range(len(fold.folded), len(order), _CHUNK // 4):
            chunk = order[start : start + _CHUNK // 4]
            sql = f"SELECT * FROM messages WHERE position IN ({','.join('?' * len(chunk))})"
            rows = {row["position"]: row for row in home.journal.db.rows(sql, *chunk)}
            for position in chunk:
                fold.cycle.add(history.to_message(home, roster, rows[position]))
        fold.folded, fold.view = order, cards.summary(fold.cycle)
        return fold
