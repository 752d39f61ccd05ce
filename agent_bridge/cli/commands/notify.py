"""The `notify` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.config import notifier
from agent_bridge.config.notifier import Notifier, Way
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

_NO_DESKTOP = "This machine has no program for desktop notifications, so nothing calls you."
_FIX = "Install notify-send, or set a command: agent-bridge notify --exec CMD"


def notify(
    call: Invocation,
    command: Annotated[
        str | None,
        Option(
            "--exec", metavar="CMD", help="Run this shell command. It gets one line on stdin and in AGENT_BRIDGE_LINE."
        ),
    ] = None,
    desktop: Annotated[bool, Option("--desktop", help="Show a desktop notification (the default).")] = False,
    off: Annotated[bool, Option("--off", help="Never call.")] = False,
    test: Annotated[bool, Option("--test", help="Call now, to try it.")] = False,
) -> None:
    """Show or choose how you are called when a bridge needs you. The choice holds for all your projects."""
    context = call.context
    if (command is not None) + desktop + off > 1:
        raise BridgeError("usage", "--exec, --desktop and --off cannot go together.", "Give one of them.")
    if command is not None and not command.strip():
        raise BridgeError("usage", "--exec needs a command.", "To turn calls off, give --off.")
    if command or desktop or off:
        notifier.save(context, Notifier(Way.COMMAND, command) if command else Notifier(Way.OFF if off else Way.DESKTOP))
    chosen = notifier.load(context)
    is_missing = chosen.way is Way.DESKTOP and not chosen.is_available(context)
    lines = [_described(chosen)]
    if test:
        if not chosen.is_available(context):
            raise BridgeError("notify_failed", _NO_DESKTOP if is_missing else "Calls are turned off.", _FIX)
        chosen.call(context, "This is a test of agent-bridge notify.")
        lines.append("The test was sent, and its program reported no error.")
    warnings = [f"{_NO_DESKTOP} {_FIX}"] if is_missing else []
    call.output.show({"way": chosen.way, "command": chosen.command, "warnings": warnings}, lines, warnings)


def _described(chosen: Notifier) -> str:
    if chosen.command:
        return f"You are called by: {wording.escape(chosen.command)}"
    return "You are not called." if chosen.way is Way.OFF else "Calls go to the desktop."
