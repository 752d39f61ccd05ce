"""The app server that runs Codex's threads for its terminals: JSON-RPC over a WebSocket on a Unix socket.

Codex calls this interface experimental, so every failure is a `ServerError`, for which a caller has another way.
"""

import itertools
import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from agent_bridge.protocol.version import __version__
from agent_bridge.system.context import Context

_SOCKET_NAME = "app-server-control.sock"
_TIMEOUT_SECONDS = 5


class ServerError(Exception):
    """There is no server, or it did not do what was asked."""


def home_of(context: Context) -> Path:
    return context.absolute(context.env.get("CODEX_HOME") or context.home / ".codex")


def socket_of(context: Context) -> Path:
    return home_of(context) / "app-server-control" / _SOCKET_NAME


class AppServer:
    """Owns one connection. Only one thread may call it."""

    def __init__(self, path: Path) -> None:
        if path.name != _SOCKET_NAME or not path.is_socket():
            raise ServerError
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import unix_connect

        self._failures = (OSError, ValueError, LookupError, TypeError, WebSocketException)
        self._ids = itertools.count()
        try:
            # The link is followed here, since its own path may be too long for a socket.
            self._socket = unix_connect(
                str(path.resolve()), compression=None, open_timeout=_TIMEOUT_SECONDS, max_size=None
            )
        except self._failures as error:
            raise ServerError from error

    def __enter__(self) -> Self:
        try:
            self._call("initialize", clientInfo={"name": "agent-bridge", "version": __version__})
            self._socket.send(json.dumps({"method": "initialized"}))
        except (ServerError, *self._failures) as error:
            self._socket.close()
            raise ServerError from error
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        self._socket.close()
        if isinstance(error, self._failures):
            raise ServerError from error

    def loaded_threads(self) -> list[str]:
        return list(self._call("thread/loaded/list")["data"])

    def describe(self, thread: str) -> dict[str, Any]:
        return dict(self._call("thread/read", threadId=thread)["thread"])

    def view_of(self, thread: str) -> str | None:
        """Return the address of the terminal that loaded a thread. Each terminal serves tools on a port of its own."""
        servers = self._call("mcpServerStatus/list", threadId=thread, serverName="codex_tui", detail="toolsAndAuthOnly")
        return next((server.get("httpOrigin") for server in servers["data"]), None)

    def unload_if_unwatched(self, thread: str) -> None:
        """Have the server load an idle thread anew, which it does only if no terminal shows it. It then has no view."""
        self._call("thread/resume", threadId=thread, config={}, excludeTurns=True)
        self._call("thread/unsubscribe", threadId=thread)

    def wake(self, thread: str, line: str) -> None:
        """Start a turn, or join the one that is running. The line arrives as a tool's result."""
        self._call("turn/start", threadId=thread, input=[], toolOutput={"name": "agent_bridge", "output": line})

    def _call(self, method: str, **params: object) -> Any:
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while True:
            message = json.loads(self._socket.recv(_TIMEOUT_SECONDS))
            if "method" in message or message["id"] != number:
                continue
            if "error" in message:
                raise ServerError(method)
            return message["result"]


def is_view_open(view: str) -> bool:
    """Tell whether the terminal at an address from `view_of` still runs. The server would go on listing it."""
    with (
        suppress(OSError, ValueError),
        socket.create_connection(("127.0.0.1", urlsplit(view).port or 0), _TIMEOUT_SECONDS),
    ):
        return True
    return False
