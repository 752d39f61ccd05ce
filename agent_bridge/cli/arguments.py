"""Arguments that several commands take, and checks on them."""

import math
from datetime import timedelta
from typing import Annotated, TextIO

from typer import Argument, BadParameter, Option

from agent_bridge.config import input_files
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

from .output import Output


def seconds(value: float | None) -> float | None:
    """Refuse `nan`, which passes every bound."""
    if value is not None and math.isnan(value):
        raise BadParameter("it must be a number of seconds.")
    return value


Address = Annotated[
    str, Argument(metavar="ADDRESS", help="The host's link, in quotes; or a URL or host[:port]. - reads stdin.")
]
Role = Annotated[str | None, Option(help="This peer's role, such as backend. By default, from the project.")]
DisplayName = Annotated[str | None, Option(help="A display name. The relay can see it.")]
MaxBody = Annotated[int | None, Option(min=0, help="Cut longer bodies. By default 3000 characters.")]
Timeout = Annotated[
    float | None, Option(min=0, callback=seconds, help="Seconds until exit 2. By default 21600, or 540 unattended.")
]


def at_most_one(flags: dict[str, object]) -> None:
    """Raise if all of these flags were given. One that was not is None."""
    if all(value is not None for value in flags.values()):
        raise BridgeError("usage", f"{' and '.join(flags)} cannot go together.", "Give one of them.")


def duration(flag: str, typed: str) -> timedelta:
    ms = wording.read_span(typed)
    if ms is None:
        raise BridgeError(
            "usage", f"{flag} takes a number of up to five digits, and a unit.", "Such as 90s, 30m, 2h or 1d."
        )
    return timedelta(milliseconds=ms)


def pasted_text(stdin: TextIO | None, output: Output, address: str) -> str:
    """Return an `Address` argument as it was typed, or all of stdin if it is a dash."""
    if address != "-":
        return address
    if stdin is None:
        raise BridgeError("usage", "- needs an open stdin.", "Pipe the link in.")
    if not stdin.isatty():
        return input_files.body_from_stream(stdin.buffer, "stdin")
    # Whatever was left unread of a pasted message would go to the shell.
    output.to_stderr(["Paste the invitation. Then press Enter and Ctrl-D, or on Windows Ctrl-Z and Enter."])
    return stdin.read()
