"""The relay process that `host` starts: the server, its tunnel, and the decision when to stop."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage import location
from agent_bridge.config import env
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import DEFAULT_PORT
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import __version__
from agent_bridge.relay.app import App
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.relay.store import delete_unused
from agent_bridge.system import locks, logs, network, processes, serving
from agent_bridge.system.context import PROCESS, Context
from agent_bridge.system.locks import Lock

from . import address_changes
from .announcer import Announcer
from .control import Actual, Control, Wanted, environment_digest
from .own_relay import OwnRelay
from .tunnels import process_tree
from .tunnels.keeper import Tunnel
from .tunnels.provider import Target
from .tunnels.table import PROVIDERS

log = logging.getLogger("agent_bridge.hosting")

_TICK_SECONDS = 0.1
_NEED_CHECK_SECONDS = 0.5


class _RunningServer(NamedTuple):
    """An HTTP server, and the task that ends when it has stopped."""

    server: serving.Server
    task: asyncio.Task[None]


class Daemon:
    """Owns the host's relay: its store, its HTTP server and its tunnel.

    It reads what commands want from `Control`, and publishes there what it has done. Only the event loop's thread may
    call it.
    """

    def __init__(self, control: Control, context: Context) -> None:
        self._control = control
        self._context = context
        self._store = SqliteStore(control.database)
        self._relay = OwnRelay(self._store, control, context)
        self._app = App(self._relay, self._store, env.heartbeat_seconds(context))
        self._announcer = Announcer(self._store, control, context)
        self._running: _RunningServer | None = None
        self._tunnel: Tunnel | None = None
        self._told_url: str | None = None
        self._published = control.actual()
        self._actual = Actual(
            pid=os.getpid(),
            port=self._published.port,
            providers=list(PROVIDERS),
            environment=environment_digest(context),
            version=__version__,
        )
        self.setup_lock = Lock(control.setup_lock)
        self._next_need_check = 0.0
        self._stopping = False

    def request_stop(self) -> None:
        """Make `run` return at its next tick. A signal handler may call it."""
        self._stopping = True

    async def run(self) -> None:
        """Serve as the commands want, until told to stop or no longer needed."""
        # A relay that was killed leaves its tunnel's program behind, which would hold on to the address.
        process_tree.end(self._published.tunnel_pid, self._published.tunnel_born)
        upkeep = asyncio.create_task(self._app.upkeep.run())
        try:
            while not self._stopping and self._control.wanted_file.exists():
                wanted = self._control.wanted()
                if wanted.stop:
                    break
                if wanted.request and wanted.request != self._actual.request:
                    await self._apply(wanted)
                await self._announcer.follow(self._actual.port, lan=self._actual.lan)
                self._publish()
                await self._tell_of_new_address()
                if self._running is None or self._running.task.done():
                    break
                if self._should_retire():
                    from . import last_receipts  # It loads the whole client, which serving does not need.

                    await asyncio.to_thread(last_receipts.fetch, self._control, self._context)
                    break
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            await self._announcer.withdraw()
            await self._stop_server()
            await self._stop_tunnel()
            upkeep.cancel()
            with suppress(BridgeError):
                self._delete_blobs_of_closed_bridges()
            self._store.close()
            log.info("stopped")

    def _delete_blobs_of_closed_bridges(self) -> None:
        """This process may never run again, and would leave their chunks on the disk for good."""
        for bridge, holding in self._store.bridges().items():
            if holding.closed_at is not None:
                with self._store.transaction(bridge):
                    self._store.blobs.forget(bridge, limits.LATEST_MS)
        delete_unused(self._store)

    def _should_retire(self) -> bool:
        """Return whether the state folder has been taken over, or no bridge needs the relay.

        In the second case it keeps the setup lock, so that no `host` counts on a relay that is about to stop.
        """
        if time.monotonic() < self._next_need_check:
            return False
        self._next_need_check = time.monotonic() + _NEED_CHECK_SECONDS
        if location.recorded(self._control.path.parent).taken_over:
            return True
        return not self._relay.is_needed() and self.setup_lock.acquire()

    async def _apply(self, wanted: Wanted) -> None:
        """Carry out a command's request, and note the outcome for `_publish`."""
        failure = None
        try:
            await self._listen(wanted)
        except BridgeError as error:
            log.error("%s", error.message)
            failure = _as_list(error)
        else:
            await self._adjust_tunnel(wanted)
        self._actual = self._actual._replace(request=wanted.request, error=failure)

    async def _adjust_tunnel(self, wanted: Wanted) -> None:
        """Open, replace or close the tunnel. One that is open as wanted stays."""
        target = self._target(wanted)
        if self._tunnel and (self._tunnel.target != target or not self._tunnel.condition.url):
            await self._stop_tunnel()
        if target and not self._tunnel:
            self._tunnel = Tunnel(target, self._context, has_worked=wanted.has_been_public)

    def _target(self, wanted: Wanted) -> Target | None:
        if not (wanted.tunnel and wanted.tunnel_path):
            return None
        provider = PROVIDERS[wanted.tunnel]
        # The program is looked for anew: a path in the state folder may be anyone's.
        program = provider.find(self._context)
        domain = wanted.domain if provider.keeps_address else None
        return Target(provider.name, program, self._actual.port, domain) if program else None

    async def _tell_of_new_address(self) -> None:
        """Tell the host of a new address. A command that is setting the relay up may be about to do that itself."""
        url = self._published.tunnel_url
        if not url or url == self._told_url or locks.is_held(self._control.setup_lock):
            return
        # If the journal or the disk fails, the next tick tries again.
        with suppress(BridgeError):
            await asyncio.to_thread(address_changes.tell_host, self._control, self._context, url)
            self._told_url = url

    async def _listen(self, wanted: Wanted) -> None:
        """Serve on the wanted port and interfaces. If that fails, go on serving as before, and raise."""
        keeps_port = self._running is not None and wanted.port in (None, 0, self._actual.port)
        if not keeps_port:
            await self._change_port(wanted)
        elif wanted.lan != self._actual.lan:
            await self._change_interfaces(wanted.lan)

    async def _change_port(self, wanted: Wanted) -> None:
        last_port = self._actual.port or DEFAULT_PORT
        ports = [last_port, DEFAULT_PORT, 0] if wanted.port is None else [wanted.port]
        # Bind the new port before giving up the old one, so that a taken port leaves the relay as it was.
        listener = network.listen_on_first(ports, everywhere=wanted.lan)
        await self._stop_server()
        self._start_server(listener, wanted.lan)

    async def _change_interfaces(self, lan: bool) -> None:
        old = self._actual
        await self._stop_server()
        try:
            listener = network.listen_on_first([old.port], everywhere=lan)
        except BridgeError:
            listener = network.listen_on_first([old.port], everywhere=old.lan)
            self._start_server(listener, old.lan)
            raise
        self._start_server(listener, lan)

    def _start_server(self, listener: socket.socket, lan: bool) -> None:
        server = serving.Server(self._announcer.around(self._app))
        self._actual = self._actual._replace(port=listener.getsockname()[1], lan=lan)
        self._running = _RunningServer(server, asyncio.create_task(server.serve([listener])))
        log.info("listening on port %d, %s", self._actual.port, "every interface" if lan else "loopback")

    async def _stop_server(self) -> None:
        if self._running is None:
            return
        server, task = self._running
        self._running = None
        server.should_exit = True
        # Polls are ended at every tick, since a listener whose poll ends opens the next at once.
        while not task.done():
            self._app.polls.end_all()
            await asyncio.wait([task], timeout=_TICK_SECONDS)

    async def _stop_tunnel(self) -> None:
        if self._tunnel:
            await asyncio.to_thread(self._tunnel.stop)
            self._tunnel = None

    def _publish(self) -> None:
        """Write the relay's state for commands to read, if it has changed."""
        actual = self._actual
        if tunnel := self._tunnel:
            # The tunnel's thread may replace these at any moment, so each is read once.
            url, error = tunnel.condition
            process = tunnel.process
            actual = actual._replace(
                tunnel=tunnel.target.name,
                tunnel_url=url,
                tunnel_error=_as_list(error) if error else None,
                tunnel_pid=process.pid,
                tunnel_born=process.born,
                tunnel_failures=tunnel.restarts.failures,
                tunnel_restarts=tunnel.restarts.total,
            )
        if actual != self._published:
            # On a full disk it is better to go on serving, and to try again at the next tick.
            with suppress(BridgeError):
                self._control.publish(actual)
                self._published = actual


def _as_list(error: BridgeError) -> list[str]:
    """Return an error in the form that `Actual` stores."""
    return [error.code, error.message, error.fix]


def main(state_folder: str) -> None:
    """Run a state folder's relay until it stops. Return at once if another is running."""
    os.umask(0o077)
    processes.allow_many_connections()
    control = Control(Path(state_folder))
    lock = Lock(control.relay_lock)
    if not lock.acquire(timeout=2):
        return
    logs.write_to(control.log)
    try:
        daemon = Daemon(control, PROCESS)
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: daemon.request_stop())
        asyncio.run(daemon.run())
        # Release the relay's lock first, so that a `host` that waits for the setup lock finds no relay and starts one.
        lock.release()
        daemon.setup_lock.release()
    except BridgeError as error:
        log.error("%s", error)
        failed = control.actual()._replace(request=control.wanted().request, error=_as_list(error))
        control.publish(failed)
    except Exception:
        log.exception("the relay failed")


if __name__ == "__main__":
    main(sys.argv[1])
