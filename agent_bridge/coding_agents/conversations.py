"""Which conversation of which coding agent a peer's mail wakes. It is the one that has *adopted* the peer."""

from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.states import Turn
from agent_bridge.system import clock
from agent_bridge.system.context import Context

from .client import UNNAMED, Conversation
from .table import CLIENTS

if TYPE_CHECKING:
    from .hooks import HookCall


class HookModule(Protocol):
    def handle(self, call: "HookCall") -> bool:
        """Act on one event, and return whether the hook should exit with the code that wakes."""

    def observe(self, peer: LocalPeer) -> None:
        """Record what the adopted conversation is doing, from whatever shows more than its hooks do."""


def hook_module(client: str) -> HookModule:
    return cast(HookModule, import_module(f"{__package__}.clients.{client}_hook"))


def observe(peer: LocalPeer) -> None:
    state = peer.waking.state
    if state.session and state.turn and state.client in CLIENTS and not peer.ended:
        hook_module(state.client).observe(peer)


def running_this(context: Context) -> Conversation | None:
    """Return the conversation that is running a command, if one with a person at it is."""
    found = [client.conversation(context) for client in CLIENTS.values() if client.conversation]
    conversations = [one for one in found if one]
    if len(conversations) > 1:
        # An agent that was started from another's shell has the variables of both.
        conversations.sort(key=lambda one: _birth(one.pid) or 0)
    return conversations[-1] if conversations else None


def holds(peer: LocalPeer, conversation: Conversation) -> bool:
    """Tell whether a conversation is the one that has adopted a peer, in this process or an earlier one."""
    state = peer.waking.state
    if state.session is None or state.client != conversation.client:
        return False
    if UNNAMED in (state.session, conversation.session):
        return is_in_same_process(peer, conversation) and state.turn is not Turn.CLOSED
    return state.session == conversation.session


def is_in_same_process(peer: LocalPeer, conversation: Conversation) -> bool:
    state = peer.waking.state
    is_same_number = state.session is not None and conversation.pid != 0 and state.agent_pid == conversation.pid
    return is_same_number and state.agent_started_at == repr(_birth(conversation.pid))


def adopt(peer: LocalPeer, conversation: Conversation) -> None:
    """Make a conversation the one that mail wakes."""
    state = peer.waking.state
    is_same = holds(peer, conversation)
    is_same_process = is_in_same_process(peer, conversation) or not conversation.pid
    if is_same and is_same_process and state.turn is not Turn.CLOSED:
        if conversation.session != UNNAMED:
            state.session = conversation.session
        return
    # A conversation has one hook, so it listens as one peer.
    for other in peer.neighbours():
        if holds(other, conversation):
            other.waking.state.session = None
    with peer.waking.changing_state():
        if state.turn is Turn.CLOSED and not is_same:
            state.left_session = state.session
        state.client = conversation.client
        state.session = conversation.session
        state.agent_pid = conversation.pid
        state.agent_started_at = repr(_birth(conversation.pid))
        state.turn = None
        state.turn_at = clock.now_ms()
        state.hook_ran_in = None
        state.evidence_file = None
        state.transcript_file = None
        state.server_pid = None
        state.client_server = None
        state.client_view = state.client_view if is_same else None
        state.needs_brief = False
        state.handed = ""
        state.heard_from = ""
        state.rung_for = None


def is_kept_by_another(peer: LocalPeer, conversation: Conversation) -> bool:
    """Tell whether a conversation in another process, which may still be open, has the peer."""
    if holds(peer, conversation) or is_in_same_process(peer, conversation):
        return False
    return peer.waking.is_conversation_open()


def is_outsider(peer: LocalPeer) -> bool:
    """Tell whether a conversation that has not adopted the peer is running this command."""
    conversation = running_this(peer.context)
    return conversation is not None and not holds(peer, conversation)


def _birth(pid: int) -> float | None:
    from agent_bridge.system import processes  # psutil is slow to load, and a person's commands do not get this far.

    return processes.birth(pid) if pid else None
