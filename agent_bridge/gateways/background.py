"""A gateway as a background process, which the daemon keeps running: starting it, stopping it, and the process."""

import json
import sys
import threading
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.api.shared_project import SharedProject
from agent_bridge.api.supervision import Kind
from agent_bridge.system import network
from agent_bridge.system.context import PROCESS, Context

MODULE = "agent_bridge.gateways.background"
_CHECK_SECONDS = 1.0


def start(peer: LocalPeer, kind: Kind, port: int, options: Mapping[str, Any]) -> str:
    """Start a peer's gateway in place of any that runs, and return its URL."""
    process = peer.supervision.process(kind)
    with process.alone():
        if port and not (process.pid() and process.read().get("port") == port):
            # The port is tried before the old process is stopped, so that a taken port leaves that one running.
            network.listen_on_first([port]).close()
        flags = json.dumps({**options, "port": port})
        process.start(MODULE, [str(peer.state_folder), peer.peer_id, kind, flags])
        status = process.read()
        peer.supervision.remember(kind, status["pid"], **options, port=status["port"])
        return str(status["url"])


def stop(peer: LocalPeer, kind: Kind) -> bool:
    """Stop a peer's gateway, and return whether it ran."""
    process = peer.supervision.process(kind)
    with process.alone():
        peer.supervision.forget(kind)
        return process.stop()


def _serve(peer: LocalPeer, kind: Kind, options: Mapping[str, Any]) -> None:
    # Each gateway is slow to load, and MCP needs an extra that may not be installed.
    from . import auth

    process = peer.supervision.process(kind)
    # Callers name files relative to the project, as they would to a gateway that was started there in a terminal.
    context = Context(peer.project_root, {**peer.context.env, "AGENT_BRIDGE_DIR": str(peer.state_folder)})
    wait = partial(_wait_while_wanted, peer)

    def announce(url: str, _token: str) -> None:
        process.ready(url=url, port=urlsplit(url).port)

    with process.held(), closing(SharedProject(context, peer=peer.peer_id)) as project:
        if kind is Kind.SERVE:
            from .rpc import serving, webhooks

            settings = webhooks.settings_from(context, options["webhooks"], options["public_url"])
            serving.serve(project, options["port"], settings, announce, everywhere=options["lan"], wait=wait)
        else:
            from .mcp import server
            from .mcp.toolbox import Toolbox

            toolbox = Toolbox(context, peer.peer_id, options["extras"])
            server.serve_http(toolbox, options["port"], auth.token_of(project), announce, wait=wait)
        peer.supervision.forget(kind)


def _wait_while_wanted(peer: LocalPeer, shut_down: threading.Event) -> None:
    """Return when a caller has shut the gateway down, or its bridge has ended."""
    while not shut_down.wait(_CHECK_SECONDS) and not peer.is_drained:
        peer.require_folder()


def main(state_folder: str, peer_id: str, kind: str, options: str) -> None:
    peer = Project(PROCESS, folder=Path(state_folder)).open_by_id(peer_id)
    peer.supervision.process(Kind(kind)).run(lambda: _serve(peer, Kind(kind), json.loads(options)))


if __name__ == "__main__":
    main(*sys.argv[1:])
