"""Starting, replacing and stopping a state folder's daemon, from a command."""

import os
import sys
import time
from contextlib import closing, suppress
from typing import Self

from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import env
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import channel, clock, files, locks
from agent_bridge.system.build import Build
from agent_bridge.system.context import Context

from . import settings

MODULE = "agent_bridge.cli.daemon_process"
_ANSWER_SECONDS = 5.0
# This allows for a hundred agents that are replaced after an upgrade.
_REVIEW_SECONDS = 180.0
_STOP_SECONDS = 45.0
_STEP_SECONDS = 0.02
_START_TRIES = 3


class DaemonControl:
    """One state folder's daemon, seen from outside. It keeps nothing in memory, so any thread may call it."""

    def __init__(self, state_dir: StateDir) -> None:
        self._state_dir = state_dir
        self._context = state_dir.context
        self.process = state_dir.daemon

    @classmethod
    def of(cls, context: Context, folder: os.PathLike[str] | None = None) -> Self:
        """Return the control of a state folder, by default the context's. The daemon judges the folder as it starts."""
        return cls(StateDir.locate(context, folder))

    def ensure(self, *, with_these_settings: bool = False) -> None:
        """Return once a daemon runs and has seen the folder as it is now.

        `with_these_settings` replaces one that has other proxies or certificates than the caller.
        """
        # The daemon reads this too, and has nobody to tell that it is wrong.
        env.idle_seconds(self._context)
        files.make_folder(self.process.lock.parent)
        with self.process.alone():
            if self._is_outdated() or (with_these_settings and self._has_other_settings()):
                self._replace()
            # One that was found running may have been about to end.
            for _ in range(_START_TRIES):
                if not locks.is_held(self.process.lock):
                    self._start()
                if self._review():
                    return
            if self.process.read().get("view") == channel.view_from(self._state_dir.path):
                # It is in this container, and cannot be reached all the same.
                self._start()
                if self._review():
                    return
        fix = f"If it runs in another container, that is harmless. Otherwise see {self._shown_log()}"
        raise BridgeError("daemon_unreachable", "This folder's daemon does not answer.", fix)

    def note_use(self) -> None:
        """Keep a daemon that runs from ending as unused, and replace it if the program has been upgraded."""
        if not self.process.pid():
            return
        with suppress(OSError):
            os.utime(self.process.lock)
        if self._is_outdated():
            self.ensure()

    def differing_settings(self, *, uses_https: bool = True) -> list[str]:
        """Return the names of the settings in which the caller differs from the daemon, and so runs by itself."""
        theirs = self.process.read().get("settings")
        return settings.differing(settings.digests(self._context), theirs or {}, uses_https=uses_https)

    def is_down_since(self, seconds_ago: float) -> bool:
        """Tell whether `down` has run since some moment, and no daemon has started after that."""
        return self._state_dir.is_down() and self._state_dir.downed_at() > clock.now_ms() - 1000 * seconds_ago

    def has_died(self) -> bool:
        return self._state_dir.has_daemon_died()

    def stop(self, *, successor: str | None = None) -> bool:
        """Stop the daemon alone, and return whether it ran. The caller must be inside `process.alone()`.

        `successor` is the Python of a daemon that is to replace it, for which its callers then wait.
        """
        from agent_bridge.system import processes  # psutil is slow to load, and most commands stop no daemon.

        pid = self.process.pid()
        if pid is None:
            return self.process.stop(grace=0)
        watched = processes.Watched(pid)
        with suppress(OSError), closing(self._connect()) as connection:
            connection.send(channel.STOP, successor)
            connection.receive(_STOP_SECONDS)
            deadline = time.monotonic() + _ANSWER_SECONDS
            while watched.lives() and time.monotonic() < deadline:
                time.sleep(_STEP_SECONDS)
        self.process.stop(grace=0)
        return True

    def _start(self) -> None:
        self.process.start(MODULE, [str(self._state_dir.path)])

    def _replace(self) -> None:
        """Stop the daemon. One in the foreground starts itself anew instead, so that a service manager keeps it."""
        status = self.process.read()
        if not status.get("foreground"):
            self.stop(successor=sys.executable)
            return
        with suppress(OSError), closing(self._connect()) as connection:
            connection.send(channel.STOP, sys.executable)
            connection.receive(_STOP_SECONDS)
            deadline = time.monotonic() + _STOP_SECONDS
            while self.process.read().get("started_at") == status.get("started_at") and time.monotonic() < deadline:
                time.sleep(_STEP_SECONDS)

    def _review(self) -> bool:
        """Have the daemon look at the folder, and return whether it did. One that hangs is ended."""
        try:
            connection = self._connect()
        except TimeoutError:
            self.process.stop(grace=0)
            return False
        except OSError:
            # It may be ending, or putting back a socket that was deleted.
            self._await_end(seconds=0.3)
            return False
        with suppress(OSError), closing(connection):
            connection.send(channel.REVIEW)
            if connection.receive(_REVIEW_SECONDS)[0] == channel.DONE:
                return True
        self._await_end(_ANSWER_SECONDS)
        return False

    def _await_end(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while locks.is_held(self.process.lock) and time.monotonic() < deadline:
            time.sleep(_STEP_SECONDS)

    def _connect(self) -> channel.Connection:
        return channel.connect(self._state_dir.path, _ANSWER_SECONDS)

    def _is_outdated(self) -> bool:
        build = Build.from_stored(self.process.read().get("build"))
        return bool(self.process.pid()) and build is not None and build.is_superseded()

    def _has_other_settings(self) -> bool:
        status = self.process.read()
        # A service manager's settings are the user's considered choice.
        if not self.process.pid() or status.get("foreground"):
            return False
        return bool(self.differing_settings())

    def _shown_log(self) -> str:
        return self._context.shown(self.process.log)
