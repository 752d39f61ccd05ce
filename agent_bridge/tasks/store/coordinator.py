"""The tables behind health checks: open findings, probes, and keywords that peers have written."""

from collections.abc import Iterable
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir

from .schema import MIGRATIONS


class StoredFinding(NamedTuple):
    """A finding as it is announced and stored. `since` is in milliseconds."""

    key: str
    condition: str
    alert: bool
    text: str
    since: int


class Probe(NamedTuple):
    """The latest probe of one peer. Times are in milliseconds."""

    peer: str
    message: str
    sent_at: int
    pending: bool
    contact_at: int | None
    """When the peer was first seen at the relay with a probe still unanswered."""
    answered_at: int | None
    """When it last answered any probe."""
    unread: int
    """How much unread mail it had then."""
    unread_age: int


class KeywordMatch(NamedTuple):
    """The last time that a peer wrote one of the patterns in the rules."""

    peer: str
    pattern: str
    place: str
    """The short id of the message or the task in which it did."""
    at: int


class CoordinatorStore:
    """Owns the SQL on findings, probes and keyword matches.

    Any thread may call it. A call inside a journal transaction is part of it.
    """

    def __init__(self, peer_dir: PeerDir) -> None:
        self._db = peer_dir.journal.tables_of("tasks", MIGRATIONS)

    def findings(self) -> list[StoredFinding]:
        """Return the open findings, the alerts first and then the oldest."""
        rows = self._db.rows("SELECT key, condition, alert, text, since FROM findings ORDER BY alert DESC, since, key")
        return [StoredFinding(*row)._replace(alert=bool(row["alert"])) for row in rows]

    def save_finding(self, finding: StoredFinding) -> bool:
        """Store a finding. Returns whether it is new, or has become or ceased to be an alert."""
        was_alert = self._db.value("SELECT alert FROM findings WHERE key = ?", finding.key)
        self._db.run("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?)", *finding)
        return bool(was_alert != finding.alert)

    def remove_finding(self, key: str) -> bool:
        """Delete a finding, and return whether it was there."""
        return self._db.run("DELETE FROM findings WHERE key = ?", key) > 0

    def replace_findings(self, findings: Iterable[StoredFinding]) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM findings")
            for finding in findings:
                self.save_finding(finding)

    def probes(self) -> dict[str, Probe]:
        """Return the latest probe of each peer, by the peer's id."""
        rows = self._db.rows("SELECT * FROM probes")
        return {row["peer"]: Probe(*row)._replace(pending=bool(row["pending"])) for row in rows}

    def note_probe_sent(self, peer: str, message_id: str, now: int) -> None:
        self._db.run(
            "INSERT INTO probes (peer, message, sent_at) VALUES (?, ?, ?)"
            " ON CONFLICT (peer) DO UPDATE SET message = excluded.message, sent_at = excluded.sent_at, pending = 1",
            peer,
            message_id,
            now,
        )

    def note_probe_answered(self, peer: str, now: int, *, unread: int, unread_age: int) -> None:
        sql = "UPDATE probes SET pending = 0, contact_at = NULL, answered_at = ?, unread = ?, unread_age = ?"
        self._db.run(f"{sql} WHERE peer = ?", now, unread, unread_age, peer)

    def set_probe_contact(self, peer: str, contact_at: int | None) -> None:
        self._db.run("UPDATE probes SET contact_at = ?1 WHERE peer = ?2 AND contact_at IS NOT ?1", contact_at, peer)

    def keyword_matches(self) -> list[KeywordMatch]:
        return [KeywordMatch(*row) for row in self._db.rows("SELECT peer, pattern, message, at FROM troubles")]

    def save_keyword_match(self, match: KeywordMatch) -> None:
        self._db.run("INSERT OR REPLACE INTO troubles VALUES (?, ?, ?, ?)", *match)
