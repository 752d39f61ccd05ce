"""The `hook` command."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from typer import Exit

from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents import listening
from agent_bridge.coding_agents.clients import claude, claude_hook
from agent_bridge.protocol.errors import BridgeError

_WAKE = 2


def hook(call: Invocation) -> None:
    """Claude Code's Stop hook, which `setup` installs. It wakes the conversation with the mail."""
    event = _event(call)
    session = event.get("session_id") or claude.session_of(call.context)
    if not session:
        return
    named_places = (event.get("cwd"), call.context.env.get("CLAUDE_PROJECT_DIR"))
    places = [Path(str(place)) for place in named_places if place]
    try:
        peer = claude_hook.adopted_peer(call.project, str(session), [*places, call.context.cwd])
        if peer is None:
            return
        lifeline = listening.Lifeline(call.context, call.daemon.join_if_new)
        call.daemon.start_for_listener(peer)
        flush = partial(call.flush_mail, peer, exit_code=_WAKE)
        wakes = claude_hook.Hook(peer, str(session), lifeline, call.output.to_stderr, flush).run()
    except BridgeError as error:
        if error.code == "agent_gone":
            return
        # A plain BridgeError exits 1. Claude Code shows any exit but 0 and 2 to the user, who alone can mend this.
        raise BridgeError(error.code, error.message, error.fix) from error
    if wakes:
        raise Exit(_WAKE)


def _event(call: Invocation) -> dict[str, Any]:
    """Return what Claude Code wrote to stdin."""
    stdin = call.stdin
    if stdin is None or stdin.isatty():
        return {}
    try:
        event = json.loads(stdin.buffer.read())
    except (ValueError, OSError):
        return {}
    return event if isinstance(event, dict) else {}
