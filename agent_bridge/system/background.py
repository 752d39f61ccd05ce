"""A process that outlives its command: a lock that says it lives, a status file, and a log."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import __version__

from . import descriptors, files, locks
from .context import Context

log = logging.getLogger("agent_bridge")

_STEP_SECONDS = 0.02
_START_SECONDS = 120
_STOP_SECONDS = 10


class Background:
    """One named background process: starting and stopping it from a command, and its own start and end.

    It keeps no state in memory, so any thread or process may make one. Only the lock says whether the process lives.
    """

    def __init__(self, folder: Path, name: str, context: Context) -> None:
        self._folder = folder
        self._name = name
        self._context = context
        self.lock = folder / f"{name}.lock"
        self._setup_lock = folder / f"{name}-setup.lock"
        self.status_file = folder / f"{name}.json"
        self.log = folder / f"{name}.log"

    def read(self) -> dict[str, Any]:
        """Return the status file's fields, which may be those of a process that has ended."""
        return files.read_json(self.status_file)

    def update(self, **fields: object) -> None:
        files.write_json(self.status_file, self.read() | fields)

    def pid(self) -> int | None:
        """Return the process's id, once it is ready and for as long as it lives."""
        pid = self.read().get("pid")
        return pid if isinstance(pid, int) and pid and locks.is_held(self.lock) else None

    def is_outdated(self) -> bool:
        """Tell whether it runs, and on another version of this program."""
        return bool(self.pid()) and self.read().get("version") != __version__

    # For commands.

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep out other commands that start or stop the process."""
        lock = locks.Lock(self._setup_lock)
        if not lock.acquire(timeout=_START_SECONDS):
            raise BridgeError(f"{self._name}_busy", f"Another command is starting the {self._name}.", "Let it finish.")
        try:
            yield
        finally:
            lock.release()

    def is_being_changed(self) -> bool:
        """Tell whether any process is inside `alone`."""
        return locks.is_held(self._setup_lock)

    def start(self, module: str, arguments: Sequence[str]) -> None:
        """Start the process in place of one that runs, and return once the new one is ready."""
        from . import processes  # psutil is slow to load, and `send` starts no process.

        self.stop()
        self.update(pid=0, error=None)
        child = processes.start_detached(module, arguments, self._folder, self._context)
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            # The exit is read first, so that a process that got ready and then ended does not count as failed.
            exited = child.poll() is not None
            if self.read().get("pid"):
                processes.reap_later(child)
                return
            if exited:
                break
            time.sleep(_STEP_SECONDS)
        child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
        if error := self.read().get("error"):
            raise BridgeError(*error)
        fix = f"The reason is in {self._context.shown(self.log)}"
        raise BridgeError(f"{self._name}_failed", f"The {self._name} did not start.", fix)

    def stop(self, grace: float = 2) -> bool:
        """Stop the process, and return whether it ran."""
        from . import processes  # psutil is slow to load, and `send` stops no process.

        if not locks.is_held(self.lock):
            return False
        if pid := self.pid():
            processes.end_holder(pid, self.lock, grace)
        lock = locks.Lock(self.lock)
        if not lock.acquire(timeout=_STOP_SECONDS):
            raise BridgeError(f"{self._name}_stuck", f"The {self._name} does not stop.", "End its process by hand.")
        lock.release()
        return True

    # For the process itself.

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lock that says the process lives, or raise if another has it."""
        lock = locks.Lock(self.lock)
        if not lock.acquire(timeout=2):
            raise BridgeError(f"{self._name}_running", f"The {self._name} is running already.", "Try again.")
        try:
            yield
        finally:
            lock.release()

    def ready(self, **fields: object) -> None:
        """Write this process into the status file, which lets `start` return."""
        self.update(**fields, pid=os.getpid(), error=None, version=__version__)

    def run(self, work: Callable[[], object]) -> None:
        """Run `work` as the process. SIGTERM unwinds it, and an error that ends it goes into the status file."""
        from . import logs  # Its rotating handler is slow to load, and only the process itself needs it.

        os.umask(0o077)
        descriptors.allow_many_connections()
        logs.write_to(self.log)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit())
        try:
            work()
        except BridgeError as error:
            log.error("%s", error)
            # The process's folder may have been deleted, and must not come back.
            with suppress(BridgeError):
                if self.status_file.exists():
                    self.update(error=[error.code, error.message, error.fix])
        except Exception:
            log.exception("the %s failed", self._name)
