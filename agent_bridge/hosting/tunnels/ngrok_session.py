"""One run of ngrok, in the relay process."""

import logging
import os
import threading

from pyngrok import conf, ngrok
from pyngrok.exception import PyngrokNgrokError, PyngrokNgrokHTTPError
from pyngrok.process import NgrokProcess

from agent_bridge.config import env
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import network, processes
from agent_bridge.system.context import Context

from .ngrok import failure, offering_cloudflared
from .provider import Condition, Target

# pyngrok's log records hold ngrok's raw output, which can quote the authtoken.
logging.getLogger("pyngrok").propagate = False
logging.getLogger("pyngrok").addHandler(logging.NullHandler())


class NgrokSession:
    """A `Session` that owns one ngrok process, through pyngrok. `start` returns only once the tunnel is open."""

    def __init__(self, target: Target, context: Context) -> None:
        self._target = target
        self._context = context
        self._timeout = env.tunnel_seconds(context)
        self._config = conf.PyngrokConfig(
            ngrok_path=str(target.program), startup_timeout=int(self._timeout) + 1, request_timeout=self._timeout
        )
        # ngrok reads NGROK_AUTHTOKEN itself. pyngrok would copy it onto a command line that anyone can see.
        self._config.auth_token = None
        self._agent: NgrokProcess | None = None
        self._url: str | None = None
        _exempt_loopback_from_proxy(context)

    def start(self) -> int:
        # pyngrok checks its own timeout only between lines of output, so a silent ngrok would hang it.
        watchdog = threading.Timer(self._timeout, processes.kill_children)
        watchdog.daemon = True
        watchdog.start()
        options = {"url": f"https://{self._target.domain}"} if self._target.domain else {}
        try:
            upstream = f"http://{network.LOOPBACK}:{self._target.port}"
            tunnel = ngrok.connect(upstream, "http", None, self._config, **options)
            self._url = str(parse_address(tunnel.public_url or ""))
            self._agent = ngrok.get_ngrok_process(self._config)
        except PyngrokNgrokHTTPError as error:
            # An ngrok that lacks the endpoints API answers 404, which means the same as its error for being too old.
            report = "ERR_NGROK_120" if error.status_code == 404 else error.body
            raise self._failure(report) from None
        except PyngrokNgrokError as error:
            log_lines = [entry.line for entry in error.ngrok_logs]
            raise self._failure(" ".join([str(error), *log_lines])) from None
        except Exception as error:
            # pyngrok lets through whatever reading ngrok's configuration raises.
            text = f"ngrok could not be started ({type(error).__name__})."
            raise offering_cloudflared("ngrok_failed", text, "Check its settings: ngrok config check") from None
        finally:
            watchdog.cancel()
        return int(self._agent.proc.pid)

    def check(self, now: float) -> Condition:
        if self._agent is None or self._agent.proc.poll() is not None:
            raise self._failure("")
        return Condition(url=self._url)

    def close(self) -> None:
        ngrok.kill(self._config)

    def _failure(self, report: str) -> BridgeError:
        return failure(report, self._target.program, self._context)


def _exempt_loopback_from_proxy(context: Context) -> None:
    """Keep pyngrok's calls to ngrok's local API away from any proxy.

    They go through urllib, which takes its exemptions only from the process's own environment.
    """
    loopback = "127.0.0.1,localhost"
    exempt = context.env.get("no_proxy", "")
    if loopback not in exempt:
        os.environ["no_proxy"] = f"{exempt},{loopback}" if exempt else loopback  # noqa: TID251
