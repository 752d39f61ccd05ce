"""What this peer remembers of each other peer."""

from enum import IntFlag

from agent_bridge.system.database import Database


class Exchanged(IntFlag):
    """What has passed between this peer and another."""

    SENT_HELLO = 1
    GOT_HELLO = 2
    SENT_MORE = 4
    GOT_MORE = 8


class PeersTable:
    """Stores one row of facts for each other peer."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def note(self, peer: str, *, seen_at: int | None = None, version: str | None = None) -> None:
        self._db.run(
            "INSERT INTO peers (peer, seen_at, version) VALUES (?, ?, ?) ON CONFLICT (peer) DO UPDATE SET"
            " seen_at = nullif(max(ifnull(seen_at, 0), ifnull(excluded.seen_at, 0)), 0),"
            " version = ifnull(excluded.version, version)",
            peer,
            seen_at,
            version,
        )

    def seen_at(self, peer: str) -> int | None:
        seen_at: int | None = self._db.value("SELECT seen_at FROM peers WHERE peer = ?", peer)
        return seen_at

    def versions_other_than(self, version: str, *, only_unnoted: bool) -> dict[str, str]:
        """Return the version of each peer that runs another. One is noted once the agent has been told of it."""
        sql = "SELECT peer, version FROM peers WHERE version != ?"
        if only_unnoted:
            sql += " AND version IS NOT noted_version"
        return {row["peer"]: row["version"] for row in self._db.rows(sql, version)}

    def mark_versions_noted(self) -> None:
        self._db.run("UPDATE peers SET noted_version = version WHERE version IS NOT noted_version")

    def exchanged(self, peer: str) -> Exchanged:
        return Exchanged(self._db.value("SELECT exchanged FROM peers WHERE peer = ?", peer) or 0)

    def add_exchanged(self, peer: str, step: Exchanged) -> None:
        sql = "UPDATE peers SET exchanged = exchanged | ?1 WHERE peer = ?2 AND NOT exchanged & ?1"
        self._db.run(sql, int(step), peer)
