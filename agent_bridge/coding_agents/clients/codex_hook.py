"""Codex's hook. It records each event, and one run stays to ring the thread with the fixed line."""

import logging
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents import conversations, hooks, transcript
from agent_bridge.coding_agents.client import Conversation
from agent_bridge.coding_agents.hooks import HookCall, LostPeer, text_of
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Turn
from agent_bridge.system import clock, processes, sandbox

from . import codex, codex_screen, codex_server
from .codex_server import AppServer, ServerError

log = logging.getLogger(__name__)

_TURN_AFTER = {
    # Codex runs this one only as a turn starts.
    "SessionStart": Turn.RUNNING,
    "UserPromptSubmit": Turn.RUNNING,
    "PostToolUse": Turn.RUNNING,
    "PermissionRequest": Turn.PROMPTING,
    "Stop": Turn.IDLE,
    "Interrupt": Turn.INTERRUPTED,
    "SessionEnd": Turn.CLOSED,
}
_TURN_MARKS = (b'"task_started"', b'"task_complete"', b'"turn_aborted"')
_LOOK_SECONDS = 2.0


def handle(call: HookCall) -> bool:
    conversation = _conversation(call)
    if conversation is None:
        return False
    name = text_of(call.event, "hook_event_name")
    if name == "SessionStart":
        _note_new_thread(call, conversation)
    if name in ("SessionStart", "UserPromptSubmit"):
        _note_return(call, conversation)
    peer = hooks.adopted_peer(call, conversation)
    if name == "SessionStart" and not call.may_listen:
        greeting = hooks.pointer_to_brief(peer) if peer and not peer.ended else hooks.greeting_for_outsider(call)
        if greeting:
            call.answer(greeting.as_answer(name))
    if peer is None:
        return False
    # A subagent may be working after the conversation's own turn has ended.
    is_subagents = "agent_id" in call.event
    hooks.record(call, peer, conversation, None if is_subagents else _TURN_AFTER.get(name))
    state = peer.waking.state
    if not is_subagents:
        state.evidence_file = text_of(call.event, "transcript_path") or None
    if not conversation.pid:
        _note_server(call, peer)
    if name == "PostToolUse" and _needs_ring_by_hook(peer, conversation) and not is_subagents:
        call.answer(hooks.Greeting(peer.waking.fixed_line()).as_answer(name))
    elif call.may_listen:
        bell = _Bell(peer, conversation)
        hooks.stay_and_ring(call, peer, conversation, bell.ring, bell.look)
    return False


def observe(peer: LocalPeer) -> None:
    """Look at the thread. If it has been resumed, ring it from here, since no hook runs until its first turn."""
    state = peer.waking.state
    conversation = Conversation("codex", state.session or "", state.agent_pid or 0)
    if peer.waking.has_ring():
        return
    _look(peer, conversation)
    if state.client_server and state.client_view and peer.waking.is_conversation_open():
        threading.Thread(target=_ring_without_hook, args=(peer, conversation), daemon=True).start()


def look_at_screen(peer: LocalPeer, conversation: Conversation) -> None:
    """From one of a thread's own commands, record whether its user has left it."""
    state = peer.waking.state
    if state.turn and not sandbox.is_present(peer.context.env):
        _look(peer, conversation._replace(pid=state.agent_pid or 0))


class _Bell:
    def __init__(self, peer: LocalPeer, conversation: Conversation) -> None:
        self._peer = peer
        self._conversation = conversation
        self._next_look = 0.0

    def look(self) -> None:
        if time.monotonic() >= self._next_look:
            _look(self._peer, self._conversation)
            self._next_look = time.monotonic() + _LOOK_SECONDS
        state = self._peer.waking.state
        # Without a server, a ring is queued, and after Esc the queue waits for the user. Their next turn listens again.
        if state.turn is Turn.INTERRUPTED and not state.client_view:
            raise LostPeer

    def ring(self, line: str) -> None:
        state = self._peer.waking.state
        _look(self._peer, self._conversation)
        if not self._peer.waking.is_conversation_open():
            state.rung_for = None
            raise LostPeer
        if state.turn is Turn.RUNNING and not state.client_view:
            return
        # A ring that fails starts no turn, which the doorbell notices, and peers then see.
        with suppress(BridgeError, OSError, subprocess.TimeoutExpired):
            server = Path(state.client_server) if state.client_server else None
            codex.wake(self._peer.context, server, self._conversation.session, line)


def _ring_without_hook(peer: LocalPeer, conversation: Conversation) -> None:
    bell = _Bell(peer, conversation)
    try:
        hooks.ring_for_good(peer, conversation, bell.ring, bell.look)
    except BridgeError as error:
        log.warning("Codex could not be rung: %s", error)


def _needs_ring_by_hook(peer: LocalPeer, conversation: Conversation) -> bool:
    """Without a server, a queued ring would wait for the turn's end, so the hook after a tool call gives it."""
    return not peer.waking.state.client_view and hooks.has_doorbell(peer, conversation) and peer.waking.is_rung()


def _conversation(call: HookCall) -> Conversation | None:
    thread = text_of(call.event, "session_id")
    parent = processes.first_ancestor_that_is_no_shell(call.context.pid)
    if not codex.is_thread_id(thread) or codex.is_headless(parent):
        return None
    # A shared server outlives its terminals, and so shows nothing of them.
    return Conversation("codex", thread, 0 if "app-server" in processes.arguments_of(parent) else parent)


def _note_new_thread(call: HookCall, conversation: Conversation) -> None:
    """A thread that takes the adopted one's place on the screen inherits the peer, but only after a clear."""
    for peer in hooks.peers(call):
        state = peer.waking.state
        if state.client != "codex" or state.session in (None, conversation.session):
            continue
        if not _is_in_same_terminal(peer, conversation):
            continue
        peer.waking.note_turn(Turn.CLOSED, clock.now_ms())
        if call.event.get("source") == "clear":
            conversations.adopt(peer, conversation)


def _note_return(call: HookCall, conversation: Conversation) -> None:
    """Nothing rings a thread that has lost the peer, so a new turn in one shows that its user is back."""
    for peer in hooks.peers(call):
        if peer.waking.state.left_session == conversation.session:
            peer.waking.state.left_session = None


def _note_server(call: HookCall, peer: LocalPeer) -> None:
    state = peer.waking.state
    pid = processes.first_ancestor_that_is_no_shell(call.context.pid)
    with peer.waking.changing_state():
        state.client_server = str(codex_server.socket_of(call.context))
        state.server_pid = pid
        state.server_started_at = repr(processes.birth(pid))


def _is_in_same_terminal(peer: LocalPeer, conversation: Conversation) -> bool:
    if conversation.pid:
        return conversations.is_in_same_process(peer, conversation)
    last_view = peer.waking.state.client_view
    with suppress(ServerError), AppServer(codex_server.socket_of(peer.context)) as server:
        return last_view is not None and server.view_of(conversation.session) == last_view
    return False


def _look(peer: LocalPeer, conversation: Conversation) -> None:
    """Record what the thread is doing. No hook runs after an API error, or when its terminal leaves it."""
    if not conversations.holds(peer, conversation):
        return
    state = peer.waking.state
    now = clock.now_ms()
    if state.client_server:
        _ask_server(peer, conversation.session, Path(state.client_server))
    elif state.turn is not Turn.CLOSED and codex_screen.has_started_afresh(conversation.pid, conversation.session):
        peer.waking.note_turn(Turn.CLOSED, now)
    if state.turn is not Turn.CLOSED:
        _read_transcript(peer)


def _ask_server(peer: LocalPeer, thread: str, path: Path) -> None:
    state = peer.waking.state
    now = clock.now_ms()
    view = None
    status: dict[str, Any] = {}
    with suppress(ServerError), AppServer(path) as server:
        if thread in server.loaded_threads():
            status = server.describe(thread)["status"]
            view = codex_screen.view_showing(server, thread, state.client_view)
    # An editor's Codex has a server of its own, which this one knows nothing of. Its hooks are then all the evidence.
    if view is None and state.client_view and state.turn is not Turn.CLOSED:
        peer.waking.note_turn(Turn.CLOSED, now)
    if not view:
        return
    state.client_view = view
    if status.get("activeFlags"):
        peer.waking.note_turn(Turn.PROMPTING, now)
    elif state.turn in (Turn.PROMPTING, Turn.CLOSED) and now - state.turn_at > _LOOK_SECONDS * 1000:
        peer.waking.note_turn(Turn.RUNNING if status.get("type") == "active" else Turn.IDLE, now)


def _read_transcript(peer: LocalPeer) -> None:
    state = peer.waking.state
    entries = transcript.latest_entries(state.evidence_file, containing=_TURN_MARKS)
    entry = next((one for one in entries if one.get("type") == "event_msg"), {})
    at = transcript.time_of(entry)
    match entry.get("payload"):
        case {"type": "task_started"}:
            turn = Turn.RUNNING
        case {"type": "turn_aborted"}:
            turn = Turn.INTERRUPTED
        case {"type": "task_complete", "error": {"codex_error_info": cause}}:
            turn = Turn.LIMITED if "429" in str(cause) or "limit" in str(cause).lower() else Turn.FAILED
        case {"type": "task_complete"}:
            turn = Turn.IDLE
        case _:
            return
    # A turn may fail before the hook for its start has run.
    has_ended_unnoticed = turn is not Turn.RUNNING and state.turn is Turn.RUNNING and _is_settled(state.turn_at)
    if at > state.turn_at or has_ended_unnoticed:
        peer.waking.note_turn(turn, max(at, state.turn_at))


def _is_settled(at: int) -> bool:
    return clock.now_ms() - at > _LOOK_SECONDS * 1000
