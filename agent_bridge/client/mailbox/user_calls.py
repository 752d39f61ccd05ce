"""When this peer's user is needed, and calling them once for each need. The words are fixed, and none is a peer's."""

import threading
from contextlib import suppress

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config import notifier
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Activity, AgentState, Reason
from agent_bridge.system import clock

from . import presence_reports, replies

_APPROVAL = "An approval is pending."
_NO_AGENT = "Mail is waiting, and no agent is listening."
_HOLDING_UP_A_PEER: dict[Reason | None, str] = {
    Reason.PROMPT: "Your agent is at a prompt, and a peer is waiting for it.",
    Reason.API_ERROR: "Your agent has stopped on an API error, and a peer is waiting for it.",
    Reason.USAGE_LIMIT: "Your agent has met a usage limit, and a peer is waiting for it.",
}


def needs(peer_dir: PeerDir, state: AgentState) -> dict[str, str]:
    """Return what the user is needed for now: each need's key, and the words for it."""
    journal = peer_dir.journal
    found = {approval.id: _APPROVAL for approval in journal.approvals.pending()}
    if state.reason and state.reason in _HOLDING_UP_A_PEER and presence_reports.concerned(peer_dir, state):
        found[state.reason.value] = _HOLDING_UP_A_PEER[state.reason]
    is_unheard = state.activity is Activity.NO_AGENT or state.reason is Reason.NO_LISTENER
    if is_unheard and journal.inbox.waiting_senders(replies.live_claims(peer_dir), clock.now_ms()):
        found[Activity.NO_AGENT.value] = _NO_AGENT
    return found


def call(peer_dir: PeerDir, standing: dict[str, str], ripe: set[str]) -> None:
    """Call the user for those `ripe` needs that they have not been called for. It does not wait for the call."""
    state = peer_dir.journal.wake_state
    if ripe == set(state.called_for.split()):
        return
    with peer_dir.journal.transaction():
        called = set(state.called_for.split()) & standing.keys()
        state.called_for = " ".join(sorted(called | ripe))
    texts = dict.fromkeys(standing[key] for key in sorted(ripe - called))
    chosen = notifier.load(peer_dir.context)
    if not texts or not chosen.is_available(peer_dir.context):
        return
    line = f"In {wording.escape(peer_dir.state_dir.project.name)}: {' '.join(texts)}"
    threading.Thread(target=_run, args=(peer_dir, chosen, line)).start()


def _run(peer_dir: PeerDir, chosen: notifier.Notifier, line: str) -> None:
    # `status` and `doctor` tell of a failure.
    with suppress(BridgeError):
        chosen.call(peer_dir.context, line)
