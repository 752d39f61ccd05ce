"""Text that a command is given with a flag, in a file or on stdin."""

import io
import os
import stat
from pathlib import Path
from typing import TextIO

from agent_bridge.api.conversation import Redirected
from agent_bridge.config import input_files
from agent_bridge.protocol.errors import BridgeError

from . import shell_signs
from .arguments import at_most_one
from .invocation import Invocation


def given_body(call: Invocation, text: str | None, file: str | None, flag: str = "--body") -> str | Path | None:
    """Return the value of `FLAG`, the path in `FLAG-file`, or stdin's text if that is a dash."""
    at_most_one({flag: text, f"{flag}-file": file})
    if file != "-":
        return text if file is None else Path(file)
    stdin = call.stdin
    if stdin is None:
        raise BridgeError("usage", f"{flag}-file - needs an open stdin.", "Pipe the text in.")
    return input_files.body_from_stream(stdin.buffer, "stdin")


def outgoing_body(
    call: Invocation, text: str | None, file: str | None, flag: str = "--body"
) -> str | Path | Redirected | None:
    """Like `given_body`, for text that leaves this machine. It keeps what the file gate needs to know."""
    given = given_body(call, text, file, flag)
    if text:
        warn_if_mangled(call, text, f"Use {flag}-file for exact text.")
    if file == "-" and isinstance(given, str) and call.stdin:
        path = _file_behind(call.stdin)
        return Redirected(given, path) if path else given
    return given


def warn_if_mangled(call: Invocation, text: str, fix: str) -> None:
    if sign := shell_signs.mangling(call.context, text):
        call.output.warnings.append(f"The text {sign}. It is taken as written. {fix}")


def _file_behind(stdin: TextIO) -> Path | None:
    # What the command's own process has read from a pipe is in memory.
    if isinstance(stdin.buffer, io.BytesIO) or not stat.S_ISREG(os.fstat(stdin.fileno()).st_mode):
        return None
    from agent_bridge.system import processes  # psutil is slow to load, and stdin is rarely a file.

    return processes.path_of_descriptor(stdin.fileno())
