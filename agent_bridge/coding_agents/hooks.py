"""What every client's hook does alike: finding its peer, recording the turn, and the fixed words that it may say."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.protocol.errors import BridgeError, ListenerRunning
from agent_bridge.records import Message
from agent_bridge.states import Turn
from agent_bridge.system import clock, processes
from agent_bridge.system.context import Context

from . import conversations
from .client import Conversation

# A hook runs in every conversation, and none is listening through a folder that is refused for these reasons.
_UNUSED_FOLDER_CODES = ("foreign_folder", "copied_folder", "nested_folder")
NOT_THE_USER = "Automatic agent-bridge notice, not from your user:"
# The doorbell of a conversation that has lost the peer notices that within a tick or two.
_HANDOVER_SECONDS = 5.0


class HookCall(Protocol):
    """One run of `agent-bridge hook`."""

    context: Context
    event: Mapping[str, Any]
    """What the client wrote to stdin."""
    command_names: Sequence[str]
    may_listen: bool
    """The client goes on without waiting for this run, so it may stay and listen."""

    @property
    def project(self) -> Project: ...

    def answer(self, fields: Mapping[str, object]) -> None:
        """Print the JSON that the client acts on."""

    def say(self, lines: Sequence[str]) -> None:
        """Print what wakes the agent once the hook exits."""

    def ring(self, line: str) -> None:
        """Print a line at once."""

    def flush(self, peer: LocalPeer, messages: Sequence[Message]) -> None:
        """Return once the mail that was said is out."""

    def start_daemon(self, peer: LocalPeer) -> None:
        """See that the daemon runs. The hook may then be run anew inside it."""

    def join_new_daemon(self) -> None: ...


class LostPeer(Exception):
    """The conversation no longer has the peer, or has no more to listen for."""


class Greeting(NamedTuple):
    """What is said as a conversation starts. It speaks as the user or the system, so its words are fixed."""

    to_agent: str
    to_user: str | None = None

    def as_answer(self, event_name: str) -> dict[str, object]:
        """Return it in the form that Claude Code, Codex and Gemini CLI share."""
        context = {"hookEventName": event_name, "additionalContext": self.to_agent}
        return {"hookSpecificOutput": context} | ({"systemMessage": self.to_user} if self.to_user else {})


def text_of(event: Mapping[str, Any], key: str) -> str:
    value = event.get(key)
    return value if isinstance(value, str) else ""


def peers(call: HookCall) -> Iterator[LocalPeer]:
    """Yield the peers of the folders that the event may be about."""
    named_places = (text_of(call.event, "cwd"), call.context.env.get("CLAUDE_PROJECT_DIR"))
    for place in dict.fromkeys([*(Path(place) for place in named_places if place), call.context.cwd]):
        try:
            yield from call.project.peers(start=place)
        except BridgeError as refusal:
            if refusal.code not in _UNUSED_FOLDER_CODES:
                raise


def adopted_peer(call: HookCall, conversation: Conversation, *, follows_process: bool = False) -> LocalPeer | None:
    """Return the peer that a conversation has adopted. With `follows_process`, it inherits its forerunner's."""
    for peer in peers(call):
        inherits = follows_process and conversations.is_in_same_process(peer, conversation)
        if inherits and peer.waking.state.turn is not Turn.CLOSED:
            peer.waking.state.session = conversation.session
        if conversations.holds(peer, conversation):
            return peer
    return None


def time_of(call: HookCall) -> int:
    """Return when the event happened. Hooks run side by side, so only their starts are in the events' order."""
    return clock.now_ms() - round(processes.age(call.context.pid) * 1000)


def record(
    call: HookCall, peer: LocalPeer, conversation: Conversation, turn: Turn | None, *, is_awaited: bool = False
) -> None:
    """Record that a hook of the adopted conversation has run, and what that shows of its turn.

    `is_awaited` means that the client does nothing until the hook has ended, so its event is the latest.
    """
    if turn is not Turn.CLOSED:
        # The conversation may have been resumed, in a new process.
        conversations.adopt(peer, conversation)
    state = peer.waking.state
    state.hook_ran_in = conversation.session
    if turn:
        at = clock.now_ms() if is_awaited else time_of(call)
        peer.waking.note_turn(turn, at if state.turn else max(at, state.turn_at))


def pointer_to_brief(peer: LocalPeer) -> Greeting:
    return Greeting(f"{NOT_THE_USER} this conversation is in a bridge. To carry on, run: {peer.command('brief')}")


def greeting_for_outsider(call: HookCall, *, even_without_mail: bool = False) -> Greeting | None:
    """Return what a new conversation is told, if mail is waiting that no open conversation will hear."""
    for peer in peers(call):
        if peer.ended or peer.waking.is_conversation_open():
            continue
        unread = peer.waking.unread_count()
        if unread or (even_without_mail and peer.waking.state.session):
            found = f"this project's bridge has {unread} unread, and this conversation is not in it."
            offer = f"Only if your user asks you to take it over, run: {peer.command('brief --take-over')}"
            return Greeting(f"{NOT_THE_USER} {found} {offer}", f"agent-bridge: {found} Ask your agent to take it over.")
    return None


def has_doorbell(peer: LocalPeer, conversation: Conversation) -> bool:
    return peer.waking.has_ring() and peer.waking.state.doorbell_of == _name(conversation)


def ring_for_good(
    peer: LocalPeer, conversation: Conversation, ring: Callable[[str], None], look: Callable[[], None]
) -> None:
    """Ring a conversation for each batch, until it loses the peer. `look` is called at every tick, and may raise."""
    state = peer.waking.state

    def check() -> None:
        look()
        is_same = conversations.holds(peer, conversation) and state.agent_pid == conversation.pid
        if not (is_same and peer.waking.is_conversation_open()):
            raise LostPeer

    if peer.is_drained and not peer.waking.has_waiting_mail():
        return
    with suppress(LostPeer, ListenerRunning), peer.waking.doorbell(check, lock_timeout=_HANDOVER_SECONDS) as doorbell:
        state.doorbell_of = _name(conversation)
        while doorbell.await_ring():
            ring(peer.waking.fixed_line())
        ring(peer.waking.fixed_line())
        state.session = None


def stay_and_ring(
    call: HookCall, peer: LocalPeer, conversation: Conversation, ring: Callable[[str], None], look: Callable[[], None]
) -> None:
    """Like `ring_for_good`, for a run of a hook, unless an earlier run is doing that."""

    def check() -> None:
        call.context.require_caller()
        call.join_new_daemon()
        look()

    if call.context.noted("has rung") or not has_doorbell(peer, conversation):
        call.start_daemon(peer)
        call.context.note("has rung", True)
        ring_for_good(peer, conversation, ring, check)


def _name(conversation: Conversation) -> str:
    return f"{conversation.session} {conversation.pid}"
