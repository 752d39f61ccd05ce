"""Keeping one ngrok tunnel open, from a thread of the relay process."""

import logging
import os
import threading
from typing import NamedTuple

from pyngrok import conf, ngrok
from pyngrok.exception import PyngrokNgrokError, PyngrokNgrokHTTPError
from pyngrok.process import NgrokProcess

from agent_bridge.client import tuning
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import network, processes

from .ngrok import failure

log = logging.getLogger(__name__)
# Its records hold ngrok's raw output, which can quote the authtoken.
logging.getLogger("pyngrok").propagate = False
logging.getLogger("pyngrok").addHandler(logging.NullHandler())

_WATCH_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 60


class Target(NamedTuple):
    program: str
    port: int
    domain: str | None


class Tunnel:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.url: str | None = None
        self.error: BridgeError | None = None
        self.process: tuple[int, float] = (0, 0)
        """ngrok's pid and time of birth."""
        self._patience = tuning.tunnel_seconds()
        self._config = conf.PyngrokConfig(
            ngrok_path=target.program, startup_timeout=int(self._patience) + 1, request_timeout=self._patience
        )
        # ngrok reads NGROK_AUTHTOKEN itself. pyngrok would copy it onto a command line that anyone can see.
        self._config.auth_token = None
        # pyngrok reaches ngrok's local API through urllib, which would send that to a proxy too.
        os.environ["no_proxy"] = ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1,localhost")))
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_open, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        while self._thread.is_alive():
            processes.kill_children()
            self._thread.join(_WATCH_SECONDS)

    def _keep_open(self) -> None:
        has_worked, delay = False, _WATCH_SECONDS
        while not self._stopped.is_set():
            try:
                url, agent = self._open()
            except BridgeError as error:
                self.error = error
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
            else:
                self.process = agent.proc.pid, processes.birth(agent.proc.pid) or 0
                self.url, self.error, has_worked, delay = url, None, True, _WATCH_SECONDS
                log.info("tunnel open at %s", url)
                while agent.proc.poll() is None and not self._stopped.wait(_WATCH_SECONDS):
                    pass
                self.url, self.error = None, failure("")
            ngrok.kill(self._config)
            # The user was told that this bridge is not public, so it must not become so unannounced.
            if not has_worked or self._stopped.is_set():
                break
            log.warning("tunnel down, trying again: %s", self.error.message)
            self._stopped.wait(delay)
        if not has_worked and self.error:
            log.warning("no tunnel: %s", self.error.message)

    def _open(self) -> tuple[str, NgrokProcess]:
        # pyngrok checks its own timeout only between lines of output, so a silent ngrok would hang it.
        watchdog = threading.Timer(self._patience, processes.kill_children)
        watchdog.daemon = True
        watchdog.start()
        options = {"url": f"https://{self.target.domain}"} if self.target.domain else {}
        try:
            upstream = f"http://{network.LOOPBACK}:{self.target.port}"
            tunnel = ngrok.connect(upstream, "http", None, self._config, **options)
            return str(parse_address(tunnel.public_url or "")), ngrok.get_ngrok_process(self._config)
        except PyngrokNgrokHTTPError as error:
            raise failure("ERR_NGROK_120" if error.status_code == 404 else error.body) from None
        except PyngrokNgrokError as error:
            raise failure(" ".join((str(error), *(entry.line for entry in error.ngrok_logs)))) from None
        except Exception as error:
            # pyngrok lets through whatever reading ngrok's configuration raises.
            text = f"ngrok could not be started ({type(error).__name__})."
            raise BridgeError("ngrok_failed", text, "Check its settings: ngrok config check") from None
        finally:
            watchdog.cancel()
