"""What a database has to do to hold one agent's memories.

Ids only grow and are never used again, and a memory's text never changes. Vectors are added in the order of the ids,
so a model's highest id says which memories still lack one.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import NamedTuple, Protocol

from agent_bridge.semantic.client import Model

from .words import Term

# The writers whose memories may be returned. None is all of them.
Writers = Sequence[str] | None


class ProviderName(StrEnum):
    SQLITE = "sqlite"
    POSTGRES = "postgres"


class Stored(NamedTuple):
    """A memory as a provider holds it."""

    id: int
    text: str
    stored_at: int
    writer: str
    writer_role: str
    replaces: int | None


COLUMNS = ", ".join(Stored._fields)


class Provider(Protocol):
    """One agent's memories, for one thread. Whoever changes memories holds the agent's memory lock."""

    def transaction(self) -> AbstractContextManager[object]: ...

    def last_id(self) -> int:
        """Return the highest id that a memory has ever had."""

    def reserve_ids(self, last_id: int) -> None:
        """Count every id up to this one as used."""

    def insert(self, memories: Sequence[Stored]) -> None: ...

    def delete(self, memory: Stored) -> None:
        """Delete a memory with its words and vectors."""

    def erase(self) -> None:
        """Delete everything of this agent's."""

    def with_ids(self, ids: Sequence[int]) -> list[Stored]: ...

    def with_text(self, writer: str, text: str) -> Stored | None: ...

    def newest(self, writers: Writers, most: int) -> list[Stored]: ...

    def after(self, memory_id: int, most: int) -> list[Stored]:
        """Return the memories that follow an id, in order."""

    # Words.

    def frequencies(self, terms: Sequence[Term]) -> dict[Term, int]:
        """Return how many memories hold each term."""

    def best_with_any(self, weights: Mapping[Term, float], writers: Writers, most: int) -> list[int]:
        """Return the ids of the memories that hold the rarest of the terms. It reads all that hold any."""

    def newest_with(self, terms: Sequence[Term], writers: Writers, most: int, *, needs_all: bool) -> list[int]:
        """Return the ids of the newest memories that hold any of the terms, or all."""

    # Vectors.

    def models(self) -> list[str]:
        """Return the ids of the models that have made vectors."""

    def last_embedded(self, model_id: str) -> int:
        """Return the highest id that has a vector of this model, or zero."""

    def add_vectors(self, model_id: str, vectors: Mapping[int, bytes]) -> None:
        """Store vectors, passing over memories that have one already or have been deleted."""

    def vectors(self, model_id: str, ids: Sequence[int]) -> dict[int, bytes]: ...

    def nearest(self, model: Model, vector: bytes, writers: Writers, most: int) -> list[int]:
        """Return the ids of the memories whose vectors are nearest."""

    def optimize(self) -> None:
        """Prepare a large memory for fast searches, which may take minutes. It changes no memory."""
