"""The list of commands, and the options that they share. Only the command that is run gets imported and built."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib import import_module
from types import MethodType
from typing import Any

import typer
from typer._click import Command, HelpFormatter
from typer._click.shell_completion import CompletionItem
from typer.core import TyperGroup, TyperOption

from agent_bridge.config import caller
from agent_bridge.protocol.errors import BridgeError

from .command_table import COMMANDS, GROUPS, ROWS
from .invocation import Invocation

NAME = "agent-bridge"
COMPLETE_VARIABLE = "_AGENT_BRIDGE_COMPLETE"
# Any other command would show a runner other callers' conversations, or let it act for its owner.
_FOR_RUNNERS = "discover ask call delegate pipeline fanout query broadcast memory task send status version mcp"
_HELP = """An end-to-end encrypted mailbox for coding agents on different machines.

One side runs `host`, and the other `connect` with the link that it prints. Then both `send` and `wait`.
Each line below is an example, to be typed after `agent-bridge`."""
_EXAMPLE_COLUMNS = 36


class Program(TyperGroup):
    """The root command, for one invocation. It builds each subcommand with that invocation bound to it."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(
            name=NAME,
            help=_HELP,
            epilog=f"For a command's flags: {NAME} COMMAND --help",
            rich_markup_mode="markdown" if invocation.output.is_terminal else None,
            context_settings={"help_option_names": ["--help", "-h"]},
        )
        self._invocation = invocation
        self._add_shared_options(self)
        confirm = "For a coding agent: no allow rule covers a line with this, so its user is asked."
        self.params.append(self._option("--confirm", self._note_confirm, is_flag=True, default=False, help=confirm))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_help(self, ctx: Any, formatter: HelpFormatter) -> None:
        """Write the first page the same way for a terminal and a pipe, with the commands before the options."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        for heading, rows in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=_EXAMPLE_COLUMNS)
        self.format_options(ctx, formatter)
        self.format_epilog(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: HelpFormatter) -> None:
        """Write nothing, since `format_help` has listed them."""

    def shell_complete(self, ctx: Any, incomplete: str) -> list[CompletionItem]:
        """Complete a command's name from the table, since building every command would take a second."""
        names = [CompletionItem(name, help=row.summary) for name, row in ROWS.items() if name.startswith(incomplete)]
        return names + Command.shell_complete(self, ctx, incomplete)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if ctx.resilient_parsing and args[0] not in COMMANDS:
            # A shell is completing the line, and an error would be printed in the middle of it.
            return None, None, args[1:]
        is_runner = caller.own_agent(self._invocation.context) is not None
        if is_runner and args[0] in COMMANDS and args[0] not in _FOR_RUNNERS.split():
            raise BridgeError("not_allowed", "An agent's runner cannot use that command.", f"It has: {_FOR_RUNNERS}")
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            close = get_close_matches(cmd_name, COMMANDS, n=1)
            fix = f"Did you mean: {NAME} {close[0]}" if close else f"See: {NAME} --help"
            raise BridgeError("usage", _without_codes(f"There is no command {cmd_name!r}."), fix)
        command = self._build(cmd_name)
        command.epilog = f"Example: {NAME} {ROWS[cmd_name].example}"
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
    if invocation.context.env.get(COMPLETE_VARIABLE):
        from typer._completion_classes import completion_init

        completion_init()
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
    message = _without_codes(problem.format_message().replace("\n\t", " "))
    if "No such option" in message and "--confirm" in message:
        return BridgeError("usage", message, f"It goes before the command: {NAME} --confirm COMMAND …")
    ctx = getattr(problem, "ctx", None)
    return BridgeError("usage", message, f"See: {ctx.command_path if ctx else NAME} --help")


def _without_codes(message: str) -> str:
    """Return a complaint that repeats arguments without any pairing code among them."""
    # This loads cryptography, which `--help` does not need.
    from agent_bridge.protocol import links

    return links.without_codes(message)
