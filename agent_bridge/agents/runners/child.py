"""Running a program for one turn, with no shell.

The program's process group is killed when the turn ends. A process that has left the group is killed if the turn is
cancelled, or else when the agent stops.
"""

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

from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import processes, text

from .turn import RUN_ID, Turn

_CHECK_SECONDS = 0.1
_OUTPUT_BYTES = 16 * limits.MIB
# An error keeps far more than is shown, because a key has to be whole to be masked. The run shortens it afterwards.
_ERROR_CHARACTERS = 20_000


class Finished(NamedTuple):
    """A program that has exited, and what it wrote."""

    program: str
    exit_code: int
    stdout: str
    stderr: str

    def failure(self, reason: str | None = None) -> BridgeError:
        """Return the error that reports this as a failed turn. The reason is by default the program's output."""
        outcome = f"exited with {self.exit_code}" if self.exit_code else "failed"
        detail = (reason or self.stderr or self.stdout).strip()
        ending = f": {detail[-_ERROR_CHARACTERS:]}" if detail else "."
        return BridgeError("runner_failed", f"{self.program} {outcome}{ending}")


def run(turn: Turn, command: Sequence[str], stdin: str = "") -> Finished:
    """Run a program in the agent's workspace until it exits, or until `turn.check` raises."""
    name = os.path.basename(command[0])  # noqa: PTH119
    program = shutil.which(command[0], path=turn.environment.get("PATH"))
    if program is None:
        fix = f"Install it, then start the agent again: agent-bridge agent start {turn.agent} --restart"
        raise BridgeError("runner_missing", f"{wording.escape(name)} is not on the agent's PATH.", fix)
    # The streams are files: a process that is left behind would hold a pipe open, and a full pipe stalls its writer.
    with (
        tempfile.TemporaryFile() as stdin_file,
        tempfile.TemporaryFile() as stdout_file,
        tempfile.TemporaryFile() as stderr_file,
    ):
        stdin_file.write(stdin.encode())
        stdin_file.seek(0)
        try:
            process = subprocess.Popen(
                [program, *command[1:]],
                stdin=stdin_file,
                stdout=stdout_file,
                stderr=stderr_file,
                cwd=turn.workspace,
                env=turn.environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise BridgeError("runner_failed", f"Cannot run {name}: {getattr(error, 'strerror', error)}.") from None
        _supervise(turn, process, [stdout_file, stderr_file])
        return Finished(name, process.wait(), _read(stdout_file), _read(stderr_file))


def _supervise(turn: Turn, process: subprocess.Popen[bytes], outputs: Sequence[IO[bytes]]) -> None:
    """Wait for the process to exit. Kill it if the run is stopped or it writes too much."""
    # A thread does the waiting, because Popen's own wait with a timeout sleeps for up to 50 ms at a time.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    try:
        waiter.join(_CHECK_SECONDS)
        while waiter.is_alive():
            turn.check()
            _check_size(outputs)
            waiter.join(_CHECK_SECONDS)
    except BaseException:
        run_id = turn.environment[RUN_ID].split()[0]
        processes.kill_marked(RUN_ID, [run_id])
        process.kill()
        raise
    finally:
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    _check_size(outputs)


def _check_size(outputs: Sequence[IO[bytes]]) -> None:
    if any(os.fstat(output.fileno()).st_size > _OUTPUT_BYTES for output in outputs):
        raise BridgeError("runner_failed", f"The runner wrote more than {_OUTPUT_BYTES // limits.MIB} MiB.")


def _read(output: IO[bytes]) -> str:
    output.seek(0)
    data = output.read()
    try:
        return text.decode(data)
    except UnicodeDecodeError:
        return data.decode(errors="replace")
