"""Finding what is old enough to go, and emptying those messages."""

import json
from collections.abc import Sequence

from agent_bridge.client.storage.rows import StoredFile
from agent_bridge.system.database import Database

_IN_USE = (
    "(stored_at > ?1 OR (direction = 'in' AND state = 'delivered') OR report_due OR id IN (SELECT id FROM outbox)"
    " OR id IN (SELECT message FROM transfers WHERE phase != 'over'))"
)
_IS_OPEN = "id IN (SELECT id FROM requests)"


class PruningQueries:
    """A message is in use while it is recent, unread or on its way, or has a file that is."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def files_in_use(self, before_ms: int) -> list[StoredFile]:
        sql = (
            "SELECT attachments FROM messages WHERE attachments != '[]' AND NOT hidden"
            " AND (stored_at > ? OR (direction = 'in' AND state = 'delivered'))"
        )
        return [StoredFile(**file) for listed in self._db.column(sql, before_ms) for file in json.loads(listed)]

    def old_positions(self, before_ms: int) -> list[int]:
        """Return the messages that can go. A thread goes whole or not at all, and a `hello` stays."""
        kept = f"NOT hidden AND ({_IN_USE} OR {_IS_OPEN})"
        sql = (
            f"SELECT position FROM messages WHERE NOT hidden AND type != 'hello' AND NOT ({kept})"
            f" AND ifnull(thread, '') NOT IN (SELECT thread FROM messages WHERE thread IS NOT NULL AND {kept})"
        )
        return self._db.column(sql, before_ms)

    def empty(self, positions: Sequence[int]) -> None:
        """Hide messages and delete what they said. Their ids stay, so that a repeat is still dropped."""
        chosen = "position IN (SELECT value FROM json_each(?))"
        listed = json.dumps(list(positions))
        with self._db.transaction():
            self._db.run(f"DELETE FROM transfers WHERE message IN (SELECT id FROM messages WHERE {chosen})", listed)
            self._db.run(
                "UPDATE messages SET hidden = 1, type = 'pruned', thread = NULL, body = '', is_json = 0,"
                f" attachments = '[]', fields = CAST('{{}}' AS BLOB) WHERE {chosen}",
                listed,
            )
