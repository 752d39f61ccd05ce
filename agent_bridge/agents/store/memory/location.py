"""Which provider holds an agent's memories, and moving them to the other.

One row of `agent.db` says where they are, and a move changes it only once the copy is whole. So wherever a move is
interrupted, every memory is still where that row says. `agent.toml` says only where the user wants them.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from agent_bridge.agents.profile import Profile
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras, locks
from agent_bridge.system.database import Database

from . import postgres_url
from .provider import Provider, ProviderName
from .sqlite import SqliteProvider

if TYPE_CHECKING:
    from .postgres import PostgresProvider

_LOCK_SECONDS = 60
_MEMORIES_PER_COPY = 1000
_Result = TypeVar("_Result")


class _Place(NamedTuple):
    provider: ProviderName
    identity: str
    """This changes with each move."""
    space: str | None
    """The space in PostgreSQL. If the provider is SQLite, an interrupted move has left it behind."""


class MemoryLocation:
    """Owns the table `memory_location`, and the lock that lets one process at a time change memories.

    Any thread may call it.
    """

    def __init__(self, db: Database, profile: Profile) -> None:
        self._db = db
        self._profile = profile

    def read(self, action: Callable[[Provider], _Result]) -> _Result:
        """Call `action` with the provider, and again if a move has taken the memories from under it."""
        if self._is_first_use_of_postgres():
            with self._locked():
                self._settle()
        while True:
            place = self._place()
            try:
                with self._opened(place) as provider:
                    result = action(provider)
            except BridgeError:
                if self._place().identity == place.identity:
                    raise
            else:
                if self._place().identity == place.identity:
                    return result

    @contextmanager
    def changing(self) -> Iterator[Provider]:
        """Give the provider in a transaction, while nobody else changes or moves the memories."""
        with self._locked():
            self._settle()
            with self._opened(self._place()) as provider, provider.transaction():
                yield provider

    def caution(self) -> str | None:
        """Return a warning if the memories are not where `agent.toml` wants them."""
        actual = self._place().provider
        wanted = self._wanted()
        if wanted in (None, actual) or self._is_first_use_of_postgres():
            return None
        name = self._profile.name
        command = f"agent-bridge memory move --agent {name} --to {wanted}"
        return f"The settings of {name} say {wanted}, but its memory is still in {actual}. Run: {command}"

    def has_own_url(self) -> bool:
        return bool(postgres_url.of_agent(self._profile, self._profile.settings().memory.url_env))

    def move(self, target: ProviderName, *, discard: bool) -> int:
        """Move the memories, set the provider in `agent.toml`, and return how many were moved.

        With `discard`, PostgreSQL is not called, and what it holds is given up.
        """
        # Settings that cannot be read cannot be written either, which is better found out before the copy.
        self._profile.settings()
        with self._locked():
            moved = self._move(target, discard=discard)
        self.read(lambda provider: provider.optimize())
        return moved

    def erase_from_postgres(self) -> None:
        """Delete whatever PostgreSQL holds of an agent that is about to be deleted."""
        with self._locked():
            if space := self._place().space:
                self._erase_space(space)
                self._give_up_postgres()

    def _move(self, target: ProviderName, *, discard: bool) -> int:
        if discard:
            self._give_up_postgres()
        self._erase_leftovers()
        place = self._place()
        moved = 0
        if place.provider is not target:
            place, moved = self._copy_to(target, place)
        if self._wanted() is not target:
            self._profile.write({"memory": {"provider": target.value}}, None, ())
        self._record(place)
        self._erase_leftovers()
        return moved

    def _copy_to(self, target: ProviderName, place: _Place) -> tuple[_Place, int]:
        """Copy the memories, and return the place that they would then have, and their number."""
        arrived = _Place(target, _new_id(), place.space or _new_id())
        assert arrived.space
        with self._postgres(arrived.space) as postgres:
            sqlite = SqliteProvider(self._db, place.identity)
            if target is ProviderName.SQLITE:
                self._require_space(postgres)
                return arrived, _copy(postgres, sqlite)
            with postgres.transaction():
                postgres.create(self._profile.name)
                # The space is on record before it exists, so that none is ever left that nobody knows of.
                self._record(place._replace(space=arrived.space))
            return arrived, _copy(sqlite, postgres)

    def _erase_leftovers(self) -> None:
        """Delete the copy that is not in use: the old one after a move, or half a new one after an interruption."""
        place = self._place()
        if place.provider is ProviderName.POSTGRES:
            SqliteProvider(self._db, place.identity).erase()
        elif place.space:
            self._erase_space(place.space)
            self._record(place._replace(space=None))

    def _give_up_postgres(self) -> None:
        if self._place().provider is ProviderName.POSTGRES:
            self._erase_leftovers()
        self._record(_Place(ProviderName.SQLITE, _new_id(), None))

    def _erase_space(self, space: str) -> None:
        with self._postgres(space) as postgres:
            if postgres.exists():
                postgres.erase()

    def _settle(self) -> None:
        if self._is_first_use_of_postgres():
            self._move(ProviderName.POSTGRES, discard=False)

    def _is_first_use_of_postgres(self) -> bool:
        """Tell whether the user wants PostgreSQL for an agent that has nothing to move there."""
        place = self._place()
        if place.provider is ProviderName.POSTGRES or SqliteProvider(self._db, place.identity).after(0, 1):
            return False
        return self._wanted() is ProviderName.POSTGRES

    def _wanted(self) -> ProviderName | None:
        # A mistake in `agent.toml` is reported elsewhere, and must not hide the memories.
        with suppress(BridgeError):
            return ProviderName(self._profile.settings().memory.provider)
        return None

    @contextmanager
    def _opened(self, place: _Place) -> Iterator[Provider]:
        if place.provider is ProviderName.SQLITE:
            yield SqliteProvider(self._db, place.identity)
            return
        assert place.space
        with self._postgres(place.space) as postgres:
            self._require_space(postgres)
            yield postgres

    @contextmanager
    def _postgres(self, space: str) -> Iterator["PostgresProvider"]:
        extras.require("postgres")
        # The driver is an extra, and takes memory that an agent on SQLite has no use for.
        from . import postgres, postgres_connection

        variable = self._profile.settings().memory.url_env
        url = postgres_url.find(self._profile, variable)
        with postgres_connection.connect(url, self._profile.name, variable) as connection:
            yield postgres.PostgresProvider(connection, space)

    def _require_space(self, postgres: "PostgresProvider") -> None:
        if not postgres.exists():
            name = self._profile.name
            fix = f"Check the URL. To start afresh: agent-bridge memory move --agent {name} --to sqlite --discard"
            raise BridgeError("memory_unavailable", f"This PostgreSQL does not hold the memory of {name}.", fix)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = locks.Lock(self._profile.path / "memory.lock")
        if not lock.acquire(timeout=_LOCK_SECONDS):
            cause = f"Another process is moving or changing the memory of {self._profile.name}."
            raise BridgeError("memory_busy", cause, "Try again when it has finished.")
        try:
            yield
        finally:
            lock.release()

    def _place(self) -> _Place:
        provider, identity, space = self._db.rows("SELECT provider, identity, space FROM memory_location")[0]
        return _Place(ProviderName(provider), identity, space)

    def _record(self, place: _Place) -> None:
        self._db.run("UPDATE memory_location SET provider = ?, identity = ?, space = ?", *place)


def _copy(source: Provider, target: Provider) -> int:
    """Copy every memory with its vectors, and return their number."""
    # A search may add vectors meanwhile. Copying those too could leave earlier memories without theirs for good.
    last_embedded = {model_id: source.last_embedded(model_id) for model_id in source.models()}
    copied = 0
    last_id = 0
    while batch := source.after(last_id, _MEMORIES_PER_COPY):
        target.insert(batch)
        for model_id, highest in last_embedded.items():
            target.add_vectors(model_id, source.vectors(model_id, [one.id for one in batch if one.id <= highest]))
        copied += len(batch)
        last_id = batch[-1].id
    target.reserve_ids(source.last_id())
    return copied


def _new_id() -> str:
    return secrets.token_hex(16)
