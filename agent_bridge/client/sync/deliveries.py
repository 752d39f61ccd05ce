"""How far each of this peer's own messages has got, from what the relay reports."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.outbox import Stage
from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import Receipt, advances
from agent_bridge.states import MessageState
from agent_bridge.system import clock

# This is the one reason for failure that leaves it open whether the relay got the message.
UPLOAD_BREAKS = "upload_breaks"
_LEAST_ADVANCED_FIRST = (
    MessageState.FAILED,
    MessageState.LOCAL,
    MessageState.RELAYED,
    MessageState.DELIVERED,
    MessageState.READ,
)
_REASONS = {
    "gone": "it is no longer in the bridge",
    "queue_full": "its queue at the relay is at its limit (at most 50,000 messages or 1 GiB, a quarter per sender)",
    "new_observer": "an observer has joined since your user approved it, and would get a copy",
    "unreadable": "the envelope would not open",
    "ended": "this peer is no longer in the bridge",
    UPLOAD_BREAKS: "the connection breaks whenever a request is this large, though smaller ones get through",
    "proxy_limit": "a proxy in front of the relay refuses a request this large (in nginx, client_max_body_size)",
}


def explain(roster: Roster, failure: Receipt) -> str:
    """Return a sentence on why a message did not reach one recipient."""
    role = roster.members[failure.peer].role
    reason = _REASONS.get(failure.reason or "", "the relay refused it")
    if failure.reason == UPLOAD_BREAKS:
        return (
            f"{names.short(failure.id)} is not known to have reached {role}, and will not be tried again: {reason}."
            " The relay did not have it when last asked."
        )
    return f"{names.short(failure.id)} was not delivered to {role}: {reason}."


class Deliveries:
    """Moves outgoing messages through their states, and tells the agent of those that fail. Any thread may call it."""

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._journal = peer_dir.journal
        self._outbox = peer_dir.journal.outbox
        self._reported_by_caller: set[str] = set()

    @contextmanager
    def reported_by_caller(self, message_id: str) -> Iterator[None]:
        """Within the block, a failure of this message leaves no notice, since the caller is about to report it."""
        self._reported_by_caller.add(message_id)
        try:
            yield
        finally:
            self._reported_by_caller.discard(message_id)

    def mark_relayed(self, message_id: str, seq: int) -> None:
        self._outbox.set_seq(message_id, seq)
        if self._outbox.mark_relayed(message_id):
            self._sum_up(message_id)
        else:
            self._note_late_arrival(message_id)

    def apply(self, receipt: Receipt) -> None:
        """Record a recipient's new state, unless it is no step forward."""
        state = self._outbox.delivery_state(receipt.id, receipt.peer)
        if state is None or not advances(state, receipt.state):
            return
        self._outbox.set_delivery(receipt)
        self._sum_up(receipt.id)
        if receipt.state == MessageState.FAILED:
            self._note_failure(receipt)

    def fail(self, message_id: str, reason: str, peers: Sequence[str] | None = None) -> None:
        """Fail a message for some of its recipients, or for all."""
        with self._journal.transaction():
            for delivery in self._outbox.deliveries(message_id):
                if peers is None or delivery.peer in peers:
                    self.apply(delivery._replace(state=MessageState.FAILED, reason=reason))

    def give_up(self) -> None:
        """Fail what has not gone. Once this peer is out of the bridge, it never will."""
        for message_id in self._outbox.ids(Stage.DUE):
            self.fail(message_id, "ended")
        for message_id in self._outbox.ids(Stage.HELD):
            self.withdraw_held(message_id)

    def abandon_relayed(self) -> None:
        """Fail what a closed bridge's relay held when it stopped. Nobody is listening, so there is no notice."""
        for message_id in self._outbox.ids(Stage.RELAYED):
            with self.reported_by_caller(message_id):
                self.fail(message_id, "ended")

    def withdraw_held(self, message_id: str) -> None:
        """Fail a message that is waiting for the first peer to join."""
        self._sum_up(message_id)

    def _note_failure(self, failure: Receipt) -> None:
        state = self._journal.state
        if self._is_hidden(failure.id):
            if failure.reason == "queue_full" and state.hidden_refused_at is None:
                state.hidden_refused_at = clock.now_ms()
        elif failure.id not in self._reported_by_caller:
            event = f"failed {(failure.id, failure.peer)}"
            text = explain(self._peer_dir.roster(), failure)
            self._journal.messages.add_notice(event, "undelivered", text, wakes=True, about=failure.id)

    def _note_late_arrival(self, message_id: str) -> None:
        """Take back the failure of an upload that was given up on, if this message is one."""
        given_up = [delivery for delivery in self._outbox.deliveries(message_id) if delivery.reason == UPLOAD_BREAKS]
        if not given_up:
            return
        for delivery in given_up:
            self._outbox.set_delivery(delivery._replace(state=MessageState.RELAYED, reason=None))
        self._sum_up(message_id)
        if not self._is_hidden(message_id):
            text = f"{names.short(message_id)} reached the relay after all. Do not send it again."
            self._journal.messages.add_notice(f"late {message_id}", "arrived_late", text, wakes=False, about=message_id)

    def _is_hidden(self, message_id: str) -> bool:
        message = self._journal.messages.get(message_id)
        return message is not None and message.hidden

    def _sum_up(self, message_id: str) -> None:
        """Give a message its least advanced recipient's state, and drop its sealed copy once nobody needs it."""
        states = {MessageState(delivery.state) for delivery in self._outbox.deliveries(message_id)}
        least = min(states, key=_LEAST_ADVANCED_FIRST.index, default=MessageState.FAILED)
        self._outbox.set_overall_state(message_id, least)
        if states.isdisjoint({MessageState.LOCAL, MessageState.RELAYED}):
            self._outbox.discard(message_id)
