"""What mail has cost this peer's agent: its turns, and the characters that it was handed."""

from collections.abc import Mapping
from typing import NamedTuple

from agent_bridge.system.database import Database

_ALL_THREADS = "*"


class Spent(NamedTuple):
    wakes: int = 0
    characters: int = 0


class SpendingTable:
    """Adds up wakes and characters for each thread."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add_wake(self, characters_by_thread: Mapping[str, int]) -> None:
        """Count one batch: a wake of each thread in it, and one in all."""
        if not characters_by_thread:
            return
        sql = (
            "INSERT INTO spent VALUES (?1, 1, ?2)"
            " ON CONFLICT (thread) DO UPDATE SET wakes = wakes + 1, characters = characters + ?2"
        )
        with self._db.transaction():
            for thread, characters in characters_by_thread.items():
                self._db.run(sql, thread, characters)
            self._db.run(sql, _ALL_THREADS, sum(characters_by_thread.values()))

    def of(self, thread: str | None) -> Spent:
        """Return what one thread has cost. None is every thread, and the empty one is unthreaded mail."""
        key = _ALL_THREADS if thread is None else thread
        row = self._db.row("SELECT wakes, characters FROM spent WHERE thread = ?", key)
        return Spent(*row) if row else Spent()
