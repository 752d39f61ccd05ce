"""Keeping one tunnel open, from a thread of the relay process."""

import logging
import threading
import time
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import processes
from agent_bridge.system.context import Context
from agent_bridge.system.restarts import Restarts

from .provider import Condition, Session, Target
from .table import PROVIDERS

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.25


class ProcessIdentity(NamedTuple):
    """A pid, and the start time that tells its process from a later one with the same pid."""

    pid: int = 0
    born: float = 0


class Tunnel:
    """Owns a provider's process, and the thread that keeps it running. The thread starts at once.

    Only that thread writes `condition`, `process` and `restarts`. Any other thread may read them or call `stop`.
    """

    def __init__(self, target: Target, context: Context, *, has_worked: bool = False) -> None:
        """`has_worked` says that an earlier relay had this tunnel open."""
        self.target = target
        self.restarts = Restarts()
        self.condition = Condition()
        self.process = ProcessIdentity()
        self._context = context
        self._has_worked = has_worked
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_open, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End the provider's program, and wait for the tunnel's thread to finish."""
        self._stopped.set()
        while self._thread.is_alive():
            processes.kill_children()
            self._thread.join(_WATCH_SECONDS)

    def _keep_open(self) -> None:
        """Open the tunnel, and open it again whenever it goes down. If the very first try fails, give up."""
        while not self._stopped.is_set():
            error = self._run_once()
            if error is None or self._stopped.is_set():
                return
            # After a first failure the user is told that the bridge is not public, so it must not become so later.
            if not self._has_worked:
                log.warning("no tunnel: %s", error.message)
                return
            log.warning("tunnel down, trying again: %s", error.message)
            self._stopped.wait(self.restarts.note_failure())

    def _run_once(self) -> BridgeError | None:
        """Run the program until it fails, and return why. Return None if `stop` was called."""
        session = PROVIDERS[self.target.name].new_session(self.target, self._context)
        try:
            pid = session.start()
            self.process = ProcessIdentity(pid, processes.birth(pid) or 0)
            self._watch(session)
        except BridgeError as error:
            self.condition = Condition(error=error)
            return error
        finally:
            session.close()
        return None

    def _watch(self, session: Session) -> None:
        while not self._stopped.is_set():
            now = time.monotonic()
            condition = session.check(now)
            if condition.url:
                self._has_worked = True
                self.restarts.note_running(now)
            self._note(condition)
            self._stopped.wait(_WATCH_SECONDS)

    def _note(self, condition: Condition) -> None:
        """Take in a session's word. While a new one is opening, the last one's failure still stands."""
        if condition.url and condition.url != self.condition.url:
            log.info("tunnel open at %s", condition.url)
        if condition.error and self.condition.url:
            log.warning("tunnel down: %s", condition.error.message)
        if condition.url or condition.error:
            self.condition = condition
