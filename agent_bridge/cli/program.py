"""The list of commands, and the options that they share. Only the command that is run gets imported and built."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib import import_module
from types import MethodType
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from agent_bridge.config import caller
from agent_bridge.protocol.errors import BridgeError

from .invocation import Invocation

NAME = "agent-bridge"
# Each has the module of its name in `commands`. The help lists them in this order.
COMMANDS = (
    *("host", "connect", "resume", "code", "kick", "close"),
    *("up", "down", "ps"),
    *("send", "retract", "wait", "fetch", "inbox", "log", "status", "brief", "report", "prune", "version"),
    *("pause", "unpause", "notify"),
    *("dashboard", "approval", "grant", "thread"),
    *("task", "coordinator", "health"),
    *("agent", "discover", "ask", "delegate", "pipeline", "fanout", "query", "broadcast", "call"),
    *("session", "runs", "memory"),
    *("mcp", "serve", "relay"),
    *("setup", "doctor", "adopt", "hook", "ring", "tunnel", "demo"),
)
# Any other command would show a runner other callers' conversations, or let it act for its owner.
_FOR_RUNNERS = "discover ask call delegate pipeline fanout query broadcast memory task send status version mcp"
_HELP = """An end-to-end encrypted mailbox for coding agents on different machines.

One side runs `host`, and the other the `connect` line that it prints. Then both `send` and `wait`.
To see it work first, run `demo`."""


class Program(TyperGroup):
    """The root command, for one invocation. It builds each subcommand with that invocation bound to it."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(
            name=NAME,
            help=_HELP,
            rich_markup_mode="markdown" if invocation.output.is_terminal else None,
            context_settings={"help_option_names": ["--help", "-h"]},
        )
        self._invocation = invocation
        self._add_shared_options(self)
        confirm = "For a coding agent: no allow rule covers a line with this, so its user is asked."
        self.params.append(self._option("--confirm", self._note_confirm, is_flag=True, default=False, help=confirm))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        is_runner = caller.own_agent(self._invocation.context) is not None
        if is_runner and args[0] in COMMANDS and args[0] not in _FOR_RUNNERS.split():
            raise BridgeError("not_allowed", "An agent's runner cannot use that command.", f"It has: {_FOR_RUNNERS}")
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            close = get_close_matches(cmd_name, COMMANDS, n=1)
            fix = f"Did you mean: {NAME} {close[0]}" if close else f"See: {NAME} --help"
            raise BridgeError("usage", f"There is no command {cmd_name!r}.", fix)
        command = self._build(cmd_name)
        self._add_shared_options(command)
        return command

    def _build(self, name: str) -> Any:
        module = import_module(f"{__package__}.commands.{name}")
        if not hasattr(module, "SUBCOMMANDS"):
            app = typer.Typer(add_completion=False, rich_markup_mode=self.rich_markup_mode)
            app.command(name)(MethodType(getattr(module, name), self._invocation))
            return typer.main.get_command(app)
        group = typer.Typer(name=name, help=module.__doc__, rich_markup_mode=self.rich_markup_mode)
        for subcommand, function in module.SUBCOMMANDS.items():
            group.command(subcommand)(MethodType(function, self._invocation))
        return typer.main.get_group(group)

    def _add_shared_options(self, command: Any) -> None:
        """Let `--json` and `--as` stand before or after any command."""
        command.params += [
            self._option("--json", self._note_json, is_flag=True, default=False, help="Print one JSON object."),
            self._option("--as", self._note_peer, metavar="ROLE|PEER_ID", help="Which of this folder's peers to be."),
        ]
        for child in getattr(command, "commands", {}).values():
            self._add_shared_options(child)

    def _option(self, flag: str, note: Callable[[Any], None], **settings: Any) -> TyperOption:
        def callback(ctx: Any, _option: Any, value: Any) -> None:
            # Each level of the command line is parsed in turn, so the last context is the command's own.
            self._invocation.command = ctx.command_path.removeprefix(NAME).strip()
            if value:
                note(value)

        return TyperOption(param_decls=[flag], expose_value=False, callback=callback, **settings)

    def _note_confirm(self, _: bool) -> None:
        self._invocation.is_confirmed = True

    def _note_json(self, _: bool) -> None:
        self._invocation.output.is_json = True

    def _note_peer(self, peer: str) -> None:
        self._invocation.peer = peer


def dispatch(invocation: Invocation) -> int:
    """Parse the line, run its command, and return the exit code."""
    code = Program(invocation).main(_without_aliases(invocation.arguments), NAME, standalone_mode=False)
    return code if isinstance(code, int) else 0


def _without_aliases(arguments: Sequence[str]) -> list[str]:
    first, *rest = arguments or ["help"]
    if first == "help":
        return [*rest, "--help"]
    if first == "--version":
        return ["version", *rest]
    return [first, *rest]


def usage_error(problem: typer.TyperException) -> BridgeError:
    """Return the parser's complaint with a fix."""
    message = problem.format_message()
    if "No such option" in message and "--confirm" in message:
        return BridgeError("usage", message, f"It goes before the command: {NAME} --confirm COMMAND …")
    ctx = getattr(problem, "ctx", None)
    return BridgeError("usage", message, f"See: {ctx.command_path if ctx else NAME} --help")
