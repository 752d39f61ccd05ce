"""Envelopes and roster entries that could not be used. They are kept, in case a later version can use them."""

from agent_bridge.protocol import crypto
from agent_bridge.protocol.wire import Item
from agent_bridge.system.database import Database


class SetAsideTable:
    """Stores what could not be used, with the reason."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add_envelope(self, item: Item, reason: str, version: str) -> str:
        """Keep an envelope under its own digest, so that a forgery cannot take the place of the id that it claims."""
        raw = item.envelope or b""
        digest = crypto.digest("set-aside", raw, item.wrap).hex()
        self._db.insert(
            "set_aside",
            digest=digest,
            reason=reason,
            version=version,
            seq=item.seq,
            raw=raw,
            id=item.id,
            wrap=item.wrap,
        )
        return digest

    def add_entry(self, seq: int, raw: bytes, reason: str, version: str) -> None:
        digest = crypto.digest("set-aside", raw, b"").hex()
        self._db.insert("set_aside", digest=digest, reason=reason, version=version, seq=seq, raw=raw)

    def left_by_other_versions(self, version: str) -> list[str]:
        """Return the digests of the envelopes that needed a newer version than the one that got them."""
        sql = "SELECT digest FROM set_aside WHERE reason = 'needs_upgrade' AND version != ? AND id IS NOT NULL"
        return self._db.column(f"{sql} ORDER BY seq", version)

    def envelope(self, digest: str) -> Item | None:
        row = self._db.row("SELECT id, seq, raw, wrap FROM set_aside WHERE digest = ?", digest)
        return Item(*row) if row else None

    def remove(self, digest: str) -> None:
        self._db.run("DELETE FROM set_aside WHERE digest = ?", digest)
