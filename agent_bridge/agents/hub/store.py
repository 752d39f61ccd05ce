"""The hub's own tables in a peer's journal: the callbacks that are owed, and the webhooks that have been seen."""

from typing import NamedTuple

from agent_bridge.client.storage.journal import Journal

_CALLBACK_MIGRATIONS = (
    """
    CREATE TABLE callbacks (
        task TEXT PRIMARY KEY, url TEXT NOT NULL, tries INTEGER NOT NULL, next_at INTEGER NOT NULL
    )
    """,
)
_WEBHOOK_MIGRATIONS = ("CREATE TABLE webhooks (digest TEXT PRIMARY KEY, until INTEGER NOT NULL) WITHOUT ROWID",)


class Callback(NamedTuple):
    task_id: str
    url: str
    failures: int


class CallbackStore:
    """Owns the table of callbacks that are yet to be posted. Any thread may call it."""

    def __init__(self, journal: Journal) -> None:
        self._db = journal.tables_of("callbacks", _CALLBACK_MIGRATIONS)

    def add(self, task_id: str, url: str) -> None:
        self._db.insert("callbacks", task=task_id, url=url, tries=0, next_at=0)

    def is_empty(self) -> bool:
        return self._db.row("SELECT 1 FROM callbacks LIMIT 1") is None

    def has_retries(self) -> bool:
        """Return whether any has failed, and is to be tried again."""
        return self._db.row("SELECT 1 FROM callbacks WHERE tries LIMIT 1") is not None

    def not_postponed(self, now_ms: int) -> list[Callback]:
        rows = self._db.rows("SELECT task, url, tries FROM callbacks WHERE next_at <= ?", now_ms)
        return [Callback(*row) for row in rows]

    def postpone(self, task_id: str, until_ms: int) -> None:
        """Count a failure, and set when to try again."""
        self._db.run("UPDATE callbacks SET tries = tries + 1, next_at = ? WHERE task = ?", until_ms, task_id)

    def remove(self, task_id: str) -> None:
        self._db.run("DELETE FROM callbacks WHERE task = ?", task_id)


class WebhookStore:
    """Owns the table by which a webhook that is posted again is recognised. Any thread may call it."""

    def __init__(self, journal: Journal) -> None:
        self._db = journal.tables_of("webhooks", _WEBHOOK_MIGRATIONS)

    def add(self, digest: str, until_ms: int) -> bool:
        """Remember a webhook until some time. Returns False if it is remembered already."""
        return self._db.insert("webhooks", digest=digest, until=until_ms)

    def forget_expired(self, now_ms: int) -> None:
        self._db.run("DELETE FROM webhooks WHERE until < ?", now_ms)
