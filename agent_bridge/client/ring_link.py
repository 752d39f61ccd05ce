"""How a process in a sandbox gets the ring, which runs outside it, to go to the relay. Files are all they share."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.protocol.wire import Presence
from agent_bridge.system import files

from .folder import Home

_STEP_SECONDS = 0.02
# A sync and the largest upload, at their time limits.
_ANSWER_SECONDS = 45


def ring_line(home: Home | None) -> str:
    """The line that starts a ring for the agent that is running this command."""
    thread = os.environ.get("CODEX_THREAD_ID", "")
    arguments = f"ring codex --thread {thread}" if thread.replace("-", "").isalnum() else "ring codex"
    return home.command(arguments) if home else f"agent-bridge {arguments}"


def sandboxed(home: Home | None) -> Unreachable:
    if "CODEX_SANDBOX_NETWORK_DISABLED" in os.environ:
        fix = f"Have your user run, in their own terminal in this project: {ring_line(home)}"
    else:
        fix = 'Have your user add "agent-bridge *" to sandbox.excludedCommands in Claude Code\'s settings.'
    return Unreachable("sandbox", "This sandbox cannot reach the relay.", fix)


def ask(home: Home) -> list[Presence]:
    """Have the ring fetch, flush and report. Raises what it met."""
    if not home.has_ring():
        raise sandboxed(home)
    question = files.make_folder(home.path / "asks") / f"{os.urandom(8).hex()}.ask"
    answer, deadline = question.with_suffix(".answer"), time.monotonic() + _ANSWER_SECONDS
    files.write(question, b"", durable=False)
    try:
        while not (said := files.read_json(answer)):
            if not home.has_ring():
                raise sandboxed(home)
            if time.monotonic() > deadline:
                raise Unreachable("ring_silent", "The ring does not answer.", "Have your user start it again.")
            time.sleep(_STEP_SECONDS)
    finally:
        for path in (question, answer):
            with suppress(OSError):
                path.unlink()
    if error := said.get("error"):
        raise (Unreachable if said["unreachable"] else BridgeError)(*error)
    return [Presence(*presence) for presence in said["presence"]]


def answer(home: Home, sync: Callable[[], Iterable[Presence]]) -> None:
    """For the ring. One trip to the relay answers everyone who had asked before it."""
    questions = list(home.path.glob("asks/*.ask"))
    if not questions:
        return
    said: dict[str, object]
    try:
        said = {"presence": list(sync())}
    except BridgeError as error:
        said = {"error": [error.code, error.message, error.fix], "unreachable": isinstance(error, Unreachable)}
    for question in questions:
        with suppress(OSError):
            question.unlink()
            files.write_json(question.with_suffix(".answer"), said, durable=False)
