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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import processes, programs, text

from .turn import RUN_ID, Turn

_CHECK_SECONDS = 0.1
_OUTPUT_BYTES = 16 * limits.MIB
# A stream of events repeats every file that the model reads, and wraps each word that it writes.
_STREAM_BYTES = 512 * limits.MIB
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


def run(
    turn: Turn,
    command: Sequence[str],
    stdin: str = "",
    *,
    on_output: Callable[[bytes], None] | None = None,
    keeps_output: bool = True,
) -> Finished:
    """Run a program in the agent's workspace until it exits, or until `turn.check` raises.

    `on_output` gets stdout as it is written. Without `keeps_output` that is its only reader, and it may be far longer.
    """
    name = os.path.basename(command[0])  # noqa: PTH119
    program = find_program(turn, command[0])
    # The streams are files: a process that is left behind would hold a pipe open, and a full pipe stalls its writer.
    with (
        tempfile.TemporaryFile() as stdin_file,
        _followed_file() as (stdout_file, stdout_reader),
        tempfile.TemporaryFile() as stderr_file,
    ):
        stdin_file.write(stdin.encode())
        stdin_file.seek(0)
        try:
            prepared = programs.prepare([program, *command[1:]], turn.environment)
            process = subprocess.Popen(
                prepared,
                shell=isinstance(prepared, str),
                stdin=stdin_file,
                stdout=stdout_file,
                stderr=stderr_file,
                cwd=turn.workspace,
                env=environment(turn),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise cannot_run(name, error) from None

        def follow() -> None:
            check_size(stdout_file, _OUTPUT_BYTES if keeps_output else _STREAM_BYTES)
            check_size(stderr_file)
            if on_output and (written := stdout_reader.read()):
                on_output(written)

        _supervise(turn, process, follow)
        return Finished(name, process.wait(), read(stdout_reader) if keeps_output else "", read(stderr_file))


def find_program(turn: Turn, typed: str) -> str:
    """Return the path of a program on the agent's PATH."""
    program = programs.find(typed, turn.environment)
    if program is None:
        name = wording.escape(os.path.basename(typed))  # noqa: PTH119
        fix = f"Install it, then start the agent again: agent-bridge agent start {turn.agent} --restart"
        raise BridgeError("runner_missing", f"{name} is not on the agent's PATH.", fix)
    return program


def cannot_run(name: str, error: Exception) -> BridgeError:
    """Return the error for a program that the system would not start."""
    return BridgeError("runner_failed", f"Cannot run {name}: {getattr(error, 'strerror', error)}.")


def environment(turn: Turn) -> dict[str, str]:
    """Return a program's variables. Some programs trust `PWD` over their real working folder."""
    return {**turn.environment, "PWD": str(turn.workspace)}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder that only this user can read, for the files that a program is given for one turn."""
    with tempfile.TemporaryDirectory(prefix="agent-bridge-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def write(path: Path, content: str) -> Path:
    """Write a file in a scratch folder, and return its path."""
    path.write_bytes(content.encode(errors="replace"))
    return path


def kill_tree(turn: Turn) -> None:
    """Kill every process that this run has started, also one that has left its parent and its group."""
    run_id = turn.environment[RUN_ID].split()[0]
    processes.kill_marked(RUN_ID, [run_id])


def kill_group(pid: int) -> None:
    """Kill the process group that a program leads."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def check_size(output: IO[bytes], most: int = _OUTPUT_BYTES) -> None:
    """Raise if a program has written too much to a file."""
    if os.fstat(output.fileno()).st_size > most:
        raise BridgeError("runner_failed", f"The runner wrote more than {most // limits.MIB} MiB.")


@contextmanager
def _followed_file() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield a new file opened twice, so that reading it does not move the place at which a program writes."""
    with scratch_folder() as folder, (folder / "out").open("wb") as writer, (folder / "out").open("rb") as reader:
        # Where an open file can be deleted, not even a crash then leaves the output on the disk.
        shutil.rmtree(folder, ignore_errors=True)
        yield writer, reader


def _supervise(turn: Turn, process: subprocess.Popen[bytes], follow: Callable[[], None]) -> None:
    """Wait for the process to exit. Kill it if the run is stopped, or if `follow` raises."""
    # A thread does the waiting, because Popen's own wait with a timeout sleeps for up to 50 ms at a time.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    try:
        waiter.join(_CHECK_SECONDS)
        while waiter.is_alive():
            follow()
            turn.check()
            waiter.join(_CHECK_SECONDS)
    except BaseException:
        kill_tree(turn)
        process.kill()
        raise
    finally:
        kill_group(process.pid)
    follow()


def read(output: IO[bytes]) -> str:
    """Return all the text that a program has written to a file."""
    output.seek(0)
    data = output.read()
    try:
        return text.decode(data)
    except UnicodeDecodeError:
        return data.decode(errors="replace")
