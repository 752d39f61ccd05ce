"""Finding what an id means. Each peer numbers its own from 1, perhaps anew in each thread, so one may mean several."""

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from agent_bridge.records import Author, Message


class Citable(Protocol):
    owner: Author | None
    """None for something that is cited, and was never introduced."""
    thread: str | None
    message: str


T = TypeVar("T", bound=Citable)


class Index(Generic[T]):
    """Owns the things of one kind, in the order in which they came up."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self._by_id: dict[str, list[T]] = {}

    def add(self, name: str, item: T) -> T:
        self.items.append(item)
        if name:
            self._by_id.setdefault(name.casefold(), []).append(item)
        return item

    def named(self, name: str) -> list[T]:
        return self._by_id.get(name.casefold(), [])

    def meant(self, cited: str, message: Message, closeness: Callable[[str | None], int]) -> list[T]:
        """Return the likeliest things that a message means by an id, or by `role/id`. Several means that it is unclear.

        `closeness` says how likely the things of one peer are to be meant, given its id.
        """
        role, _, name = cited.rpartition("/")
        of_role = [one for one in self.named(name) if one.owner and one.owner.role == role.casefold()]
        candidates = of_role or [one for one in self.named(cited) if one.owner]
        if len(candidates) < 2:
            return candidates

        def likelihood(item: T) -> tuple[bool, int, bool]:
            owner = item.owner.peer_id if item.owner else None
            return item.message == message.reply_to, closeness(owner), item.thread == message.thread

        best = max(map(likelihood, candidates), default=None)
        return [one for one in candidates if likelihood(one) == best]

    def stand_in(self, cited: str) -> T | None:
        """Return what is listed for an id that nobody has introduced."""
        return next((one for one in self.named(cited) if one.owner is None), None)
