"""A process that outlives its command: a lock that says it lives, a card that says how it started, and a log."""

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

from . import files, locks

log = logging.getLogger("agent_bridge")

_STEP_SECONDS = 0.02
_START_SECONDS = 120
_STOP_SECONDS = 10


class Background:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self.lock, self.card, self.log = (folder / f"{name}.{suffix}" for suffix in ("lock", "json", "log"))

    def read(self) -> dict[str, Any]:
        return files.read_json(self.card)

    def update(self, **fields: object) -> None:
        files.write_json(self.card, self.read() | fields)

    def pid(self) -> int | None:
        """Once it is ready, and for as long as it lives."""
        pid = self.read().get("pid")
        return pid if isinstance(pid, int) and pid and locks.is_held(self.lock) else None

    def is_outdated(self) -> bool:
        """Tell whether it runs, and on another version of this program."""
        return bool(self.pid()) and self.read().get("version") != __version__

    # For commands.

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps out other commands that start or stop it."""
        lock = locks.Lock(self._folder / f"{self._name}-setup.lock")
        if not lock.acquire(patience=_START_SECONDS):
            raise BridgeError(f"{self._name}_busy", f"Another command is starting the {self._name}.", "Let it finish.")
        try:
            yield
        finally:
            lock.release()

    def start(self, module: str, arguments: Sequence[str]) -> None:
        """Replaces one that runs, and returns once the new one is ready."""
        from . import processes

        self.stop()
        self.update(pid=0, error=None)
        child = processes.start_detached(module, arguments, self._folder)
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            exited, card = child.poll() is not None, self.read()
            if card.get("pid"):
                processes.reap_later(child)
                return
            if exited:
                break
            time.sleep(_STEP_SECONDS)
        child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
        failed = f"{self._name}_failed", f"The {self._name} did not start.", f"The reason is in {files.shown(self.log)}"
        raise BridgeError(*(self.read().get("error") or failed))

    def stop(self, grace: float = 2) -> bool:
        """Returns whether it ran."""
        from . import processes

        if not locks.is_held(self.lock):
            return False
        if pid := self.pid():
            processes.end_holder(pid, self.lock, grace)
        lock = locks.Lock(self.lock)
        if not lock.acquire(patience=_STOP_SECONDS):
            raise BridgeError(f"{self._name}_stuck", f"The {self._name} does not stop.", "End its process by hand.")
        lock.release()
        return True

    # For the process itself.

    @contextmanager
    def held(self) -> Iterator[None]:
        lock = locks.Lock(self.lock)
        if not lock.acquire(patience=2):
            raise BridgeError(f"{self._name}_running", f"The {self._name} is running already.", "Try again.")
        try:
            yield
        finally:
            lock.release()

    def ready(self, **fields: object) -> None:
        self.update(**fields, pid=os.getpid(), error=None, version=__version__)

    def run(self, work: Callable[[], None]) -> None:
        """The whole life of the process. SIGTERM unwinds `work`, and what ends it otherwise goes on the card."""
        from . import logs

        os.umask(0o077)
        logs.write_to(self.log)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit())
        try:
            work()
        except BridgeError as error:
            log.error("%s", error)
            # Its folder may have been deleted, and must not come back.
            with suppress(BridgeError):
                if self.card.exists():
                    self.update(error=[error.code, error.message, error.fix])
        except Exception:
            log.exception("the %s failed", self._name)
