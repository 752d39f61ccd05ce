"""This peer's own presence, from the evidence on its machine: locks, processes and what its client's hooks saw."""

from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.peer_state import WakeState
from agent_bridge.states import Activity, AgentState, MessageState, Reason, Turn
from agent_bridge.system import clock, locks, sandbox

from . import cycles, listener_lock, pause

# An agent may forget to record an answer that it got in the chat, so an old approval shows nothing.
_APPROVAL_MS = 3_600_000
_STATE_OF_TURN = {
    Turn.RUNNING: AgentState(Activity.WORKING),
    Turn.PROMPTING: AgentState(Activity.WAITING_FOR_USER, Reason.PROMPT),
    Turn.FAILED: AgentState(Activity.FAILING, Reason.API_ERROR),
    Turn.LIMITED: AgentState(Activity.FAILING, Reason.USAGE_LIMIT),
}


def of(peer_dir: PeerDir, *, with_turn: bool = True) -> AgentState:
    """Decide this peer's presence. Without `with_turn`, leave out whatever a turn is doing, which may be private."""
    journal = peer_dir.journal
    if paused := pause.current(journal):
        return paused
    turn = live_turn(peer_dir)
    can_hear = is_heard(peer_dir)
    if not (can_hear or turn or _has_live_listening_agent(peer_dir)):
        if with_turn and was_cut_short(peer_dir):
            return AgentState(Activity.NO_AGENT, Reason.CUT_SHORT)
        has_closed = journal.wake_state.session and not _is_unobserved(journal.wake_state)
        return AgentState(Activity.NO_AGENT, Reason.CLOSED if has_closed else None)
    if with_turn and turn in _STATE_OF_TURN and turn is not Turn.RUNNING:
        return _STATE_OF_TURN[turn]
    if any(clock.now_ms() - approval.created_at < _APPROVAL_MS for approval in journal.approvals.pending()):
        return AgentState(Activity.WAITING_FOR_USER, Reason.APPROVAL)
    if turn and not can_hear and cycles.is_resting(journal):
        return AgentState(Activity.NO_AGENT, Reason.CYCLE_ENDED)
    if with_turn and turn in _STATE_OF_TURN:
        return _STATE_OF_TURN[turn]
    if can_hear:
        return AgentState(Activity.LISTENING)
    if turn is None or turn in (Turn.RUNNING, Turn.PROMPTING):
        return AgentState(Activity.UNKNOWN)
    return AgentState(Activity.WAITING_FOR_USER, Reason.NO_LISTENER)


def is_heard(peer_dir: PeerDir) -> bool:
    """Tell whether a listener is running, or a ring that the agent is not known to ignore."""
    state = peer_dir.journal.wake_state
    has_turns_without_it = state.rings > 1 and state.turn is Turn.IDLE and state.turn_at > state.rung_at
    if (has_turns_without_it or state.ring_ignored_at > state.turn_at) and is_ring_outstanding(peer_dir.journal):
        return locks.is_held(peer_dir.listener_lock)
    return peer_dir.is_listening()


def is_ring_outstanding(journal: Journal) -> bool:
    """Tell whether the agent has been rung, and has not yet taken that mail."""
    rung_for = journal.wake_state.rung_for
    return rung_for is not None and journal.messages.state_of(rung_for) is MessageState.DELIVERED


def live_turn(peer_dir: PeerDir) -> Turn | None:
    """Return what the adopted conversation is doing, if it is open and its hooks say."""
    state = peer_dir.journal.wake_state
    turn = state.turn
    return turn if turn and _is_open(peer_dir, state) else None


def was_cut_short(peer_dir: PeerDir) -> bool:
    """Tell whether the adopted conversation has ended during a turn that had to do with mail."""
    state = peer_dir.journal.wake_state
    was_in_turn = bool(state.heard_from) and state.turn not in (None, Turn.IDLE, Turn.INTERRUPTED)
    return was_in_turn and not _is_open(peer_dir, state)


def is_conversation_open(peer_dir: PeerDir) -> bool:
    """Tell whether a conversation has been adopted, and is not known to have ended."""
    return _is_open(peer_dir, peer_dir.journal.wake_state)


def note_heard(peer_dir: PeerDir, senders: set[str]) -> None:
    """Record that the adopted conversation's turn now has to do with these peers' mail."""
    state = peer_dir.journal.wake_state
    # Once it has ended, whatever takes mail is not that conversation.
    if _is_open(peer_dir, state):
        state.heard_from = " ".join(sorted(senders.union(state.heard_from.split())))
        state.heard_at = clock.now_ms()


def take_back_unshown(peer_dir: PeerDir) -> None:
    """Free the mail that a client had queued when its conversation ended. It is still unread."""
    if peer_dir.journal.wake_state.handed and not is_conversation_open(peer_dir):
        peer_dir.journal.wake_state.handed = ""


def _is_open(peer_dir: PeerDir, state: WakeState) -> bool:
    if state.session is None or state.turn is Turn.CLOSED or _is_unobserved(state):
        return False
    if pid := state.agent_pid:
        return _lives(peer_dir, pid, state.agent_started_at)
    # A view says more than its server's process, which may be replaced while the conversation goes on.
    server = None if state.client_view else state.server_pid
    return not server or _lives(peer_dir, server, state.server_started_at)


def _is_unobserved(state: WakeState) -> bool:
    """Tell whether this is a Codex thread whose hooks never ran. Nothing would ever show that it has ended."""
    return state.client == "codex" and state.turn is None


def _has_live_listening_agent(peer_dir: PeerDir) -> bool:
    """Tell whether the program that last listened, or a conversation with no hooks, is still there."""
    state = peer_dir.journal.wake_state
    if is_conversation_open(peer_dir):
        return True
    last = listener_lock.last_holder(peer_dir)
    # A conversation's process may outlive it.
    has_closed_since = state.turn is Turn.CLOSED and last.since <= state.turn_at
    return bool(last.agent_pid) and not has_closed_since and _lives(peer_dir, last.agent_pid, last.agent_started_at)


def _lives(peer_dir: PeerDir, pid: int, started_at: str | None) -> bool:
    # A sandbox has process ids of its own, and cannot see the others.
    if sandbox.is_present(peer_dir.context.env):
        return True
    from agent_bridge.system import processes  # psutil is slow to load, and a peer that listens needs no look.

    return started_at in (None, repr(processes.birth(pid))) and processes.Watched(pid).lives()
