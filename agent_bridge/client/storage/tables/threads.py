"""Who is in each thread, and where this peer stands with each of them. A thread of None is unthreaded mail."""

import json
from collections.abc import Collection

from agent_bridge.system.database import Database

_WHERE = "WHERE thread = ? AND peer = ?"


class ThreadsTable:
    """Stores one row for each thread and each peer in it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def participants(self, thread: str) -> list[str]:
        return self._db.column("SELECT peer FROM participants WHERE thread = ?", thread)

    def add(self, thread: str | None, peer: str, *, is_direct: bool) -> None:
        """Add a participant. A direct one has written to this peer, or been written to."""
        sql = (
            "INSERT INTO participants (thread, peer, direct) VALUES (?, ?, ?)"
            " ON CONFLICT (thread, peer) DO UPDATE SET direct = 1 WHERE excluded.direct AND NOT direct"
        )
        self._db.run(sql, thread or "", peer, is_direct)

    def open_cycle(self, thread: str | None, peer: str) -> None:
        """Start a test cycle with a peer, unless one is open."""
        self._update(thread, peer, "open = 1, sent_final = 0, got_final = 0", only_if="open IS NOT 1")

    def note_final_report(self, thread: str | None, peer: str, *, sent: bool) -> bool:
        """Record a final report. Returns whether one has now gone each way, which closes the cycle."""
        self._update(thread, peer, "sent_final = 1" if sent else "got_final = 1")
        self._update(thread, peer, "open = NOT (sent_final AND got_final)")
        return not self.is_cycle_open(thread, peer)

    def open_with(self, peer: str) -> list[str]:
        """Return the named threads in which a cycle with a peer is open."""
        return self._db.column("SELECT thread FROM participants WHERE peer = ? AND open AND thread != ''", peer)

    def is_cycle_open(self, thread: str | None, peer: str) -> bool:
        return bool(self._db.value(f"SELECT open FROM participants {_WHERE}", thread or "", peer))

    def close_cycle(self, thread: str | None, peer: str) -> None:
        self._update(thread, peer, "open = 0")

    def has_open_cycle(self, peers: Collection[str]) -> bool:
        """Tell whether a cycle is open with any of these peers."""
        sql = "SELECT 1 FROM participants WHERE open AND direct AND peer IN (SELECT value FROM json_each(?)) LIMIT 1"
        return self._db.row(sql, json.dumps(list(peers))) is not None

    def cycles_finished(self) -> dict[str, bool]:
        """Return, for each direct participant, whether a cycle with it has finished and none is open."""
        rows = self._db.rows(
            "SELECT peer, max(sent_final AND got_final) AND NOT max(ifnull(open, 0)) AS finished"
            " FROM participants WHERE direct GROUP BY peer"
        )
        return {row["peer"]: bool(row["finished"]) for row in rows}

    def last_sent(self, thread: str | None, peer: str) -> str | None:
        message_id: str | None = self._db.value(f"SELECT last_sent FROM participants {_WHERE}", thread or "", peer)
        return message_id

    def last_read(self, thread: str | None, peer: str) -> str | None:
        message_id: str | None = self._db.value(f"SELECT last_read FROM participants {_WHERE}", thread or "", peer)
        return message_id

    def set_last_sent(self, thread: str | None, peer: str, message_id: str) -> None:
        self._db.run(f"UPDATE participants SET last_sent = ? {_WHERE}", message_id, thread or "", peer)

    def set_last_read(self, thread: str | None, peer: str, message_id: str) -> None:
        self._db.run(f"UPDATE participants SET last_read = ? {_WHERE}", message_id, thread or "", peer)

    def _update(self, thread: str | None, peer: str, changes: str, only_if: str = "1") -> None:
        self._db.run(f"UPDATE participants SET {changes} {_WHERE} AND {only_if}", thread or "", peer)
