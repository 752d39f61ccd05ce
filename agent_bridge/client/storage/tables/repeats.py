"""Sends that may be repeated: they ended without the relay, or the daemon ran them and may die."""

from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.system.database import Database

_IN_THREAD = "SELECT 1 FROM messages WHERE thread IS ? AND origin = 'peer' AND NOT hidden"


class RepeatsTable:
    """Maps a send's key to the message that it saved, so that a repeat makes no second one."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def remember(self, key: str, message_id: str, *, now: int, until: int) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM stalled WHERE until <= ?", now)
            self._db.run("DELETE FROM stalled WHERE request = ? AND id != ?", key, message_id)
            self._db.insert("stalled", request=key, id=message_id, until=until)

    def find(self, key: str, now: int) -> StoredMessage | None:
        """Return the message that was remembered under a key, unless it has failed or been retracted."""
        row = self._db.row(
            "SELECT messages.* FROM stalled JOIN messages USING (id)"
            " WHERE request = ? AND until > ? AND NOT retracted AND state != 'failed'",
            key,
            now,
        )
        return StoredMessage.from_row(row) if row else None

    def id_under(self, key: str) -> str | None:
        """Return the id that was remembered under a key, whatever has become of its message."""
        message_id: str | None = self._db.value("SELECT id FROM stalled WHERE request = ?", key)
        return message_id

    def has_sent_since(self, message: StoredMessage) -> bool:
        """Tell whether this peer has sent anything later in the same thread."""
        sql = f"{_IN_THREAD} AND direction = 'out' AND position > ? LIMIT 1"
        return self._db.row(sql, message.thread, message.position) is not None

    def has_read_since(self, message: StoredMessage) -> bool:
        """Tell whether this peer has read anything in the same thread since it was saved."""
        sql = f"{_IN_THREAD} AND direction = 'in' AND read_at > ? LIMIT 1"
        return self._db.row(sql, message.thread, message.stored_at) is not None
