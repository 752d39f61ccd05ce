"""How a process in a sandbox gets a courier outside it to go to the relay. Files are all that they share.

The courier is the folder's daemon, or where none runs, the ring.
"""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.protocol.wire import Presence
from agent_bridge.system import files
from agent_bridge.system.context import Context

_STEP_SECONDS = 0.02
# This is enough for a sync and the largest upload, each at its time limit.
_ANSWER_SECONDS = 45


def ring_line(context: Context, peer_dir: PeerDir | None) -> str:
    """Return the line that starts a ring for the agent that is running this command."""
    thread = context.env.get("CODEX_THREAD_ID", "")
    arguments = f"ring codex --thread {thread}" if thread.replace("-", "").isalnum() else "ring codex"
    return peer_dir.command(arguments) if peer_dir else f"agent-bridge {arguments}"


def sandboxed(context: Context, peer_dir: PeerDir | None) -> Unreachable:
    if "CODEX_SANDBOX_NETWORK_DISABLED" in context.env:
        fix = f"Have your user run, in their own terminal in this project: {ring_line(context, peer_dir)}"
    else:
        fix = (
            "Have your user run `agent-bridge up` in their own terminal in this project,"
            ' or add "agent-bridge *" to sandbox.excludedCommands in Claude Code\'s settings.'
        )
    return Unreachable("sandbox", "This sandbox cannot reach the relay.", fix)


def ask(peer_dir: PeerDir) -> list[Presence]:
    """Have the courier fetch, flush and report. Returns the presence that it heard, or raises the error that it met."""
    if not peer_dir.has_courier():
        raise sandboxed(peer_dir.context, peer_dir)
    question = files.make_folder(peer_dir.path / "asks") / f"{os.urandom(8).hex()}.ask"
    answer_path = question.with_suffix(".answer")
    files.write(question, b"", durable=False)
    try:
        answered = _await_answer(peer_dir, answer_path)
    finally:
        for path in (question, answer_path):
            with suppress(OSError):
                path.unlink()
    if error := answered.get("error"):
        kind = Unreachable if answered["unreachable"] else BridgeError
        raise kind(*error)
    return [Presence(*presence) for presence in answered["presence"]]


def has_questions(peer_dir: PeerDir) -> bool:
    folder = peer_dir.path / "asks"
    return folder.is_dir() and any(folder.glob("*.ask"))


def answer(peer_dir: PeerDir, sync: Callable[[], Iterable[Presence]]) -> None:
    """Answer, as the courier, everyone who has asked so far, with one trip to the relay."""
    questions = list(peer_dir.path.glob("asks/*.ask"))
    if not questions:
        return
    content: dict[str, object]
    try:
        content = {"presence": list(sync())}
    except BridgeError as error:
        content = {"error": [error.code, error.message, error.fix], "unreachable": isinstance(error, Unreachable)}
    for question in questions:
        with suppress(OSError):
            question.unlink()
            files.write_json(question.with_suffix(".answer"), content, durable=False)


def _await_answer(peer_dir: PeerDir, path: Path) -> dict[str, Any]:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while True:
        if answered := files.read_json(path):
            return answered
        if not peer_dir.has_courier():
            raise sandboxed(peer_dir.context, peer_dir)
        if time.monotonic() > deadline:
            cause = "The daemon or ring outside this sandbox does not answer."
            raise Unreachable("ring_silent", cause, "Have your user run `agent-bridge up`, or start the ring again.")
        time.sleep(_STEP_SECONDS)
