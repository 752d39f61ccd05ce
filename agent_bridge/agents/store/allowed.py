"""The peers that each allowed role stands for. `access.py` explains the rule."""

from collections.abc import Iterable

from agent_bridge.system.database import Database

# A row with this in place of a peer says that the role's holders have been recorded, even if there were none.
_SETTLED = ""
# A row with this in place of a role says that the profile's use by version 0.1.0 has been accounted for.
_UPGRADED = "*"


class AllowedTable:
    """Owns the SQL on the table `allowed`. Any thread may call it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def has(self, role: str, peer: str) -> bool:
        return self._db.row("SELECT 1 FROM allowed WHERE role = ? AND peer = ?", role, peer) is not None

    def add(self, role: str, peer: str) -> None:
        self._db.insert("allowed", role=role, peer=peer)

    def settle(self, role: str, holders: Iterable[str]) -> None:
        """Record a role's holders, and that they are all of them."""
        for peer in (_SETTLED, *holders):
            self.add(role, peer)

    def is_settled(self, role: str) -> bool:
        return self.has(role, _SETTLED)

    def roles(self) -> set[str]:
        """Return every role of which anything is recorded."""
        return set(self._db.column("SELECT role FROM allowed WHERE role != ?", _UPGRADED))

    def forget(self, roles: Iterable[str]) -> None:
        for role in roles:
            self._db.run("DELETE FROM allowed WHERE role = ?", role)

    def is_upgraded(self) -> bool:
        return self.has(_UPGRADED, _SETTLED)

    def mark_upgraded(self) -> None:
        self.add(_UPGRADED, _SETTLED)
