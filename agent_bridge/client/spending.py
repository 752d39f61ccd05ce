"""What mail has cost this peer's agent: its turns, and the characters that it was handed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .journal import Journal
from .records import Message

_ALL = "*"


class Spent(NamedTuple):
    wakes: int = 0
    characters: int = 0


def note_wake(journal: Journal, batch: Sequence[Message], cost: Callable[[Message], int]) -> None:
    """One batch is one wake of each thread in it, and one in all."""
    characters = Counter[str]()
    for message in batch:
        characters.update(dict.fromkeys((message.thread or "", _ALL), cost(message)))
    for thread, count in characters.items():
        journal.db.run(
            "INSERT INTO spent VALUES (?1, 1, ?2)"
            " ON CONFLICT (thread) DO UPDATE SET wakes = wakes + 1, characters = characters + ?2",
            thread,
            count,
        )


def spent(journal: Journal, thread: str | None) -> Spent:
    """None is every thread, and the empty one is unthreaded mail."""
    row = journal.db.row("SELECT wakes, characters FROM spent WHERE thread = ?", _ALL if thread is None else thread)
    return Spent(*row) if row else Spent()
