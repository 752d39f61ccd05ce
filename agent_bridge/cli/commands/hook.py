"""The `hook` command."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias

from typer import Exit, Option

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.cli.command_table import COMMANDS
from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents import conversations
from agent_bridge.coding_agents.clients import claude_hook
from agent_bridge.coding_agents.table import CLIENTS
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Message

_WAKE = 2
_Name: TypeAlias = Literal[tuple(name for name, row in CLIENTS.items() if row.conversation)]  # type: ignore[valid-type]


def hook(
    call: Invocation,
    client: Annotated[_Name | None, Option(help="Whose event is on stdin. By default, Claude Code's Stop.")] = None,
    listen: Annotated[bool, Option("--listen", help="Then stay, and wake the conversation when it has mail.")] = False,
) -> None:
    """The hook that `setup` installs in a coding agent. It records what the turn is doing, and wakes it for mail."""
    hook_call = _HookCall(call, may_listen=listen)
    handle = conversations.hook_module(client).handle if client else claude_hook.handle_stop_alone
    try:
        wakes = handle(hook_call)
    except BridgeError as error:
        if error.code == "agent_gone":
            return
        # A plain BridgeError exits 1. A client shows any exit but 0 and 2 to the user, who alone can mend this.
        raise BridgeError(error.code, error.message, error.fix) from error
    if wakes:
        raise Exit(_WAKE)


class _HookCall:
    """An invocation, as a `HookCall`."""

    def __init__(self, call: Invocation, *, may_listen: bool) -> None:
        self._call = call
        self.context = call.context
        self.event: Mapping[str, Any] = _event(call)
        self.command_names: Sequence[str] = COMMANDS
        self.may_listen = may_listen

    @property
    def project(self) -> Project:
        return self._call.project

    def answer(self, fields: Mapping[str, object]) -> None:
        self._call.output.show(fields, [json.dumps(fields)])

    def say(self, lines: Sequence[str]) -> None:
        self._call.output.to_stderr(lines)

    def ring(self, line: str) -> None:
        self._call.output.to_stderr_now(line)

    def flush(self, peer: LocalPeer, messages: Sequence[Message]) -> None:
        self._call.flush_mail(peer, messages, exit_code=_WAKE)

    def start_daemon(self, peer: LocalPeer) -> None:
        self._call.daemon.start_for_listener(peer)

    def join_new_daemon(self) -> None:
        self._call.daemon.join_if_new()


def _event(call: Invocation) -> dict[str, Any]:
    """Return what the client wrote to stdin."""
    stdin = call.stdin
    if stdin is None or stdin.isatty():
        return {}
    try:
        event = json.loads(stdin.buffer.read())
    except (ValueError, OSError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}
