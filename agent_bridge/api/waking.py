"""How one peer's mail reaches its coding agent: who listens, and which conversation is woken."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, NoReturn

from agent_bridge.client.mailbox import (
    bursts,
    doorbell,
    listener_lock,
    own_presence,
    pause,
    presence_reports,
    turns,
    user_calls,
)
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.sync import courier
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import AgentState, Reason, Turn
from agent_bridge.system import clock, locks

if TYPE_CHECKING:
    from agent_bridge.client.mailbox.ring import Waker as Waker

# Mail is counted as any conversation starts, so that must neither hold one up nor spend a tunnel's quota.
_COUNT_AGAIN_MS = 600_000
_COUNT_SECONDS = 1.0


class Waking:
    """Reads the listener's and the ring's locks, and holds the `WakeState`. Any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self.state = mailbox.journal.wake_state

    def changing_state(self) -> AbstractContextManager[None]:
        """Make the changes to `state` inside the block happen together."""
        return self._mailbox.journal.transaction()

    def is_listening(self) -> bool:
        """Tell whether any process on this machine is this peer's listener or ring."""
        return self._peer_dir.is_listening()

    def is_conversation_open(self) -> bool:
        """Tell whether a conversation has been adopted, and is not known to have ended."""
        return own_presence.is_conversation_open(self._peer_dir)

    def note_turn(self, turn: Turn, at: int) -> None:
        """Record what the adopted conversation was doing at a time, unless something later is known."""
        turns.note(self._mailbox.outbox, turn, at)
        if turn is Turn.IDLE and self.state.turn is Turn.IDLE:
            bursts.finish(self._mailbox.outbox)
            self._mailbox.engine.flush_soon()

    def unread_count(self) -> int:
        """Return how much mail is unread. With no daemon it asks the relay, briefly and at most six times an hour."""
        now = clock.now_ms()
        if not self._peer_dir.has_daemon() and abs(now - self.state.counted_at) >= _COUNT_AGAIN_MS:
            with suppress(BridgeError):
                self.state.counted_at = now
                self._mailbox.engine.sync(timeout=_COUNT_SECONDS)
        return self._mailbox.journal.inbox.count()

    def needs_of_agent(self) -> dict[str, str]:
        """Return what keeps the agent from going on until its user acts: each need's key, and the words for it."""
        state = own_presence.of(self._peer_dir)
        needs = {
            key: text for key, text in user_calls.needs(self._peer_dir, state).items() if not key.startswith("apr_")
        }
        if state.reason is Reason.PROMPT:
            needs.setdefault(state.reason.value, "Your agent is at a prompt.")
        return needs

    def has_waiting_mail(self) -> bool:
        return bool(presence_reports.waiting(self._peer_dir))

    def pause(self, duration: timedelta | None) -> AgentState:
        """Keep peers' mail from waking the agent for a time, or with None until `unpause`."""
        self._peer_dir.require_membership()
        if self._peer_dir.is_service:
            fix = "Stop it with `agent-bridge agent stop` or `agent-bridge coordinator stop`."
            raise BridgeError("usage", "A service peer has no conversation to pause.", fix)
        return pause.begin(self._mailbox.journal, None if duration is None else duration // timedelta(milliseconds=1))

    def unpause(self) -> bool:
        """End a pause, and return whether there was one."""
        # Mail that came before the bridge ended is still to be heard.
        if not pause.current(self._mailbox.journal):
            self._peer_dir.require_membership()
        return pause.end(self._mailbox.journal)

    def report_presence(self) -> list[str]:
        """Tell the other peers now of a change in this one's presence. Returns a warning if that has to wait."""
        engine = self._mailbox.engine
        # With no daemon, the roster may lack a peer that has joined since the last command.
        is_reachable = self._peer_dir.has_daemon() or engine.try_sync()
        if self._peer_dir.ended:
            return []
        news = presence_reports.untold(self._peer_dir, own_presence.of(self._peer_dir))
        presence_reports.queue(self._mailbox.outbox, news)
        if is_reachable and engine.try_sync():
            return []
        return [f"The other peers are told once the relay can be reached. {self._mailbox.engine.last_failure}"]

    def is_takeover_asked(self) -> bool:
        return listener_lock.is_takeover_asked(self._peer_dir)

    def has_ring(self) -> bool:
        return self._peer_dir.has_ring()

    def listening_agent(self) -> int | None:
        """Return the id of the process on whose behalf a listener is running, if one is."""
        is_running = locks.is_held(self._peer_dir.listener_lock)
        return listener_lock.last_holder(self._peer_dir).agent_pid if is_running else None

    def doorbell(self, check: Callable[[], None], *, lock_timeout: float) -> doorbell.Doorbell:
        """Become the one that rings the adopted conversation. `check` is called meanwhile, and raises to give up."""
        return doorbell.Doorbell(self._mailbox.engine, check, lock_timeout=lock_timeout)

    def is_rung(self) -> bool:
        """Tell whether the doorbell has rung for mail that the agent is yet to take, and may take now."""
        return own_presence.is_ring_outstanding(self._mailbox.journal) and not pause.current(self._mailbox.journal)

    def count_doorbells(self) -> int:
        return doorbell.count(self._peer_dir)

    def fixed_line(self) -> str:
        """Return the only words with which an agent is rung."""
        return doorbell.fixed_line(self._peer_dir)

    def recall_unanswered(self, since: int) -> None:
        """Make the mail that was read since a time unread again, because the client has dropped that turn."""
        inbox = self._mailbox.journal.inbox
        inbox.mark_unread(message.id for message in inbox.read_and_unanswered(since=since))

    def ring_line(self) -> str:
        """Return the line that starts a ring for the agent that is running this command."""
        return courier.ring_line(self._peer_dir.context, self._peer_dir)

    def run_ring(self, waker: "Waker", say: Callable[[str], None]) -> NoReturn:
        """Move this peer's mail and wake its agent, until interrupted or until the peer is out of the bridge."""
        from agent_bridge.client.mailbox.ring import Ring

        Ring(self._mailbox, waker, say).run()
