"""A peer's presence in words."""

from datetime import datetime
from typing import Protocol

from agent_bridge.records import AgentCondition, Peer, Recipient, Status
from agent_bridge.states import RECENT_WAKE_MS, Activity, AgentState, Reason
from agent_bridge.system import clock

from . import wording

_ACTIVITIES = {Activity.WAITING_FOR_USER: "waiting for its user", Activity.NO_AGENT: "no agent"}
_REASONS: dict[str | None, str] = {
    Reason.PROMPT: "a prompt is open",
    Reason.APPROVAL: "an approval is pending",
    Reason.NO_LISTENER: "nothing wakes it until they type",
    Reason.API_ERROR: "an API error",
    Reason.USAGE_LIMIT: "a usage limit",
    Reason.CLOSED: "its conversation is closed",
    Reason.CUT_SHORT: "its conversation ended in mid-turn",
    Reason.CYCLE_ENDED: "its cycle has ended",
    Reason.NOT_LISTENING: "not listening",
    Reason.BAD_SETTINGS: "its settings cannot be read",
    Reason.RUNNER_NOT_READY: "its runner lacks a key or a program",
    Reason.NO_FOLDER: "the folder that it works in is missing or unusable",
    Reason.BUDGET_SPENT: "its budget for today is spent",
    Reason.BAD_DATABASE: "its database cannot be read",
    Reason.LAST_RUN_FAILED: "its last run failed",
    Reason.RUNS_FAILING: "its latest runs have failed",
}


class HasPresence(Protocol):
    @property
    def presence(self) -> str: ...

    @property
    def presence_reason(self) -> str | None: ...

    @property
    def paused_until(self) -> datetime | None: ...


def of_state(state: AgentState) -> str:
    words = _ACTIVITIES.get(state.activity, state.activity.value)
    if state.until:
        return f"{words} for {wording.span(state.until - clock.now_ms())}"
    return f"{words}, {_REASONS[state.reason]}" if state.reason else words


def of_record(record: HasPresence) -> str:
    reason = Reason(record.presence_reason) if record.presence_reason else None
    until = clock.to_ms(record.paused_until) if record.paused_until else None
    # Only the records that describe a peer in full have this field.
    agent: AgentCondition | None = getattr(record, "agent", None)
    if agent and (agent.breaker != "closed" or agent.state not in ("idle", "busy")):
        # The agent's own state then says it.
        reason = None
    words = of_state(AgentState(Activity(record.presence), reason, until))
    return f"{words}, {_of_agent(agent)}" if agent else words


def _of_agent(agent: AgentCondition) -> str:
    words = agent.state if agent.breaker == "closed" else f"{agent.state}, breaker {agent.breaker}"
    return words.replace("_", " ")


def of_peer(peer: Peer | Recipient) -> str:
    """Like `of_record`, and where the presence says little, with when the peer was last heard of."""
    words = of_record(peer)
    if peer.presence not in (Activity.OFFLINE, Activity.UNKNOWN):
        return words
    now = clock.now_ms()
    if peer.presence == Activity.UNKNOWN and peer.woke_at and now - clock.to_ms(peer.woke_at) < RECENT_WAKE_MS:
        return f"{words}, woke {wording.ago(now - clock.to_ms(peer.woke_at))}"
    if peer.last_seen:
        return f"{words}, last seen {wording.ago(now - clock.to_ms(peer.last_seen))}"
    return words


def of_self(status: Status) -> str:
    """Return what holds this peer's mail up, or else whether it listens. Its reader knows that it is there."""
    if status.presence == Activity.PAUSED:
        return of_record(status)
    listening = "listening" if status.listening else "not listening"
    is_held_up = status.presence == Activity.FAILING or status.presence_reason in (Reason.PROMPT, Reason.APPROVAL)
    return of_record(status) if is_held_up else listening
