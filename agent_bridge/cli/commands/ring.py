"""The `ring` command."""

import signal
import sys
from typing import Annotated, Literal, TypeAlias

from typer import Argument, Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents.command_waker import CommandWaker
from agent_bridge.coding_agents.table import CLIENTS
from agent_bridge.protocol.errors import BridgeError

_WAKERS = {name: client.waker for name, client in CLIENTS.items() if client.waker}
_Name: TypeAlias = Literal[tuple(_WAKERS)]  # type: ignore[valid-type]


def ring(
    call: Invocation,
    client: Annotated[
        _Name | None, Argument(metavar=f"[{'|'.join(_WAKERS)}]", help="The coding agent to wake.")
    ] = None,
    command: Annotated[
        str | None, Option("--exec", help="Run this shell command instead. It gets one fixed line on stdin.")
    ] = None,
    thread: Annotated[str | None, Option(help="By default the Codex thread that last used the bridge.")] = None,
) -> None:
    """Wake an agent when it has mail. Run it in your own terminal, outside any sandbox."""
    if (client is None) == (not command) or (command and thread):
        raise BridgeError("usage", "Name one way to wake the agent.", "Either `ring codex` or `ring --exec CMD`.")
    call.refuse_in_sandbox(even_with_network=True)
    peer = call.open_peer()
    waker = CommandWaker(command, call.context) if command else _WAKERS[str(client)](peer, thread)
    call.daemon.start_for_listener(peer)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    peer.waking.run_ring(waker, call.output.progress)
