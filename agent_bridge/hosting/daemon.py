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

from agent_bridge.client import folder_location, tuning
from agent_bridge.protocol.address import DEFAULT_PORT
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import __version__
from agent_bridge.relay.app import App
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.system import logs, network, processes, serving
from agent_bridge.system.locks import Lock

from . import ngrok
from .control import Actual, Control, Wanted, environment_digest
from .own_relay import OwnRelay
from .tunnel import Target, Tunnel

log = logging.getLogger("agent_bridge.hosting")

_TICK_SECONDS = 0.1
_NEED_CHECK_SECONDS = 0.5


class Daemon:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._store = SqliteStore(control.database)
        self._relay = OwnRelay(self._store, control)
        self._app = App(self._relay, self._store, tuning.heartbeat_seconds())
        self._serving: tuple[serving.Server, asyncio.Task[None]] | None = None
        self._tunnel: Tunnel | None = None
        self._published = control.actual()
        self._actual = Actual(
            pid=os.getpid(), port=self._published.port, environment=environment_digest(), version=__version__
        )
        self.setup_lock = Lock(control.setup_lock)
        self.stopping = False

    async def run(self) -> None:
        # A relay that was killed leaves its ngrok behind, and that one would hold on to the address.
        processes.end_if_same(self._published.tunnel_pid, self._published.tunnel_born)
        next_need_check, upkeep = 0.0, asyncio.create_task(self._app.keep_up())
        try:
            while not self.stopping and self._control.wanted_file.exists():
                wanted = self._control.wanted()
                if wanted.stop:
                    break
                if wanted.request and wanted.request != self._actual.request:
                    await self._apply(wanted)
                self._publish()
                if self._serving is None or self._serving[1].done():
                    break
                if time.monotonic() >= next_need_check:
                    next_need_check = time.monotonic() + _NEED_CHECK_SECONDS
                    if folder_location.recorded(self._control.path.parent).taken_over:
                        break
                    if not self._relay.is_needed() and self.setup_lock.acquire():
                        break
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            await self._stop_server()
            await self._stop_tunnel()
            upkeep.cancel()
            self._store.close()
            log.info("stopped")

    async def _apply(self, wanted: Wanted) -> None:
        error = None
        try:
            await self._listen(wanted)
        except BridgeError as problem:
            log.error("%s", problem.message)
            error = [problem.code, problem.message, problem.fix]
        if not error:
            # The program is looked for anew: a path in the state folder may be anyone's.
            program = ngrok.find() if wanted.ngrok_path else None
            target = Target(str(program), self._actual.port, wanted.domain) if program else None
            if self._tunnel and (self._tunnel.target != target or not self._tunnel.url):
                await self._stop_tunnel()
            if target and not self._tunnel:
                self._tunnel = Tunnel(target)
        self._actual = self._actual._replace(request=wanted.request, error=error)

    async def _listen(self, wanted: Wanted) -> None:
        port, lan = self._actual.port, self._actual.lan
        if self._serving and wanted.port in (None, 0, port):
            if wanted.lan == lan:
                return
            await self._stop_server()
            try:
                listener = network.listen_on_first([port], everywhere=wanted.lan)
            except BridgeError:
                self._start_server(network.listen_on_first([port], everywhere=lan), lan)
                raise
        else:
            # The new port first, so that a taken one leaves the relay as it was.
            ports = [port or DEFAULT_PORT, DEFAULT_PORT, 0] if wanted.port is None else [wanted.port]
            listener = network.listen_on_first(ports, everywhere=wanted.lan)
            await self._stop_server()
        self._start_server(listener, wanted.lan)

    def _start_server(self, listener: socket.socket, lan: bool) -> None:
        server = serving.Server(self._app)
        self._actual = self._actual._replace(port=listener.getsockname()[1], lan=lan)
        self._serving = server, asyncio.create_task(server.serve([listener]))
        log.info("listening on port %d, %s", self._actual.port, "every interface" if lan else "loopback")

    async def _stop_server(self) -> None:
        if self._serving:
            (server, task), self._serving = self._serving, None
            server.should_exit = True
            # Again and again, since a listener whose poll ends opens the next at once.
            while not task.done():
                self._app.polls.end_all()
                await asyncio.wait([task], timeout=_TICK_SECONDS)

    async def _stop_tunnel(self) -> None:
        if self._tunnel:
            await asyncio.to_thread(self._tunnel.stop)
            self._tunnel = None

    def _publish(self) -> None:
        actual, tunnel = self._actual, self._tunnel
        if tunnel:
            error = tunnel.error
            actual = actual._replace(
                tunnel_url=tunnel.url,
                tunnel_error=[error.code, error.message, error.fix] if error else None,
                tunnel_pid=tunnel.process[0],
                tunnel_born=tunnel.process[1],
            )
        if actual != self._published:
            # On a full disk it is better to go on serving, and to try again at the next tick.
            with suppress(BridgeError):
                self._control.publish(actual)
                self._published = actual


def main(state_folder: str) -> None:
    os.umask(0o077)
    processes.allow_many_connections()
    control = Control(Path(state_folder))
    lock = Lock(control.relay_lock)
    if not lock.acquire(patience=2):
        return
    logs.write_to(control.log)
    try:
        daemon = Daemon(control)
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: setattr(daemon, "stopping", True))
        asyncio.run(daemon.run())
        # In this order, so that a `host` that was kept waiting finds no relay and starts its own.
        lock.release()
        daemon.setup_lock.release()
    except BridgeError as error:
        log.error("%s", error)
        failure = [error.code, error.message, error.fix]
        control.publish(control.actual()._replace(request=control.wanted().request, error=failure))
    except Exception:
        log.exception("the relay failed")


if __name__ == "__main__":
    main(sys.argv[1])
