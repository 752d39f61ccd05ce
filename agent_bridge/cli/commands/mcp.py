"""The `mcp` command."""

from functools import partial
from typing import Annotated

from typer import Option

from agent_bridge.api.supervision import Kind
from agent_bridge.cli.gateway import InBackground, Stop, announce, start_in_background, stop_in_background
from agent_bridge.cli.invocation import Invocation
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras


def mcp(
    call: Invocation,
    with_: Annotated[list[str] | None, Option("--with", help="More tools: agents or kanban. May be repeated.")] = None,
    http: Annotated[bool, Option("--http", help="Serve HTTP on loopback, with a token, in place of stdio.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="For --http.")] = 3099,
    background: InBackground = False,
    stop: Stop = False,
) -> None:
    """Be an MCP server, until the client hangs up."""
    if stop:
        stop_in_background(call, Kind.MCP, also_start=background)
        return
    if background and not http:
        raise BridgeError("usage", "--background needs --http.", "A client starts the stdio server itself.")
    extras.require("mcp")
    # The server needs that extra, and `--help` has to work without it.
    from agent_bridge.gateways import auth
    from agent_bridge.gateways.mcp import server
    from agent_bridge.gateways.mcp.toolbox import EXTRAS, Toolbox

    chosen = {name.strip() for given in with_ or () for name in given.split(",")}
    if not chosen <= EXTRAS.keys():
        raise BridgeError("usage", "--with takes agents or kanban.", "Give it once for each.")
    if background:
        start_in_background(call, Kind.MCP, port, {"extras": sorted(chosen)})
        return
    toolbox = Toolbox(call.context, call.peer, chosen)
    if http:
        server.serve_http(toolbox, port, auth.token_of(call.project), partial(announce, call.output))
    else:
        server.serve_stdio(toolbox)
