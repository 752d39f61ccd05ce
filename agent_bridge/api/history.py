"""Reading a peer's mail in order, for a front end that shows all of it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agent_bridge.client.storage import history, search
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.storage.search import terms as search_terms
from agent_bridge.client.storage.tables.history import Outline, Selection
from agent_bridge.client.storage.tables.spending import Spent
from agent_bridge.client.sync import deliveries
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.records import Message
from agent_bridge.report import bodies, scope
from agent_bridge.report.bugs import Bug, BugStatus
from agent_bridge.report.cycle import Cycle, runner_of
from agent_bridge.report.gist import gist
from agent_bridge.report.proposals import Proposal
from agent_bridge.report.scenarios import Run, Scenario
from agent_bridge.states import Direction, MessageState

__all__ = [
    "Bug",
    "BugStatus",
    "Cycle",
    "Delivery",
    "Entry",
    "History",
    "Outline",
    "Page",
    "Proposal",
    "Run",
    "Scenario",
    "Selection",
    "Spent",
    "bodies",
    "gist",
    "runner_of",
    "search_terms",
    "searched_text",
]

# A read holds up the journal's writers, so a long one is made in steps of this many rows.
_OUTLINES_AT_A_TIME = 2000
_DECIDING_TYPES = {*scope.TESTING_TYPES, *scope.BUILD_TYPES, "proposal", "accepted", "declined"}
_NOT_HELD = "This peer does not hold that message."


def searched_text(message: Message) -> str:
    """Return a body as a search reads it."""
    return search.as_read(message.text) if message.is_json else message.text


class Delivery(NamedTuple):
    """How far one of this peer's messages has got towards one recipient."""

    peer_id: str
    state: MessageState
    failure: str | None
    """A sentence on why it failed."""


class Entry(NamedTuple):
    """A message, with what only this peer knows of it."""

    message: Message
    position: int
    """Its place in the order in which this peer stored its messages, which may differ from the order shown."""
    is_derived: bool
    """It is this peer's own wording of a hidden message, such as a task's move."""
    deliveries: tuple[Delivery, ...]
    """Empty unless this peer sent it."""


class Page(NamedTuple):
    """Consecutive messages, the oldest first."""

    entries: list[Entry]
    has_more: bool
    """There are more in the direction in which it was read."""


class History:
    """Reads one peer's visible mail. It marks nothing read, and does not ask the relay. Any thread may call it.

    In this class, the empty thread is unthreaded mail.
    """

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._journal = peer_dir.journal
        self._queries = peer_dir.journal.history

    def revision(self) -> tuple[int, int]:
        """Return a value that changes whenever any process writes to the journal."""
        return self._journal.revision()

    def last_position(self) -> int:
        """Return the position of the message that was stored last, or zero."""
        return self._queries.last_position()

    def pruned_at(self) -> int:
        """Return when messages were last deleted, or zero."""
        return self._journal.state.pruned_at

    # Single messages.

    def get(self, message_id: str) -> Message:
        """Return the visible message with this whole id, or raise."""
        stored = self._journal.messages.get(message_id)
        if stored is None or stored.hidden:
            raise BridgeError("unknown_message", _NOT_HELD)
        return history.to_message(self._peer_dir, self._peer_dir.roster(), stored)

    def cited(self, message_id: str) -> Entry | None:
        """Return the message that an approval cites, even if a kick has withheld it since."""
        stored = self._journal.messages.get(message_id)
        return self._to_entry(self._peer_dir.roster(), stored) if stored else None

    def load(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Yield the messages with these whole ids."""
        return history.load(self._peer_dir, list(message_ids))

    def entries(self, message_ids: Iterable[str]) -> Iterator[Entry]:
        """Like `load`, with what only this peer knows of each."""
        return filter(None, map(self.cited, message_ids))

    # Pages.

    def latest(self, selection: Selection, most: int, *, before: str | None = None) -> Page:
        """Return the latest messages, or those just before the one with the id `before`."""
        newest_first = self._queries.latest(selection, most + 1, before=self._anchor(before) if before else None)
        return self._to_page(newest_first[:most][::-1], has_more=len(newest_first) > most)

    def starting_at(self, selection: Selection, first: str, most: int) -> Page:
        """Return the messages from the one with the id `first` on."""
        found = self._queries.starting_at(selection, self._anchor(first), most + 1)
        return self._to_page(found[:most], has_more=len(found) > most)

    def has_late_arrival(self, selection: Selection, *, stored_after: int, before: str) -> bool:
        """Tell whether a message that was stored after a position is shown before the one with the id `before`."""
        return self._queries.has_late_arrival(selection, stored_after=stored_after, before=self._anchor(before))

    # Whole threads.

    def outlines_after(self, position: int) -> Iterator[Outline]:
        """Yield an outline of each message that was stored after a position, hidden ones included."""
        while outlines := self._queries.outlines_after(position, _OUTLINES_AT_A_TIME):
            yield from outlines
            position = outlines[-1].position

    def unretracted_positions(self, thread: str | None) -> list[int]:
        """Return the positions of the messages that decide how a thread stands, or with None the latest cycle."""
        headings = scope.of_thread(self._journal, thread)
        return [one.position for one in headings if one.type in _DECIDING_TYPES and not one.is_retracted]

    def withheld_results(self, thread: str | None) -> list[str]:
        """Return what a reader of the cycle has to know of the mail that kicks have withheld."""
        return list(scope.withheld(self._journal, thread))

    def at_positions(self, positions: Sequence[int]) -> Iterator[Message]:
        """Yield the messages at these positions, in the order given."""
        return history.at_positions(self._peer_dir, positions)

    def unread_by_thread(self) -> dict[str, int]:
        return self._journal.inbox.count_by_thread()

    def spent(self, thread: str | None) -> Spent:
        """Return what a thread has cost this peer's agent. None is every thread."""
        return self._journal.spending.of(thread)

    def _anchor(self, message_id: str) -> StoredMessage:
        stored = self._journal.messages.get(message_id)
        if stored is None:
            raise BridgeError("unknown_message", _NOT_HELD, "It may be between others.")
        return stored

    def _to_page(self, found: list[StoredMessage], *, has_more: bool) -> Page:
        roster = self._peer_dir.roster()
        return Page([self._to_entry(roster, stored) for stored in found], has_more)

    def _to_entry(self, roster: Roster, stored: StoredMessage) -> Entry:
        message = history.to_message(self._peer_dir, roster, stored)
        sent_to = tuple(self._deliveries(stored.id)) if stored.direction is Direction.OUT else ()
        return Entry(message, stored.position, stored.derived, sent_to)

    def _deliveries(self, message_id: str) -> Iterator[Delivery]:
        for receipt in self._journal.outbox.deliveries(message_id):
            state = MessageState(receipt.state)
            failure = deliveries.explain(self._peer_dir.roster(), receipt) if state is MessageState.FAILED else None
            yield Delivery(receipt.peer, state, failure)
