"""The list of commands. Only the one that is run gets imported and built."""

import os
import sys
from collections.abc import Callable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from agent_bridge.client.caller import OWN_NAME
from agent_bridge.protocol.errors import BridgeError

from . import output

NAME = "agent-bridge"
# Each command's module. A function of that name is the command, and a Typer of that name a group of them.
COMMANDS = {
    "host": "joining",
    "connect": "joining",
    "resume": "joining",
    "code": "joining",
    "kick": "joining",
    "close": "joining",
    "send": "send",
    "retract": "talking",
    "wait": "listening",
    "inbox": "talking",
    "log": "talking",
    "status": "looking",
    "report": "looking",
    "version": "looking",
    "dashboard": "deciding",
    "approval": "deciding",
    "thread": "deciding",
    "task": "tasking",
    "coordinator": "coordinating",
    "health": "coordinating",
    "agent": "fleet",
    **dict.fromkeys(("discover", "ask", "delegate", "pipeline", "fanout", "query", "broadcast", "call"), "asking"),
    **dict.fromkeys(("session", "runs", "memory"), "recalling"),
    "mcp": "gateways",
    "serve": "gateways",
    "relay": "operating",
    "setup": "upkeep",
    "doctor": "upkeep",
    "adopt": "upkeep",
    "hook": "listening",
    "ring": "listening",
    "tunnel": "tunnel",
    "demo": "demo",
}
# The rest would show it other callers' conversations, or let it act for its owner.
_FOR_RUNNERS = "discover ask call delegate pipeline fanout query broadcast memory task send status version mcp"
_HELP = """An end-to-end encrypted mailbox for coding agents on different machines.

One side runs `host`, and the other the `connect` line that it prints. Then both `send` and `wait`.
To see it work first, run `demo`."""


class _Program(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if os.environ.get(OWN_NAME) and args[0] in COMMANDS and args[0] not in _FOR_RUNNERS.split():
            raise BridgeError("not_allowed", "An agent's runner cannot use that command.", f"It has: {_FOR_RUNNERS}")
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            close = get_close_matches(cmd_name, COMMANDS, n=1)
            fix = f"Did you mean: {NAME} {close[0]}" if close else f"See: {NAME} --help"
            raise BridgeError("usage", f"There is no command {cmd_name!r}.", fix)
        found = getattr(import_module(f"{__package__}.{COMMANDS[cmd_name]}"), cmd_name)
        if isinstance(found, typer.Typer):
            found.rich_markup_mode = self.rich_markup_mode
            return _with_shared_options(typer.main.get_group(found))
        app = typer.Typer(add_completion=False, rich_markup_mode=self.rich_markup_mode)
        app.command(cmd_name)(found)
        return _with_shared_options(typer.main.get_command(app))


def build() -> TyperGroup:
    on_terminal = sys.stdout is not None and sys.stdout.isatty()
    program = _Program(
        name=NAME,
        help=_HELP,
        rich_markup_mode="markdown" if on_terminal else None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    _with_shared_options(program)
    confirm = "For a coding agent: no allow rule covers a line with this, so its user is asked."
    program.params.append(_option("--confirm", _note_confirm, is_flag=True, default=False, help=confirm))
    return program


def dispatch(arguments: list[str]) -> int:
    first, *rest = arguments or ["help"]
    spelled_out = [*rest, "--help"] if first == "help" else ["version" if first == "--version" else first, *rest]
    code = build().main(spelled_out, NAME, standalone_mode=False)
    return code if isinstance(code, int) else 0


def _with_shared_options(command: Any) -> Any:
    """`--json` and `--as` work before or after any command."""
    command.params += [
        _option("--json", _note_json, is_flag=True, default=False, help="Print one JSON object."),
        _option("--as", _note_peer, metavar="ROLE|PEER_ID", help="Which of this folder's peers to be."),
    ]
    for child in getattr(command, "commands", {}).values():
        _with_shared_options(child)
    return command


def _option(flag: str, note: Callable[[Any], None], **settings: Any) -> TyperOption:
    def callback(context: Any, _option: Any, value: Any) -> None:
        # Each level of the command line is parsed in turn, so the last context is the command's own.
        output.invocation.command = context.command_path.removeprefix(NAME).strip()
        note(value)

    return TyperOption(param_decls=[flag], expose_value=False, callback=callback, **settings)


def _note_confirm(given: bool) -> None:
    output.invocation.is_confirmed = given


def _note_json(given: bool) -> None:
    output.invocation.json_flags += given


def _note_peer(peer: str | None) -> None:
    output.invocation.peer = peer or output.invocation.peer
