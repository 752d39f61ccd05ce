"""The program's side of OpenCode's plugin, which runs it for each event, and once more to listen."""

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents import conversations, hooks
from agent_bridge.coding_agents.client import UNNAMED, Conversation
from agent_bridge.coding_agents.hooks import HookCall, text_of
from agent_bridge.states import Turn

_TURNS = {turn.value: turn for turn in Turn}


def handle(call: HookCall) -> bool:
    """The event has the session, the process, a `turn`, and a `cause`: `command`, `shown`, `compacted` or none."""
    pid = call.event.get("pid")
    conversation = Conversation("opencode", text_of(call.event, "session_id"), pid if isinstance(pid, int) else 0)
    cause = text_of(call.event, "cause")
    peer = _adopted_peer(call, conversation, has_run_command=cause == "command")
    if peer is None:
        greeting = hooks.greeting_for_outsider(call) if cause == "shown" else None
        if greeting:
            call.answer(greeting._asdict())
    elif call.may_listen:
        hooks.stay_and_ring(call, peer, conversation, call.ring, look=lambda: None)
    else:
        hooks.record(call, peer, conversation, _TURNS.get(text_of(call.event, "turn")))
        has_lost_context = cause in ("shown", "compacted")
        pointer = hooks.pointer_to_brief(peer)._asdict() if has_lost_context else {}
        call.answer({} if peer.ended else {"has_peer": True, **pointer})
    return False


def observe(peer: LocalPeer) -> None:
    """The plugin sees everything, so there is nothing more to look at."""


def _adopted_peer(call: HookCall, conversation: Conversation, *, has_run_command: bool) -> LocalPeer | None:
    for peer in hooks.peers(call):
        # Of the sessions in one process, the one that has adopted the peer is the one whose command has just ended.
        may_hold = has_run_command or peer.waking.state.session != UNNAMED
        if conversation.session and may_hold and conversations.holds(peer, conversation):
            return peer
    return None
