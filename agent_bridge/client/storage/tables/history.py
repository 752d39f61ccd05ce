"""Reading the visible messages in order: for the log, the report and the dashboard."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from agent_bridge.client.storage import search
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.protocol.roster import Roster
from agent_bridge.system.database import Database

from .search_index import SEARCHED_COLUMNS, SearchIndex

_LARGEST_LIMIT = 2**62
_NEWEST_FIRST = "ORDER BY rank DESC, position DESC LIMIT ?"


class Selection(NamedTuple):
    """Which visible messages are meant."""

    thread: str | None = None
    """None is every thread, and the empty one is unthreaded mail."""
    search: str | None = None
    """Words and quoted phrases that must all occur."""


class Outline(NamedTuple):
    """As much of a message as a list of threads needs."""

    position: int
    id: str
    rank: int
    hidden: bool
    thread: str
    """Empty for unthreaded mail."""
    characters_written: int
    """The length of its body if this peer sent it, and otherwise zero."""


class Heading(NamedTuple):
    """As much of a message as is needed to tell which test cycle it is in."""

    rank: int
    position: int
    thread: str | None
    type: str
    sender: str | None
    is_retracted: bool


class HistoryQueries:
    """Reads pages of the visible messages. It writes nothing."""

    def __init__(self, db: Database, roster: Callable[[], Roster], index: SearchIndex) -> None:
        self._db = db
        self._roster = roster
        self._index = index
        db.define("matches", search.matches)

    def latest(
        self, selection: Selection, most: int | None, *, before: StoredMessage | None = None
    ) -> list[StoredMessage]:
        """Return the latest messages, or those just before one, the newest first."""
        condition, values = self._condition(selection)
        if before:
            condition += " AND (rank, position) < (?, ?)"
            values += [before.rank, before.position]
        limit = _LARGEST_LIMIT if most is None else min(most, _LARGEST_LIMIT)
        terms = search.terms(selection.search or "")
        # A thread has an index of its own, and is seldom long.
        if terms and not selection.thread:
            return self._latest_found(terms, condition, values, limit)
        return self._select(f"{condition} {_NEWEST_FIRST}", *values, limit)

    def starting_at(self, selection: Selection, first: StoredMessage, most: int) -> list[StoredMessage]:
        """Return the messages from one on, the oldest first."""
        condition, values = self._condition(selection)
        clauses = f"{condition} AND (rank, position) >= (?, ?) ORDER BY rank, position LIMIT ?"
        return self._select(clauses, *values, first.rank, first.position, most)

    def has_late_arrival(self, selection: Selection, *, stored_after: int, before: StoredMessage) -> bool:
        """Tell whether a message that was stored after a position belongs before an earlier one."""
        condition, values = self._condition(selection)
        sql = f"SELECT 1 FROM messages NOT INDEXED WHERE position > ? AND {condition} AND (rank, position) < (?, ?)"
        return self._db.row(f"{sql} LIMIT 1", stored_after, *values, before.rank, before.position) is not None

    def headings(self, thread: str | None = None, *, types: Sequence[str] = ()) -> list[Heading]:
        """Return those of one thread or of all, and with `types`, only of those types."""
        condition, values = self._condition(Selection(thread))
        if types:
            condition += f" AND type IN ({', '.join('?' * len(types))})"
            values += types
        columns = "rank, position, thread, type, sender, retracted"
        sql = f"SELECT {columns} FROM messages WHERE {condition} ORDER BY rank, position"
        return [Heading(*row) for row in self._db.rows(sql, *values)]

    def at_positions(self, positions: Sequence[int]) -> list[StoredMessage]:
        """Return these messages, in the order given."""
        places = ", ".join("?" * len(positions))
        found = {message.position: message for message in self._select(f"position IN ({places})", *positions)}
        return [found[position] for position in positions]

    def of_type(self, kind: str) -> list[StoredMessage]:
        """Return all that peers wrote of one type."""
        return self._select("type = ? AND origin = 'peer' AND NOT hidden ORDER BY rank", kind)

    def withheld_from(self, sender: str) -> list[Heading]:
        columns = "rank, position, thread, type, sender, retracted"
        sql = f"SELECT {columns} FROM messages WHERE state = 'withheld' AND sender = ?"
        return [Heading(*row) for row in self._db.rows(sql, sender)]

    def outlines_after(self, position: int, most: int) -> list[Outline]:
        sql = (
            "SELECT position, id, rank, hidden, ifnull(thread, ''), iif(direction = 'out', length(body), 0)"
            " FROM messages WHERE position > ? ORDER BY position LIMIT ?"
        )
        return [Outline(*row) for row in self._db.rows(sql, position, most)]

    def has_sent(self, kind: str) -> bool:
        sql = "SELECT 1 FROM messages WHERE type = ? AND direction = 'out' AND NOT hidden LIMIT 1"
        return self._db.row(sql, kind) is not None

    def last_position(self) -> int:
        return int(self._db.value("SELECT max(position) FROM messages") or 0)

    def latest_thread(self) -> str | None:
        # The plus keeps SQLite on the index by rank, which it can stop reading at the first match.
        sql = "SELECT thread FROM messages WHERE +thread IS NOT NULL AND NOT hidden ORDER BY rank DESC LIMIT 1"
        thread: str | None = self._db.value(sql)
        return thread

    def recent_threads(self, most: int) -> list[str]:
        """Return the threads of the last thousand messages, the latest first."""
        recent = "SELECT thread, rank FROM messages WHERE NOT hidden ORDER BY rank DESC LIMIT 1000"
        sql = f"SELECT thread FROM ({recent}) WHERE thread IS NOT NULL GROUP BY thread ORDER BY max(rank) DESC LIMIT ?"
        return self._db.column(sql, most)

    def first_relayed_to(self, peer: str, *, after_ms: int, exempt: Sequence[str]) -> int | None:
        """Return when the relay took the first mail for a peer after a moment, apart from the `exempt` types."""
        places = ", ".join("?" * len(exempt))
        sql = (
            f"SELECT rank FROM messages WHERE rank > ? AND NOT hidden AND seq AND type NOT IN ({places})"
            " AND instr(recipients, ?) ORDER BY rank LIMIT 1"
        )
        microseconds: int | None = self._db.value(sql, after_ms * 1000, *exempt, peer)
        return microseconds and microseconds // 1000

    def _latest_found(self, terms: list[str], condition: str, values: list[object], most: int) -> list[StoredMessage]:
        """Search backwards through the order of storing, which is the index's, until there are enough."""
        found: list[StoredMessage] = []
        for positions in self._index.candidates(terms) if most else ():
            among = f"position IN (SELECT value FROM json_each(?)) AND {condition} {_NEWEST_FIRST}"
            found += self._select(among, json.dumps(list(positions)), *values, most, using="NOT INDEXED")
            if len(found) >= most:
                # A message that arrived late is stored after some that are newer than it.
                earlier = f"rank > ? AND position < ? AND {condition} {_NEWEST_FIRST}"
                bounds = min(message.rank for message in found), positions[-1]
                found += self._select(earlier, *bounds, *values, most, using="INDEXED BY messages_in_order")
                break
        return sorted(found, key=lambda message: (message.rank, message.position), reverse=True)[:most]

    def _select(self, clauses: str, *values: object, using: str = "") -> list[StoredMessage]:
        rows = self._db.rows(f"SELECT * FROM messages {using} WHERE {clauses}", *values)
        return list(map(StoredMessage.from_row, rows))

    def _condition(self, selection: Selection) -> tuple[str, list[object]]:
        conditions = ["NOT hidden"]
        values: list[object] = []
        if selection.thread:
            conditions.append("thread = ?")
            values.append(selection.thread)
        elif selection.thread is not None:
            conditions.append("thread IS NULL")
        if selection.search:
            roles = {member.id: member.role for member in self._roster().members.values()}
            if asked := search.query(selection.search, roles):
                conditions.append(f"matches(?, {SEARCHED_COLUMNS})")
                values.append(asked)
        return " AND ".join(conditions), values
