"""The one process for each peer that hands mail to its agent."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from agent_bridge.client.guards import loops, stale
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.presentation import plain
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Message
from agent_bridge.states import MessageState

from . import own_presence
from .listener_lock import ListenerLock
from .watcher import MailWatcher

DEFAULT_TIMEOUT = 21_600.0
_BATCH_CHARACTERS = 16_000_000
_CHARACTERS_BESIDE_BODY = 1000


class Listener:
    """A peer's listener, from `Bridge.listen`. While it is open, senders are told that mail will be heard.

    Taking mail and confirming it are two calls, and what was taken and never confirmed is handed over again. So
    confirm a message once it is dealt with, and a crash in between loses nothing. Use it from one thread at a time.
    """

    def __init__(
        self,
        engine: SyncEngine,
        *,
        takeover: bool = False,
        expendable: bool = False,
        check: Callable[[MailWatcher], None] | None = None,
        before_blocking: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` is called at every tick, and raises to give up. `before_blocking` is when no mail waits."""
        self._engine = engine
        self._peer_dir = engine.peer_dir
        self._check = check
        self._is_closed = False
        self._lock = ListenerLock(engine.peer_dir)
        try:
            self._lock.acquire(takeover=takeover, expendable=expendable)
            self._watcher = MailWatcher(engine, Demand.LISTENER, self._on_tick)
        except BaseException:
            self._lock.release()
            raise
        self._watcher.before_blocking = before_blocking

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop listening. The peer stays in its bridge."""
        self._is_closed = True
        self._watcher.stop()
        self._lock.release()
        self._watcher.report()
        self._engine.flush_soon()

    def take(self, timeout: float = DEFAULT_TIMEOUT, settle: float = 0) -> list[Message]:
        """Block until there is mail that wakes, and return the unread mail, quiet mail included.

        `settle` is how many seconds to wait after the first message for more. Raises `TimedOut`, `Unreachable` after a
        long outage, and `Ended` once this peer is out of the bridge and has had all its mail.
        """
        batch, _ = self.take_within(timeout, settle, _size_in_memory, _BATCH_CHARACTERS)
        # The caller may be busy with this mail for long, and its senders should see that it was delivered.
        self._watcher.pass_on_news()
        return batch

    def confirm(self, messages: Iterable[Message]) -> None:
        """Record that these messages have been handed over. Their senders then see them as read."""
        self.confirm_as(messages, lambda message: len(message.text))

    def take_within(
        self, timeout: float, settle: float, cost: Callable[[Message], int], budget: int
    ) -> tuple[list[Message], int]:
        """Like `take`, but stop before the batch's cost passes a budget. Returns the batch, and how many remain."""
        while True:
            self._watcher.await_mail(timeout, settle)
            ids = self._watcher.unread_ids()
            # A kick can withhold the mail between those two looks.
            if ids:
                batch = plain.within(history.load(self._peer_dir, ids), cost, budget)
                return batch, len(ids) - len(batch)

    def confirm_as(self, messages: Iterable[Message], cost: Callable[[Message], int]) -> None:
        """Like `confirm`, for a caller that knows how many characters each message took."""
        record_read(self._peer_dir, list(messages), cost)
        self._engine.flush_soon()

    def _on_tick(self) -> None:
        if self._is_closed:
            # Another listener may have the lock by now, and would be handed the same mail.
            raise BridgeError("usage", "This listener has been closed.", "Call listen() for a new one.")
        self._lock.raise_if_replaced()
        if self._check:
            self._check(self._watcher)


def record_read(peer_dir: PeerDir, batch: Sequence[Message], cost: Callable[[Message], int]) -> None:
    """Record one wake of the agent, in which it was shown these messages."""
    journal = peer_dir.journal
    with journal.transaction():
        stored = journal.messages.with_ids([message.id for message in batch])
        unread = {message.id for message in stored if message.state is MessageState.DELIVERED}
        spent = Counter[str]()
        for message in batch:
            if message.id in unread:
                spent[message.thread or ""] += cost(message)
        journal.spending.add_wake(spent)
        journal.inbox.mark_read(unread)
        stale.note_read(journal, stored)
        loops.note_wake(journal, stored)
        own_presence.note_heard(peer_dir, {message.sender for message in stored if message.sender})


def _size_in_memory(message: Message) -> int:
    return len(message.text) + _CHARACTERS_BESIDE_BODY
