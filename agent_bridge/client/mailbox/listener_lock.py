"""Being a peer's only listener, and taking over from another."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError, ListenerRunning
from agent_bridge.system import channel, clock, files, locks, sandbox
from agent_bridge.system.locks import Lock

from .watcher import TICK_SECONDS

# A listener that was just killed, or a probe, holds the lock for a moment longer.
_LOCK_SECONDS = 1.0
_GLANCE_SECONDS = 0.05
_TAKEOVER_SECONDS = 3.0


def is_held_in_sandbox(peer_dir: PeerDir) -> bool:
    """Tell whether the peer has a listener that cannot tell the relay so itself."""
    is_listening = locks.is_held(peer_dir.listener_lock)
    return is_listening and files.read_json(peer_dir.path / "listener.json").get("sandboxed") is True


class Holder(NamedTuple):
    """When a listener started, and the process on whose behalf it ran."""

    since: int = 0
    agent_pid: int = 0
    agent_started_at: str | None = None


def last_holder(peer_dir: PeerDir) -> Holder:
    match files.read_json(peer_dir.path / "listener.json"):
        case {"since": int(since), "agent": [int(pid), born]}:
            return Holder(since, pid, None if born is None else repr(born))
    return Holder()


def is_takeover_asked(peer_dir: PeerDir) -> bool:
    """Tell whether another listener is asking the present one to go."""
    token = files.read_json(peer_dir.path / "takeover.json").get("token")
    return token is not None and token == files.read_json(peer_dir.path / "listener.json").get("token")


class ListenerLock:
    """Owns the listener's lock, and the status file that says who holds it. Only one thread may call it."""

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._lock = Lock(peer_dir.listener_lock)
        self._status_file = peer_dir.path / "listener.json"
        self._takeover_file = peer_dir.path / "takeover.json"
        self._printing_lock = peer_dir.path / channel.PRINTING_LOCK
        self._token = os.urandom(8).hex()

    def acquire(self, *, takeover: bool, expendable: bool) -> None:
        """Take the lock or raise. An `expendable` process has no other job, so a takeover may end it if it hangs."""
        context = self._peer_dir.context
        # A command that has listened before, and is now tried again, must not displace a listener that came after it.
        takeover = takeover and not context.noted("has listened")
        is_free = self._lock.acquire(_GLANCE_SECONDS if takeover else _LOCK_SECONDS)
        if not is_free and not (takeover and self._take_over()):
            raise self._in_use(takeover)
        if takeover:
            # A displaced listener may be stuck in its printing for good, and must not keep later ones out.
            with suppress(OSError):
                self._printing_lock.unlink()
        elif self._is_anyone_printing():
            raise self._in_use(takeover)
        context.note("has listened", True)
        holder = {
            "pid": context.pid,
            "since": clock.now_ms(),
            "token": self._token,
            "expendable": expendable,
            "sandboxed": sandbox.blocks_network(context.env),
            "agent": None if sandbox.is_present(context.env) else context.noted("agent") or (context.pid, None),
        }
        # On a full disk, mail that is already here can still be handed over.
        with suppress(BridgeError):
            files.write_json(self._status_file, holder, durable=False)

    def release(self) -> None:
        self._lock.release()

    def raise_if_replaced(self) -> None:
        if self._takeover_file.exists() and files.read_json(self._takeover_file).get("token") == self._token:
            with suppress(OSError):
                self._takeover_file.unlink()
            raise ListenerRunning("replaced", "Another listener took over.", "This is normal: leave it.")

    def _is_anyone_printing(self) -> bool:
        """Tell whether a thin listener is still printing mail that its daemon has not confirmed."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while locks.is_held(self._printing_lock):
            if time.monotonic() > deadline:
                return True
            time.sleep(_GLANCE_SECONDS)
        return False

    def _take_over(self) -> bool:
        """Ask the holder to go, and end it if it does not and may be ended."""
        deadline = time.monotonic() + _TAKEOVER_SECONDS
        while time.monotonic() < deadline:
            token = files.read_json(self._status_file).get("token")
            files.write_json(self._takeover_file, {"token": token}, durable=False)
            if self._lock.acquire(3 * TICK_SECONDS):
                return True
        holder = files.read_json(self._status_file)
        if not (holder.get("expendable") and isinstance(holder.get("pid"), int)):
            return False
        from agent_bridge.system import processes  # psutil is slow to load, and rarely needed.

        processes.end_holder(holder["pid"], self._lock.path)
        return self._lock.acquire(_LOCK_SECONDS)

    def _in_use(self, takeover: bool) -> ListenerRunning:
        holder = files.read_json(self._status_file)
        since = holder.get("since")
        age = f", started {wording.ago(clock.now_ms() - since)}" if isinstance(since, int) else ""
        cause = f"Another listener is running (pid {holder.get('pid', 'unknown')}{age})."
        fix = f"This is normal: leave it. To replace it: {self._peer_dir.command('wait --takeover')}"
        return ListenerRunning("listener_running", cause, "End that process." if takeover else fix)
