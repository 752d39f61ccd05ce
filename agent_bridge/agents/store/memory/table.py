"""An agent's memories, and the rules on who reads and forgets which.

A *reader* sees its own memories and the owner's. A reader of None is the owner's own command, which sees them all.
"""

from contextlib import suppress

from agent_bridge.agents.authorship import OWNER, UNKNOWN, Writer
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import Memory, MemorySearch
from agent_bridge.agents.store.schema import LARGEST_INTEGER
from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.semantic import client
from agent_bridge.system import cancellation, clock
from agent_bridge.system.database import Database

from . import vectors
from .location import MemoryLocation
from .provider import Provider, Stored, Writers
from .ranking import BY_MEANING, BY_WORDS, Match
from .search import Outcome, search

_MEMORY_CHARACTERS = 8000
_DOWNLOAD_SECONDS = 600
_INDEX_STEP_SECONDS = 2


class MemoryTable:
    """One agent's memory, whichever provider holds it. Any thread may call it, but not inside a transaction."""

    def __init__(self, db: Database, profile: Profile) -> None:
        self._agent = profile.name
        self._context = profile.context
        self.location = MemoryLocation(db, profile)

    def add(self, text: str, writer: Writer | None, replaces: int | None = None) -> Memory:
        """Store a fact. If this writer has stored the same one before, that is returned.

        The memory that it `replaces` is forgotten, and must be one that the writer may forget. A writer of None is
        the owner's own command, which may forget any.
        """
        text = text.strip()
        body.check(text)
        if not 0 < len(text) <= _MEMORY_CHARACTERS:
            cause = f"A memory is 1 to {_MEMORY_CHARACTERS:,} characters."
            raise BridgeError("bad_memory", cause, "Store one fact in each.")
        author = writer or OWNER
        with self.location.changing() as provider:
            if replaces is not None:
                self._delete(provider, replaces, writer)
            stored = provider.with_text(author.id, text)
            if stored is None:
                stored = Stored(provider.last_id() + 1, text, clock.now_ms(), author.id, author.role, replaces)
                provider.insert([stored])
        # If the model is not ready, a later search makes the vector.
        with suppress(BridgeError), client.model(self._context, waits=False) as model:
            self.location.read(lambda provider: vectors.fill(provider, model, 0))
        return self._to_memory(stored)

    def search(self, text: str, most: int, reader: Writer | None) -> list[Memory]:
        """Return the best matches by meaning and by words."""
        return list(self.search_with_note(text, most, reader).memories)

    def search_with_note(self, text: str, most: int, reader: Writer | None) -> MemorySearch:
        """Return the best matches, and how they were looked for."""
        outcome = self.location.read(lambda provider: self._search(provider, text, most, reader))
        return MemorySearch(
            memories=tuple(map(self._from_match, outcome.matches[: _limit(most)])),
            searched_by=(BY_MEANING, BY_WORDS) if outcome.used_model else (BY_WORDS,),
            note=outcome.note,
        )

    def related_to(self, request: str, most: int, reader: Writer) -> list[Memory]:
        """Return the best of the matches that are close enough to go into a prompt unasked."""

        def matches(provider: Provider) -> list[Match]:
            # An agent that has nothing to recall starts no embedding process, and downloads no model.
            if not provider.newest(_readable_by(reader), 1):
                return []
            return self._search(provider, request, most, reader).matches

        related = [match for match in self.location.read(matches) if match.is_related]
        return [self._from_match(match) for match in related[:most]]

    def newest(self, most: int, reader: Writer | None) -> list[Memory]:
        found = self.location.read(lambda provider: provider.newest(_readable_by(reader), _limit(most)))
        return [self._to_memory(stored) for stored in found]

    def delete(self, memory_id: int, writer: Writer | None) -> None:
        """Delete one of this writer's memories, or with None, anyone's."""
        with self.location.changing() as provider:
            self._delete(provider, memory_id, writer)

    def index(self) -> int:
        """Wait for the model, also through a download, and embed every memory that lacks a vector. Return how many."""
        client.prepare(self._context, _DOWNLOAD_SECONDS)
        embedded = 0
        with client.model(self._context) as model:
            while True:
                progress = self.location.read(lambda provider: vectors.fill(provider, model, _INDEX_STEP_SECONDS))
                embedded += progress.embedded
                if progress.is_complete:
                    break
                cancellation.check()
        self.location.read(lambda provider: provider.optimize())
        return embedded

    def _search(self, provider: Provider, text: str, most: int, reader: Writer | None) -> Outcome:
        return search(self._context, provider, text, _readable_by(reader), _limit(most))

    def _delete(self, provider: Provider, memory_id: int, writer: Writer | None) -> None:
        found = provider.with_ids([memory_id]) if 0 < memory_id < LARGEST_INTEGER else []
        if not found or (writer and found[0].writer != writer.id):
            whose = " that this caller stored" if writer else ""
            fix = f"See: agent-bridge memory list --agent {self._agent}"
            raise BridgeError("unknown_memory", f"{self._agent} has no memory with that id{whose}.", fix)
        provider.delete(found[0])

    def _from_match(self, match: Match) -> Memory:
        return self._to_memory(match.memory, match.matched_by)

    def _to_memory(self, stored: Stored, matched_by: tuple[str, ...] = ()) -> Memory:
        return Memory(
            id=stored.id,
            agent=self._agent,
            text=stored.text,
            stored_at=clock.to_datetime(stored.stored_at),
            writer=stored.writer.partition(" ")[0],
            writer_role=stored.writer_role,
            replaces=stored.replaces,
            matched_by=matched_by,
        )


def _readable_by(reader: Writer | None) -> Writers:
    """Return whose memories a reader sees. Those of unknown writers go only to the owner."""
    if reader is None:
        return None
    return OWNER.id, UNKNOWN.id if reader == OWNER else reader.id


def _limit(most: int) -> int:
    """Return a limit that both databases take. To SQLite, which came first, a negative one means none."""
    return most if 0 <= most < LARGEST_INTEGER else LARGEST_INTEGER
