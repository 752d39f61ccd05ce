"""Questions for this peer's own user, and the answers."""

from typing import NamedTuple

from agent_bridge.system.database import Database


class StoredApproval(NamedTuple):
    id: str
    title: str
    details: str | None
    asked_for: str | None
    created_at: int
    covers: str | None
    """In JSON."""
    decision: str | None = None
    via: str | None = None
    decided_at: int | None = None
    spent_on: str | None = None
    """For one that has only a title: a digest of the secrets that it has let through."""
    kind: str | None = None
    granted_by: str | None = None
    """The id of the grant that settled it."""


class ApprovalsTable:
    """Stores each approval with what it covers, and records the first decision on it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, approval: StoredApproval) -> None:
        self._db.insert("approvals", **approval._asdict())

    def with_id_prefix(self, prefix: str, most: int) -> list[StoredApproval]:
        return self._select("WHERE id >= ? AND id < ? LIMIT ?", prefix, prefix + "~", most)

    def everything(self) -> list[StoredApproval]:
        return self._select("ORDER BY rowid")

    def pending(self) -> list[StoredApproval]:
        return self._select("WHERE decision IS NULL ORDER BY rowid")

    def asked_for(self, message_id: str) -> list[StoredApproval]:
        return self._select("WHERE asked_for = ? ORDER BY rowid", message_id)

    def last_decided(self) -> list[StoredApproval]:
        """Return the one that the user decided last, if there is one. A grant's are left out."""
        return self._select("WHERE decision IS NOT NULL AND granted_by IS NULL ORDER BY decided_at DESC LIMIT 1")

    def with_coverage(self) -> list[StoredApproval]:
        """Return those that cover a send, the latest decided or asked first."""
        return self._select("WHERE covers IS NOT NULL ORDER BY coalesce(decided_at, created_at) DESC, rowid DESC")

    def decide(self, approval_id: str, decision: str, via: str, now: int) -> None:
        """Record a decision, unless there is one."""
        sql = "UPDATE approvals SET decision = ?, via = ?, decided_at = ? WHERE id = ? AND decision IS NULL"
        self._db.run(sql, decision, via, now, approval_id)

    def settle(self, approval_id: str, decision: str, via: str, now: int, grant_id: str) -> None:
        """Record a grant's decision, unless there is one."""
        changes = "decision = ?, via = ?, decided_at = ?, granted_by = ?"
        sql = f"UPDATE approvals SET {changes} WHERE id = ? AND decision IS NULL"
        self._db.run(sql, decision, via, now, grant_id, approval_id)

    def spent_on(self, approval_id: str) -> str | None:
        digest: str | None = self._db.value("SELECT spent_on FROM approvals WHERE id = ?", approval_id)
        return digest

    def set_spent_on(self, approval_id: str, digest: str) -> None:
        self._db.run("UPDATE approvals SET spent_on = ? WHERE id = ?", digest, approval_id)

    def _select(self, clauses: str, *values: object) -> list[StoredApproval]:
        columns = ", ".join(StoredApproval._fields)
        return [StoredApproval(*row) for row in self._db.rows(f"SELECT {columns} FROM approvals {clauses}", *values)]
