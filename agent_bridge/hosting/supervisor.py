"""Starting, reconfiguring and stopping the relay process, from a command."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agent_bridge.client import tuning
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, processes
from agent_bridge.system.locks import Lock

from .control import Actual, Control, Wanted

_STEP_SECONDS = 0.02
_START_SECONDS = 60
# A relay that has not looked at its orders by then is stopped or hung.
_ANSWER_SECONDS = 10
_STOP_SECONDS = 5


@contextmanager
def setting_up(control: Control) -> Iterator[None]:
    """Keeps out other commands, and keeps a relay that holds no bridge yet from stopping."""
    files.make_folder(control.path)
    lock = Lock(control.setup_lock)
    if not lock.acquire(patience=_START_SECONDS):
        raise BridgeError("host_busy", "Another `host` or `close` is at work in this folder.", "Let it finish.")
    try:
        yield
    finally:
        lock.release()


def ensure(control: Control, wanted: Wanted) -> Actual:
    """Returns once a relay is listening as wanted. Its tunnel may still be opening."""
    # The relay reads these too, and has no way to say that one is wrong.
    tuning.heartbeat_seconds(), tuning.tunnel_seconds()
    control.token()
    before = control.wanted()
    request, started = control.want(wanted), time.monotonic()
    child: subprocess.Popen[bytes] | None = None
    while time.monotonic() - started < _START_SECONDS:
        exited = child is not None and child.poll() is not None
        actual = control.actual()
        if actual.request == request and actual.error:
            # So that a later start does not meet the same refusal.
            control.want(before._replace(port=None, stop=False))
            raise BridgeError(*actual.error)
        if actual.request == request:
            return actual
        if exited:
            break
        if child is None and not control.is_running():
            child = processes.start_detached("agent_bridge.hosting.daemon", [str(control.path.parent)], control.path)
            processes.reap_later(child)
        elif child is None and time.monotonic() - started > _ANSWER_SECONDS:
            processes.end_holder(actual.pid, control.relay_lock)
        time.sleep(_STEP_SECONDS)
    raise BridgeError("relay_failed", "The relay did not start.", f"The reason is in {files.shown(control.log)}")


def await_tunnel(control: Control) -> Actual:
    deadline = time.monotonic() + tuning.tunnel_seconds() + _ANSWER_SECONDS
    while True:
        actual = control.actual()
        if actual.tunnel_url or actual.tunnel_error or time.monotonic() > deadline or not control.is_running():
            return actual
        time.sleep(_STEP_SECONDS)


def stop(control: Control) -> None:
    if not control.is_running():
        # One that was killed may have left its ngrok behind.
        actual = control.actual()
        processes.end_if_same(actual.tunnel_pid, actual.tunnel_born)
        return
    # It lets go of its lock a moment before it exits, and a caller may be about to delete its folder.
    relay = processes.Watched(control.actual().pid)
    control.want(control.wanted()._replace(stop=True))
    deadline = time.monotonic() + _STOP_SECONDS
    while (control.is_running() or relay.lives()) and time.monotonic() < deadline:
        time.sleep(_STEP_SECONDS)
    if control.is_running():
        actual = control.actual()
        processes.end_holder(actual.pid, control.relay_lock)
        processes.end_if_same(actual.tunnel_pid, actual.tunnel_born)
