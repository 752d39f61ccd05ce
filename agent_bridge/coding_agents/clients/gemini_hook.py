"""Gemini CLI's hook. The client waits for each run, so none can listen. It keeps background doorbells going instead.

Each ring uses one doorbell up, and a turn that is cut short starts no other. So when the model starts one, the hook
has the client start spares as well, which costs no tokens.
"""

import re
import shlex
from itertools import islice
from typing import Any

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents import hooks, transcript
from agent_bridge.coding_agents.client import PROGRAM, Conversation
from agent_bridge.coding_agents.hooks import HookCall, text_of
from agent_bridge.coding_agents.listening import DOORBELLS
from agent_bridge.states import Turn
from agent_bridge.system import clock, processes

from . import gemini

_SHELL_TOOL = "run_shell_command"
# `bridge` is a common word, so it counts only before one of this program's commands, or what a shell may make one of.
# Windows and macOS find a program by its name in any case, and PowerShell takes typographic quotes for plain ones.
_QUOTES = "\"'\u2018-\u201e"
_NAME = r"(?<![\w.-])(?i:(?:agent[-_])?bridge(?:\.exe)?)"
_NAME_AND_FLAGS = rf"{_NAME}[{_QUOTES}]*\s+(?:--as[ =]\S+\s+|-\S+\s+)*[{_QUOTES}\\]*"
_SPARE = re.compile(r"agent-bridge doorbell (\d+)")
_PLAIN_WORDS = re.compile(r"[\w .=-]+")
_ONLY_IN_FOREGROUND = (
    "A background command's output arrives as your user's words, and this one could print a peer's."
    " Run it in the foreground. Only a plain `agent-bridge wait` or `approval wait` goes in the background."
)
# A process that starts this soon after a prompt opens is the prompt's own hook.
_OWN_HOOK_SECONDS = 1.0
# Holding a turn's end back shows the user a warning, so it is done only to keep one spare.
_FEWEST_AT_TURNS_END = 2


def handle(call: HookCall) -> bool:
    name = text_of(call.event, "hook_event_name")
    conversation = gemini.conversation_of_parent(call.context, text_of(call.event, "session_id"))
    if conversation is None or not conversation.session:
        return False
    if name == "BeforeTool":
        if _could_print_mail_as_user(call):
            call.answer({"decision": "deny", "reason": _ONLY_IN_FOREGROUND})
        return False
    # A doorbell wakes whichever conversation its process shows.
    peer = hooks.adopted_peer(call, conversation, follows_process=True)
    if peer is None:
        if name == "SessionStart" and (greeting := hooks.greeting_for_outsider(call)):
            call.answer(greeting.as_answer(name))
        return False
    observe(peer)
    _act(call, peer, conversation, name)
    return False


def observe(peer: LocalPeer) -> None:
    """Read the transcript and the processes. No hook runs after Esc, or when a prompt is answered."""
    state = peer.waking.state
    if state.turn not in (Turn.RUNNING, Turn.PROMPTING) or not peer.waking.is_conversation_open():
        return
    entries = _entries_of_turn(peer)
    cancelled = next((n for n, entry in enumerate(entries) if entry.get("content") == "Request cancelled."), None)
    now = clock.now_ms()
    if cancelled is not None:
        before = entries[cancelled + 1 : cancelled + 2]
        with peer.waking.changing_state():
            is_news = peer.waking.state.turn is not Turn.INTERRUPTED
            # Esc during a request drops the whole turn from the history. During a tool or a prompt, the turn stays.
            if is_news and not any("toolCalls" in entry for entry in before):
                peer.waking.recall_unanswered(since=state.turn_started_at)
            peer.waking.note_turn(Turn.INTERRUPTED, now)
    elif state.turn is Turn.PROMPTING:
        open_for = (now - state.turn_at) / 1000
        ages = map(processes.age, processes.children_of(state.agent_pid or 0))
        if any(_OWN_HOOK_SECONDS < age < open_for - _OWN_HOOK_SECONDS for age in ages):
            peer.waking.note_turn(Turn.RUNNING, now)


def _act(call: HookCall, peer: LocalPeer, conversation: Conversation, name: str) -> None:
    state = peer.waking.state
    is_first = state.turn is None
    hooks.record(call, peer, conversation, _turn_after(call, peer, name), is_awaited=True)
    state.evidence_file = text_of(call.event, "transcript_path") or None
    if is_first or name == "BeforeAgent":
        state.turn_started_at = state.turn_at if is_first else clock.now_ms()
    if peer.ended:
        return
    if name in ("SessionStart", "PreCompress"):
        # Context that is given now would be dropped.
        state.needs_brief = True
    elif name == "BeforeAgent" and state.needs_brief:
        state.needs_brief = False
        call.answer(hooks.pointer_to_brief(peer).as_answer(name))
    elif name == "AfterTool":
        _start_spare(call, peer)
    elif name == "AfterAgent" and _should_ask_for_doorbell(call, peer):
        line = f"{hooks.NOT_THE_USER} start this in the background, and end your turn: {peer.command('wait')}"
        call.answer({"decision": "block", "reason": line})


def _turn_after(call: HookCall, peer: LocalPeer, name: str) -> Turn | None:
    event = call.event
    match name:
        case "BeforeAgent":
            return Turn.RUNNING
        case "AfterTool":
            # This also comes after Esc has ended the turn.
            return Turn.RUNNING if peer.waking.state.turn in (None, Turn.PROMPTING) else None
        case "Notification":
            return Turn.PROMPTING if event.get("notification_type") == "ToolPermission" else None
        case "AfterAgent":
            return _failure(peer) or Turn.IDLE
        case "SessionStart":
            return Turn.IDLE
        case "SessionEnd":
            return None if event.get("reason") == "clear" else Turn.CLOSED
    return None


def _failure(peer: LocalPeer) -> Turn | None:
    errors = [str(entry.get("content")) for entry in _entries_of_turn(peer) if entry.get("type") == "error"]
    if not errors:
        return None
    return Turn.LIMITED if re.search(r"\b429\b|quota|usage limit", errors[0], re.IGNORECASE) else Turn.FAILED


def _entries_of_turn(peer: LocalPeer) -> list[dict[str, Any]]:
    """Return the last entries that the running turn has added to the transcript, the latest first."""
    state = peer.waking.state
    entries = islice(transcript.latest_entries(state.evidence_file, containing=(b'"timestamp"',)), 20)
    return [entry for entry in entries if transcript.time_of(entry) >= state.turn_started_at]


def _should_ask_for_doorbell(call: HookCall, peer: LocalPeer) -> bool:
    is_asked_already = bool(call.event.get("stop_hook_active"))
    if is_asked_already or peer.waking.state.turn is not Turn.IDLE:
        return False
    return peer.waking.count_doorbells() < _FEWEST_AT_TURNS_END and not peer.conversation.is_resting()


def _start_spare(call: HookCall, peer: LocalPeer) -> None:
    """After a doorbell has been started, have another started, until there are enough."""
    tool_input = _background_input(call)
    words = _words(text_of(tool_input, "command"))
    if words[:2] != [PROGRAM, "wait"] or "--timeout" in " ".join(words):
        return
    numbered = _SPARE.fullmatch(text_of(tool_input, "description"))
    # The one that has just been started may not have been counted yet.
    count = max(int(numbered[1]) if numbered else 1, peer.waking.count_doorbells())
    if count < DOORBELLS:
        arguments = {
            "command": shlex.join(words),
            "is_background": True,
            "description": f"{PROGRAM} doorbell {count + 1}",
        }
        request = {"name": _SHELL_TOOL, "args": arguments}
        call.answer({"hookSpecificOutput": {"hookEventName": "AfterTool", "tailToolCallRequest": request}})


def _could_print_mail_as_user(call: HookCall) -> bool:
    command = text_of(_background_input(call), "command")
    if not re.search(rf"{_NAME_AND_FLAGS}(?:[$`(@]|(?:{'|'.join(call.command_names)})(?![\w.:/-]))", command):
        return False
    words = _words(command)
    if words[:3] == [PROGRAM, "approval", "wait"]:
        return "--json" in words
    timeouts = re.findall(r"--timeout[ =]+(\S*)", command)
    return words[:2] != [PROGRAM, "wait"] or "--json" in words or not all(map(_is_positive, timeouts))


def _is_positive(number: str) -> bool:
    try:
        return float(number) > 0
    except ValueError:
        return False


def _background_input(call: HookCall) -> dict[str, Any]:
    match call.event:
        case {"tool_name": str(tool), "tool_input": {"is_background": True} as given} if tool == _SHELL_TOOL:
            return dict(given)
    return {}


def _words(command: str) -> list[str]:
    """Return the words of one simple command, and none for anything that a shell would do more with."""
    return command.split() if _PLAIN_WORDS.fullmatch(command) else []
