"""Claude Code's hook. It runs at each step of a conversation's life, so whatever ends a turn, a listener is left.

The first run stays and listens, and the others only record their event. Exit 2, with text on stderr, starts a turn or
joins the one that is running, and Claude Code marks the text as not the user's. Exit 0 is silent.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents import hooks, transcript
from agent_bridge.coding_agents.hooks import HookCall, text_of
from agent_bridge.protocol import names
from agent_bridge.states import Turn
from agent_bridge.system import clock, files

from . import claude, claude_settings
from .claude_listener import HookListener

_TURN_AFTER = {
    "UserPromptSubmit": Turn.RUNNING,
    "PostToolUse": Turn.RUNNING,
    "PostToolUseFailure": Turn.RUNNING,
    "PermissionRequest": Turn.PROMPTING,
    "Stop": Turn.IDLE,
    "StopFailure": Turn.FAILED,
    "SessionStart": Turn.IDLE,
    "SessionEnd": Turn.CLOSED,
}
_USAGE_ERRORS = ("rate_limit", "billing_error")
# A turn that ends by itself has a hook, which gets this long to say so.
_HOOK_DELAY_MS = 1500
# Claude Code shows the model all that it has queued before it goes idle.
_QUEUE_EMPTY_MS = 5000


def handle(call: HookCall) -> bool:
    conversation = claude.conversation(call.context, text_of(call.event, "session_id"))
    if conversation is None:
        return False
    name = text_of(call.event, "hook_event_name")
    is_start = name == "SessionStart"
    is_cleared = is_start and call.event.get("source") == "clear"
    peer = hooks.adopted_peer(call, conversation, follows_process=is_cleared)
    if is_start and not call.may_listen:
        greeting = hooks.pointer_to_brief(peer) if peer and not peer.ended else hooks.greeting_for_outsider(call)
        if greeting:
            call.answer(greeting.as_answer(name))
    if peer is None:
        return False
    prompt = text_of(call.event, "prompt")
    peer.conversation.confirm_queued(partial(_has_message, prompt), hooks.time_of(call))
    hooks.record(call, peer, conversation, _turn_after(call))
    status_file = claude_settings.user_folder(call.context) / "sessions" / f"{conversation.pid}.json"
    peer.waking.state.evidence_file = str(status_file)
    if "agent_id" not in call.event:
        peer.waking.state.transcript_file = text_of(call.event, "transcript_path") or None
    if not call.may_listen:
        return False
    return HookListener(call, peer, conversation, look=lambda: _is_ready(peer)).run()


def handle_stop_alone(call: HookCall) -> bool:
    """Be the one hook that version 0.1.0 installed, which sees nothing of a turn but its end."""
    conversation = claude.conversation(call.context, text_of(call.event, "session_id"))
    peer = hooks.adopted_peer(call, conversation) if conversation else None
    if conversation is None or peer is None:
        return False
    hooks.record(call, peer, conversation, None)
    return HookListener(call, peer, conversation, look=None).run()


def observe(peer: LocalPeer) -> None:
    """Read Claude Code's own status file. No hook runs after Esc, or when a prompt is answered."""
    if not peer.waking.is_conversation_open():
        return
    state = peer.waking.state
    turn = state.turn
    now = clock.now_ms()
    match _status(peer):
        case {"status": "waiting"}:
            peer.waking.note_turn(Turn.PROMPTING, now)
        case {"status": "busy", "statusUpdatedAt": int(since)}:
            # It stays busy after a turn's end while a subagent works in the background.
            if since > state.turn_at or (turn is Turn.PROMPTING and now - state.turn_at > _HOOK_DELAY_MS):
                peer.waking.note_turn(Turn.RUNNING, since if since > state.turn_at else now)
        case {"status": "idle" | "shell", "statusUpdatedAt": int(since)}:
            if turn in (Turn.RUNNING, Turn.PROMPTING) and now - max(since, state.turn_at) > _HOOK_DELAY_MS:
                peer.waking.note_turn(Turn.INTERRUPTED, now)
    if state.handed:
        _follow_queue(peer, now)


def _follow_queue(peer: LocalPeer, now: int) -> None:
    """Confirm the queued mail that the transcript has, and free what Claude Code has dropped, to be handed again."""
    state = peer.waking.state
    shown = "\n".join(_prompts(state.transcript_file))
    peer.conversation.confirm_queued(partial(_has_message, shown), state.heard_at)
    if _is_queue_empty(peer, now):
        with peer.waking.changing_state():
            # More may have been queued since the look above.
            if _is_queue_empty(peer, now):
                state.handed = ""


def _is_queue_empty(peer: LocalPeer, now: int) -> bool:
    state = peer.waking.state
    is_quiet = now - max(state.turn_at, state.heard_at) > _QUEUE_EMPTY_MS
    # The listener that queued the mail has exited, so one that is running comes from a later hook.
    has_later_hook = state.heard_at < state.turn_at or peer.waking.is_listening()
    return state.turn not in (Turn.RUNNING, Turn.PROMPTING) and is_quiet and has_later_hook


def _prompts(path: str | None) -> Iterator[str]:
    """Yield the texts from the queue that have lately started a turn, or joined one."""
    for entry in transcript.latest_entries(path, containing=(b"task-notification",)):
        match entry:
            case {"type": "user", "message": {"content": str(text)}} | {"attachment": {"prompt": str(text)}}:
                yield text


def _has_message(text: str, message_id: str) -> bool:
    # A header's first id is the message's own. A later one is that of the message which it answers.
    return names.short(message_id) in re.findall(r"^\[\d+\] \S+ from \S+(?: .*?)?? (msg_\w+)", text, re.MULTILINE)


def _is_ready(peer: LocalPeer) -> bool:
    """Tell whether mail would reach the model. Only the status file also shows a prompt's end, so only it counts."""
    observe(peer)
    return _status(peer).get("status") != "waiting"


def _status(peer: LocalPeer) -> dict[str, Any]:
    path = peer.waking.state.evidence_file
    return files.read_json(Path(path)) if path else {}


def _turn_after(call: HookCall) -> Turn | None:
    event = call.event
    # A clear is followed by a start in the same process, and compaction may come in the middle of a turn.
    if event.get("reason") == "clear" or event.get("source") == "compact":
        return None
    turn = _TURN_AFTER.get(text_of(event, "hook_event_name"))
    if turn is Turn.RUNNING and "agent_id" in event:
        # A subagent may be working after the conversation's own turn has ended.
        return None
    return Turn.LIMITED if turn is Turn.FAILED and event.get("error") in _USAGE_ERRORS else turn
