"""Starting, reconfiguring and stopping the relay process, from a command."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agent_bridge.config import env
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, locks, processes
from agent_bridge.system.context import Context
from agent_bridge.system.locks import Lock

from .control import Actual, Control, Wanted, relay_context
from .tunnels import process_tree

_RELAY_MODULE = "agent_bridge.hosting.daemon"
_STEP_SECONDS = 0.02
_START_SECONDS = 60
# A relay that has not answered a request in this time is suspended or hung.
_ANSWER_SECONDS = 10
_STOP_SECONDS = 5


@contextmanager
def setting_up(control: Control) -> Iterator[None]:
    """Hold the setup lock, which keeps out other commands, and keeps a relay with no bridge yet from stopping."""
    files.make_folder(control.path)
    lock = Lock(control.setup_lock)
    if not lock.acquire(timeout=_START_SECONDS):
        raise BridgeError("host_busy", "Another `host` or `close` is at work in this folder.", "Let it finish.")
    try:
        yield
    finally:
        lock.release()


def ensure(context: Context, control: Control, wanted: Wanted) -> Actual:
    """Start or reconfigure the relay, and return its state once it listens as wanted.

    Its tunnel may still be opening. A relay that does not answer is ended and replaced.
    """
    # Check these settings here, since the relay reads them too and has no way to say that one is wrong.
    env.heartbeat_seconds(context)
    env.tunnel_seconds(context)
    # Reading the token makes it, so that the relay and this command cannot each make their own.
    control.token()
    before = control.wanted()
    request = control.want(wanted)
    started = time.monotonic()
    child: subprocess.Popen[bytes] | None = None
    while time.monotonic() - started < _START_SECONDS:
        # Look at the child before its answer, so that an answer written just before it exited is not missed.
        exited = child is not None and child.poll() is not None
        actual = control.actual()
        if actual.request == request and actual.error:
            # Put back what was wanted before, so that a later start does not meet the same refusal.
            control.want(before.repeated())
            raise BridgeError(*actual.error)
        if actual.request == request:
            return actual
        if exited:
            break
        if child is None and not control.is_running():
            child = _spawn(context, control)
        elif child is None and time.monotonic() - started > _ANSWER_SECONDS:
            processes.end_holder(actual.pid, control.relay_lock)
        time.sleep(_STEP_SECONDS)
    raise BridgeError("relay_failed", "The relay did not start.", f"The reason is in {context.shown(control.log)}")


def await_tunnel(context: Context, control: Control) -> Actual:
    """Return the relay's state once its tunnel has opened or failed, the relay has gone, or the time is up."""
    deadline = time.monotonic() + env.tunnel_seconds(context) + _ANSWER_SECONDS
    while True:
        actual = control.actual()
        is_settled = actual.tunnel_url or actual.tunnel_error
        if is_settled or time.monotonic() > deadline or not control.is_running():
            return actual
        time.sleep(_STEP_SECONDS)


def stop(control: Control) -> None:
    """Ask the relay to stop, and end it and its tunnel's program if it does not."""
    if not control.is_running():
        # A relay that was killed may have left its tunnel's program behind.
        actual = control.actual()
        process_tree.end(actual.tunnel_pid, actual.tunnel_born)
        return
    # Watch the process too: it lets go of its lock a moment before it exits, and the caller may delete its folder.
    relay = processes.Watched(control.actual().pid)
    control.want(control.wanted()._replace(stop=True))
    deadline = time.monotonic() + _STOP_SECONDS
    while (control.is_running() or relay.lives()) and time.monotonic() < deadline:
        time.sleep(_STEP_SECONDS)
    if control.is_running():
        actual = control.actual()
        processes.end_holder(actual.pid, control.relay_lock)
        process_tree.end(actual.tunnel_pid, actual.tunnel_born)


def await_setup(control: Control) -> None:
    """Return once no other process is setting up the relay. Its new bridge is in the folder before the relay has it."""
    if locks.is_held(control.setup_lock):
        with setting_up(control):
            pass


def _spawn(context: Context, control: Control) -> subprocess.Popen[bytes]:
    state_folder = control.path.parent
    child = processes.start_detached(_RELAY_MODULE, [str(state_folder)], control.path, relay_context(context))
    processes.reap_later(child)
    return child
