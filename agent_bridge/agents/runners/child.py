"""Running a program for one turn, with no shell. One that makes itself a daemon goes with the agent."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from agent_bridge.client import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import text

from . import RUN_ID, Turn

_CHECK_SECONDS = 0.1
_OUTPUT_BYTES = 16 * limits.MIB


class Finished(NamedTuple):
    program: str
    code: int
    out: str
    err: str

    def failure(self, said: str | None = None) -> BridgeError:
        words = (said or self.err or self.out).strip()
        how = f"exited with {self.code}" if self.code else "failed"
        # Whole: the keys in it are masked before it is cut.
        return BridgeError("runner_failed", f"{self.program} {how}" + (f": {words[-20_000:]}" if words else "."))


def run(turn: Turn, command: Sequence[str], stdin: str = "") -> Finished:
    name = os.path.basename(command[0])  # noqa: PTH119
    program = shutil.which(command[0], path=turn.environment.get("PATH"))
    if program is None:
        fix = f"Install it, then start the agent again: agent-bridge agent start {turn.agent} --restart"
        raise BridgeError("runner_missing", f"{wording.escape(name)} is not on the agent's PATH.", fix)
    # Files, not pipes: a process that it leaves behind would hold a pipe open, and a full one would stall it.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin.encode())
        given.seek(0)
        try:
            child = subprocess.Popen(
                [program, *command[1:]],
                stdin=given,
                stdout=out,
                stderr=err,
                cwd=turn.workspace,
                env=turn.environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise BridgeError("runner_failed", f"Cannot run {name}: {getattr(error, 'strerror', error)}.") from None
        # Popen's own wait with a timeout sleeps for up to 50 ms at a time.
        exited = threading.Event()
        threading.Thread(target=_await, args=(child, exited), daemon=True).start()
        try:
            while not exited.wait(_CHECK_SECONDS):
                turn.check()
                _check_size(out, err)
        except BaseException:
            from agent_bridge.system import processes

            processes.kill_marked(RUN_ID, turn.environment[RUN_ID].split()[:1])
            child.kill()
            raise
        finally:
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
        _check_size(out, err)
        return Finished(name, child.wait(), _read(out), _read(err))


def _await(child: subprocess.Popen[bytes], exited: threading.Event) -> None:
    child.wait()
    exited.set()


def _check_size(*outputs: IO[bytes]) -> None:
    if any(os.fstat(output.fileno()).st_size > _OUTPUT_BYTES for output in outputs):
        raise BridgeError("runner_failed", f"The runner wrote more than {_OUTPUT_BYTES // limits.MIB} MiB.")


def _read(output: IO[bytes]) -> str:
    output.seek(0)
    data = output.read()
    try:
        return text.decode(data)
    except UnicodeDecodeError:
        return data.decode(errors="replace")
