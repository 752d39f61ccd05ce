"""When this peer's user is needed, and calling them once for each need. The words are fixed, and none is a peer's."""

import threading
from contextlib import suppress

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config import notifier
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Activity, AgentState, Reason
from agent_bridge.system import clock

from . import own_presence, presence_reports

_APPROVAL = "An approval is pending."
_NO_AGENT = "Mail is waiting, and no agent is listening."
_HOLDING_UP_A_PEER: dict[Reason | None, str] = {
    Reason.PROMPT: "Your agent is at a prompt, and a peer is waiting for it.",
    Reason.API_ERROR: "Your agent has stopped on an API error, and a peer is waiting for it.",
    Reason.USAGE_LIMIT: "Your agent has met a usage limit, and a peer is waiting for it.",
    Reason.CUT_SHORT: "Your agent's conversation has ended in mid-turn, and a peer is waiting for it.",
    Reason.CLOSED: "Your agent's conversation is closed, and a peer is waiting for it.",
}
# An agent with no hooks does not listen while it works, so it gets this long to come back.
_UNKNOWN_MS = 120_000
_CALL_AGAIN_MS = 300_000


def needs(peer_dir: PeerDir, state: AgentState) -> dict[str, str]:
    """Return what the user is needed for now: each need's key, and the words for it."""
    journal = peer_dir.journal
    found = {approval.id: _APPROVAL for approval in journal.approvals.pending()}
    if _is_unheard(peer_dir, state) and presence_reports.waiting(peer_dir):
        found[Activity.NO_AGENT.value] = _NO_AGENT
    elif state.reason and state.reason in _HOLDING_UP_A_PEER and presence_reports.concerned(peer_dir, state):
        # A missing agent is one need, however much mail follows.
        key = Activity.NO_AGENT if state.activity is Activity.NO_AGENT else state.reason
        found[key.value] = _HOLDING_UP_A_PEER[state.reason]
    return found


def _is_unheard(peer_dir: PeerDir, state: AgentState) -> bool:
    if state.activity is not Activity.UNKNOWN:
        return state.activity is Activity.NO_AGENT or state.reason is Reason.NO_LISTENER
    oldest = peer_dir.journal.inbox.backlog().oldest_stored_at
    return oldest is not None and clock.now_ms() - oldest > _UNKNOWN_MS


def call(peer_dir: PeerDir, standing: dict[str, str], ripe: set[str]) -> None:
    """Call the user for those `ripe` needs that they have not been called for. It does not wait for the call."""
    state = peer_dir.journal.wake_state
    if state.call_failed_at and _may_call_again(peer_dir):
        with peer_dir.journal.transaction():
            state.call_failed_at = 0
            state.called_for = ""
    if ripe == set(state.called_for.split()):
        return
    unmet = standing.keys() | _being_retried(peer_dir)
    if ripe <= set(state.called_for.split()) <= unmet:
        return
    with peer_dir.journal.transaction():
        called = set(state.called_for.split()) & unmet
        state.called_for = " ".join(sorted(called | ripe))
    texts = dict.fromkeys(standing[key] for key in sorted(ripe - called))
    chosen = notifier.load(peer_dir.context)
    if not texts or not chosen.is_available(peer_dir.context):
        return
    line = f"In {wording.escape(peer_dir.state_dir.project.name)}: {' '.join(texts)}"
    threading.Thread(target=_run, args=(peer_dir, chosen, line)).start()


def _being_retried(peer_dir: PeerDir) -> set[str]:
    """Return the needs that a turn which is trying again only seems to have ended."""
    journal = peer_dir.journal
    failures = {Reason.API_ERROR.value, Reason.USAGE_LIMIT.value} if journal.wake_state.heard_from else set()
    return failures | {Activity.NO_AGENT.value} if own_presence.is_ring_outstanding(journal) else failures


def _run(peer_dir: PeerDir, chosen: notifier.Notifier, line: str) -> None:
    try:
        chosen.call(peer_dir.context, line)
    except BridgeError:
        # `status` and `doctor` tell of the failure.
        with suppress(BridgeError):
            peer_dir.journal.wake_state.call_failed_at = clock.now_ms()


def _may_call_again(peer_dir: PeerDir) -> bool:
    is_mended = notifier.last_failure(peer_dir.context) is None
    return is_mended or clock.now_ms() - peer_dir.journal.wake_state.call_failed_at > _CALL_AGAIN_MS
