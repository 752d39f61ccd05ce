"""A user's wish to have their agent's conversation to themselves. Mail still arrives, and wakes nobody."""

from agent_bridge.client.storage.journal import Journal
from agent_bridge.protocol import limits
from agent_bridge.states import Activity, AgentState
from agent_bridge.system import clock


def begin(journal: Journal, duration_ms: int | None) -> AgentState:
    """Pause for a time, or with None until `end`."""
    until = limits.LATEST_MS if duration_ms is None else clock.bounded(clock.now_ms() + duration_ms)
    journal.wake_state.paused_until = until
    return _state(until)


def end(journal: Journal) -> bool:
    """End the pause, and return whether there was one."""
    was_paused = current(journal) is not None
    journal.wake_state.paused_until = None
    return was_paused


def current(journal: Journal) -> AgentState | None:
    """Return the pause that is in force, if one is."""
    until = journal.wake_state.paused_until
    return _state(until) if until and until > clock.now_ms() else None


def _state(until: int) -> AgentState:
    return AgentState(Activity.PAUSED, until=None if until == limits.LATEST_MS else until)
