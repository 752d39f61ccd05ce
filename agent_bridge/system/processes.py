"""Starting a process that outlives its command, and ending one only when it is provably ours."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from .context import Context
from .descriptors import allow_many_connections as allow_many_connections

_GRACE_SECONDS = 2
# A process may start another between being found and being killed.
_SWEEPS = 5
# Linux's number for the clock, which `time` lacks in a Python built with old headers, such as some of conda's.
_CLOCK_BOOTTIME = 7
_SHELLS_AND_WRAPPERS = "sh ash dash bash zsh fish ksh csh tcsh cmd powershell pwsh env nohup setsid timeout sudo uv uvx"
# Windows has no `exec`, so what pip, uv or pipx installs under these names stays as the parent of our Python.
_WINDOWS_LAUNCHERS = "agent-bridge bridge py pyw pipx winpty"
_DETACHED_FLAGS = 0
if sys.platform == "win32":
    _DETACHED_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP


class Watched:
    """One process, told apart from any later one that is given its number."""

    def __init__(self, pid: int, born: float | None = None) -> None:
        """With `born`, it is the process that started then, and else whichever has the number now."""
        self._process: psutil.Process | None = None
        with suppress(psutil.Error, ValueError, OverflowError):
            if pid and (born is None or born == birth(pid)):
                self._process = psutil.Process(pid)

    def lives(self) -> bool:
        """Tell whether it still runs. A zombie does not, and one that may not be looked at is taken to."""
        if self._process is None:
            return False
        try:
            return self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.AccessDenied)


def first_ancestor_that_is_no_shell(pid: int) -> int:
    """Return the program that ran a process. A shell or a wrapper in between may exit without that meaning anything."""
    with suppress(psutil.Error):
        child = psutil.Process(pid)
        # One step at a time, since a process above the program may end, or refuse to be looked at.
        while parent := child.parent():
            if not (_is_shell_or_wrapper(parent) or _is_launcher(parent, child)):
                return parent.pid
            child = parent
    return 0


def start_detached(module: str, arguments: Sequence[str], folder: Path, context: Context) -> subprocess.Popen[bytes]:
    """Start a module in a session of its own.

    It holds none of the caller's stdio, or a coding agent's shell tool would wait for it to end.
    """
    return subprocess.Popen(
        module_command(module, arguments),
        cwd=folder,
        env=context.child_env(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=_DETACHED_FLAGS,
    )


def run_module(
    module: str, arguments: Sequence[str], folder: Path, context: Context, timeout: float
) -> subprocess.CompletedProcess[bytes]:
    """Run a module to its end, and return what it printed."""
    return subprocess.run(
        module_command(module, arguments),
        cwd=folder,
        env=context.child_env(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout,
        start_new_session=True,
        creationflags=_DETACHED_FLAGS,
    )


def module_command(module: str, arguments: Sequence[str], python: str = sys.executable) -> list[str]:
    # The -P flag is there so that a file in the working folder cannot take the place of a module.
    return [python, "-P", "-m", module, *arguments]


def reap_later(child: subprocess.Popen[bytes]) -> None:
    """Collect a child when it ends. It would otherwise stay a zombie while a program that uses the API runs."""
    threading.Thread(target=child.wait, daemon=True).start()


def end_holder(pid: int, lock: Path, grace: float = _GRACE_SECONDS) -> None:
    """End a process if it has this lock file open. A pid from a file may be anyone's by now."""
    with suppress(psutil.Error, OSError, ValueError):
        process = psutil.Process(pid)
        if process != psutil.Process() and _has_open(process, lock):
            _end(process, grace)


def path_of_descriptor(descriptor: int) -> Path | None:
    """Return the path of a regular file that this process has open, unless it has been deleted."""
    wanted = os.fstat(descriptor)
    for file in psutil.Process().open_files():
        with suppress(OSError):
            if os.path.samestat(Path(file.path).stat(), wanted):
                return Path(file.path)
    return None


def birth(pid: int) -> float | None:
    """Return when a process started, which tells it from a later one that was given the same number."""
    try:
        return psutil.Process(pid).create_time()
    except (psutil.Error, ValueError):
        return None


def age(pid: int) -> float:
    """Return the seconds since a process started, or zero if it has gone."""
    born = birth(pid)
    if born is None:
        return 0
    if sys.platform == "linux":
        # There, psutil counts from a boot time that is rounded to a whole second.
        return max(0, time.clock_gettime(_CLOCK_BOOTTIME) - (born - psutil.boot_time()))
    return max(0, time.time() - born)


def arguments_of(pid: int) -> list[str]:
    with suppress(psutil.Error, ValueError):
        return psutil.Process(pid).cmdline()
    return []


def children_of(pid: int) -> list[int]:
    with suppress(psutil.Error, ValueError):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def open_paths(pid: int) -> list[Path]:
    with suppress(psutil.Error, ValueError):
        return [Path(file.path) for file in psutil.Process(pid).open_files()]
    return []


def environment_of(pid: int, born: float | None) -> dict[str, str] | None:
    """Return the variables that a process was started with, if it is still the one that started at `born`."""
    with suppress(psutil.Error, OSError, ValueError):
        process = psutil.Process(pid)
        if pid and process.create_time() == born:
            return process.environ() or None
    return None


def resident_bytes(pid: int) -> int | None:
    with suppress(psutil.Error, ValueError):
        return psutil.Process(pid).memory_info().rss
    return None


def is_suspended(pid: int) -> bool:
    with suppress(psutil.Error, ValueError):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False


def end_if_same(pid: int, born: float) -> None:
    """End a process if it is still the one that started at `born`."""
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(pid)
        if pid and process.create_time() == born:
            _end(process)


def kill_marked(variable: str, marks: Collection[str]) -> None:
    """Kill every process that has one of these words in that variable, and their children.

    That finds one that has left its parent and its group, and what a crash of ours left behind.
    """
    for _ in range(_SWEEPS):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                words = process.environ().get(variable, "").split()
                if process.pid != os.getpid() and any(word in marks for word in words):
                    found += [process, *process.children(recursive=True)]
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        if not found:
            return


def kill_children() -> None:
    """Kill every descendant of this process."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


def _is_shell_or_wrapper(process: psutil.Process) -> bool:
    return _name_of(process) in _SHELLS_AND_WRAPPERS.split()


def _is_launcher(parent: psutil.Process, child: psutil.Process) -> bool:
    """Tell whether a Windows process is there only to run its child and pass on the exit code."""
    if sys.platform != "win32":
        return False
    name = _name_of(parent)
    if name.startswith("python"):
        # A virtual environment's python.exe runs the real one with the same arguments. Any other may be an agent.
        with suppress(psutil.AccessDenied):
            return parent.cmdline()[1:] == child.cmdline()[1:]
    return name in _WINDOWS_LAUNCHERS.split()


def _name_of(process: psutil.Process) -> str:
    # A login shell's name starts with a dash.
    return process.name().lower().lstrip("-").removesuffix(".exe")


def _has_open(process: psutil.Process, path: Path) -> bool:
    """Tell whether a process has a file open, by whichever spelling: macOS and Windows ignore case."""
    wanted = path.stat()
    for file in process.open_files():
        with suppress(OSError):
            if os.path.samestat(Path(file.path).stat(), wanted):
                return True
    return False


def _end(process: psutil.Process, grace: float = _GRACE_SECONDS) -> None:
    """Ask a process to end, and kill it if it has not after `grace` seconds."""
    process.terminate()
    # psutil's own wait would count a zombie as alive until someone else has reaped it.
    watched = Watched(process.pid)
    deadline = time.monotonic() + grace
    while watched.lives():
        if time.monotonic() > deadline:
            process.kill()
            return
        time.sleep(0.01)
