"""Keeping one ngrok tunnel open, from a thread of the relay process."""

import logging
import os
import threading
import time
from typing import NamedTuple

from pyngrok import conf, ngrok
from pyngrok.exception import PyngrokNgrokError, PyngrokNgrokHTTPError
from pyngrok.process import NgrokProcess

from agent_bridge.config import env
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import network, processes
from agent_bridge.system.context import Context
from agent_bridge.system.restarts import Restarts

from .ngrok import failure

log = logging.getLogger(__name__)
# pyngrok's log records hold ngrok's raw output, which can quote the authtoken.
logging.getLogger("pyngrok").propagate = False
logging.getLogger("pyngrok").addHandler(logging.NullHandler())

_WATCH_SECONDS = 0.25


class Target(NamedTuple):
    """Which ngrok to run, the local port that it forwards to, and the public domain if the user chose one."""

    program: str
    port: int
    domain: str | None


class ProcessIdentity(NamedTuple):
    """A pid, and the start time that tells its process from a later one with the same pid."""

    pid: int = 0
    born: float = 0


class Tunnel:
    """Owns one ngrok process, and the thread that keeps it running. The thread starts at once.

    Only that thread writes `url`, `error`, `process` and `restarts`. Any other thread may read them or call `stop`.
    """

    def __init__(self, target: Target, context: Context, *, has_worked: bool = False) -> None:
        """`has_worked` says that an earlier relay had this tunnel open."""
        self.target = target
        self.restarts = Restarts()
        self._has_worked = has_worked
        self.url: str | None = None
        self.error: BridgeError | None = None
        self.process = ProcessIdentity()
        self._timeout = env.tunnel_seconds(context)
        self._config = conf.PyngrokConfig(
            ngrok_path=target.program, startup_timeout=int(self._timeout) + 1, request_timeout=self._timeout
        )
        # ngrok reads NGROK_AUTHTOKEN itself. pyngrok would copy it onto a command line that anyone can see.
        self._config.auth_token = None
        _exempt_loopback_from_proxy(context)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_open, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End ngrok, and wait for the tunnel's thread to finish."""
        self._stopped.set()
        while self._thread.is_alive():
            processes.kill_children()
            self._thread.join(_WATCH_SECONDS)

    def _keep_open(self) -> None:
        """Open the tunnel, and open it again whenever it goes down. If the very first try fails, give up."""
        has_worked = self._has_worked
        while not self._stopped.is_set():
            try:
                url, agent = self._open()
            except BridgeError as error:
                self.error = error
            else:
                has_worked = True
                self._hold_open(url, agent)
                self.error = failure("")
            ngrok.kill(self._config)
            # After a first failure the user is told that the bridge is not public, so it must not become so later.
            if not has_worked or self._stopped.is_set():
                break
            log.warning("tunnel down, trying again: %s", self.error.message)
            self._stopped.wait(self.restarts.note_failure())
        if not has_worked and self.error:
            log.warning("no tunnel: %s", self.error.message)

    def _hold_open(self, url: str, agent: NgrokProcess) -> None:
        """Show the tunnel as open until ngrok exits or `stop` is called."""
        pid = agent.proc.pid
        self.process = ProcessIdentity(pid, processes.birth(pid) or 0)
        self.url = url
        self.error = None
        log.info("tunnel open at %s", url)
        while agent.proc.poll() is None and not self._stopped.is_set():
            self.restarts.note_running(time.monotonic())
            self._stopped.wait(_WATCH_SECONDS)
        self.url = None

    def _open(self) -> tuple[str, NgrokProcess]:
        """Start ngrok, and return the public address and the process."""
        # pyngrok checks its own timeout only between lines of output, so a silent ngrok would hang it.
        watchdog = threading.Timer(self._timeout, processes.kill_children)
        watchdog.daemon = True
        watchdog.start()
        options = {"url": f"https://{self.target.domain}"} if self.target.domain else {}
        try:
            upstream = f"http://{network.LOOPBACK}:{self.target.port}"
            tunnel = ngrok.connect(upstream, "http", None, self._config, **options)
            address = parse_address(tunnel.public_url or "")
            return str(address), ngrok.get_ngrok_process(self._config)
        except PyngrokNgrokHTTPError as error:
            # An ngrok that lacks the endpoints API answers 404, which means the same as its error for being too old.
            report = "ERR_NGROK_120" if error.status_code == 404 else error.body
            raise failure(report) from None
        except PyngrokNgrokError as error:
            log_lines = [entry.line for entry in error.ngrok_logs]
            raise failure(" ".join([str(error), *log_lines])) from None
        except Exception as error:
            # pyngrok lets through whatever reading ngrok's configuration raises.
            text = f"ngrok could not be started ({type(error).__name__})."
            raise BridgeError("ngrok_failed", text, "Check its settings: ngrok config check") from None
        finally:
            watchdog.cancel()


def _exempt_loopback_from_proxy(context: Context) -> None:
    """Keep pyngrok's calls to ngrok's local API away from any proxy.

    They go through urllib, which takes its exemptions only from the process's own environment.
    """
    loopback = "127.0.0.1,localhost"
    exempt = context.env.get("no_proxy")
    os.environ["no_proxy"] = f"{exempt},{loopback}" if exempt else loopback  # noqa: TID251
