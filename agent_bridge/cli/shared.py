"""What several commands need."""

import math
import os
import shlex
import stat
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import caller, inputs, ring_link, shell_signs, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.guards import own_agents
from agent_bridge.client.payload import Redirected
from agent_bridge.client.plain import Renderer
from agent_bridge.client.records import Message
from agent_bridge.integrations import allow_rules, hook
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox

from . import output

END_TURN = "end your turn; mail will wake you"
_HEADER_STYLES = {"user": "bold magenta", "bridge": "bold yellow", "peer": "bold cyan"}


def seconds(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise BadParameter("it must be a number of seconds.")
    return value


MaxBody = Annotated[int | None, Option(min=0, help="Cut longer bodies. By default 3000 characters.")]
Timeout = Annotated[
    float | None, Option(min=0, callback=seconds, help="Seconds until exit 2. By default 21600, or 540 unattended.")
]


def at_most_one(flags: dict[str, object]) -> None:
    if all(value is not None for value in flags.values()):
        raise BridgeError("usage", f"{' and '.join(flags)} cannot go together.", "Give one of them.")


def duration(flag: str, typed: str) -> timedelta:
    if (ms := wording.read_span(typed)) is None:
        raise BridgeError("usage", f"{flag} takes a number and a unit.", "Such as 90s, 30m, 2h or 1d.")
    return timedelta(milliseconds=ms)


def given_body(text: str | None, file: str | None, flag: str = "--body") -> str | Path | None:
    at_most_one({flag: text, f"{flag}-file": file})
    if file != "-":
        return text if file is None else Path(file)
    if sys.stdin is None:
        raise BridgeError("usage", f"{flag}-file - needs an open stdin.", "Pipe the text in.")
    return inputs.body_from_stream(sys.stdin.buffer, "stdin")


def outgoing_body(text: str | None, file: str | None, flag: str = "--body") -> str | Path | Redirected | None:
    """Like `given_body`, for text that leaves this machine. It keeps what the file gate needs to know."""
    given = given_body(text, file, flag)
    if text:
        warn_if_mangled(text, f"Use {flag}-file for exact text.")
    if file == "-" and isinstance(given, str) and (path := _file_behind_stdin()):
        return Redirected(given, path)
    return given


def warn_if_mangled(text: str, fix: str) -> None:
    if sign := shell_signs.mangling(text):
        output.invocation.warnings.append(f"The text {sign}. It is taken as written. {fix}")


def _file_behind_stdin() -> Path | None:
    if not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode):
        return None
    from agent_bridge.system import processes  # psutil is slow to load, and stdin is rarely a file.

    return processes.path_of_descriptor(sys.stdin.fileno())


def open_bridge() -> Bridge:
    bridge = Bridge.open(peer=output.invocation.peer)
    act_as(home_of(bridge))
    return bridge


def act_as(home: Home) -> None:
    """Tell a peer who is running this command, and refuse a caller that may not be that peer."""
    invocation = output.invocation
    is_routine = allow_rules.is_routine(invocation.command) and not invocation.is_confirmed
    home.caller = caller.of_command(is_routine=is_routine)
    own_agents.refuse_acting_as(home)


def home_of(bridge: Bridge) -> Home:
    return courier_of(bridge).home


def next_step(line: str) -> str:
    return output.command(f"next: {line}")


def how_to_listen(home: Home) -> str:
    """For the agent that is running this command."""
    if home.has_ring() or hook.will_listen(home):
        return END_TURN
    if "CODEX_THREAD_ID" in os.environ:
        return f"have your user run, in their own terminal in this project: {ring_link.ring_line(home)}"
    return home.command("wait")


def refuse_in_sandbox(*, even_with_network: bool = False) -> None:
    """For commands that a ring cannot carry out."""
    if not (sandbox.is_present() if even_with_network else sandbox.blocks_network()):
        return
    arguments = [argument for argument in output.invocation.arguments if argument != "--json"]
    line = f"agent-bridge {shlex.join(arguments)}"
    if "CODEX_THREAD_ID" in os.environ and {"host", "connect"} & set(arguments):
        line += f" && {ring_link.ring_line(None)}"
    raise BridgeError(
        "sandbox",
        "This cannot work inside a sandbox.",
        f"Have your user run, in their own terminal in this project: {line}",
    )


def message_lines(renderer: Renderer, messages: Sequence[Message]) -> list[str]:
    lines: list[str] = []
    for number, message in enumerate(messages, 1):
        header, body, *files = renderer.render(message).lines(number)
        lines.append(output.styled(header, "bold" if message.direction == "out" else _HEADER_STYLES[message.origin]))
        lines.append(output.styled(body, "json" if message.is_json else ""))
        lines += (output.styled(file, "dim") for file in files)
    return lines
