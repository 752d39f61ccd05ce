"""mcp and serve."""

from typing import Annotated

from typer import Option

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras

from . import output
from .shared import refuse_in_sandbox


def mcp(
    with_: Annotated[list[str] | None, Option("--with", help="More tools: agents or kanban. May be repeated.")] = None,
    http: Annotated[bool, Option("--http", help="Serve HTTP on loopback, with a token, in place of stdio.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="For --http.")] = 3099,
) -> None:
    """Be an MCP server, until the client hangs up."""
    extras.require("mcp")
    from agent_bridge.gateways.mcp import server

    chosen = {name.strip() for given in with_ or () for name in given.split(",")}
    if not chosen <= server.EXTRAS.keys():
        raise BridgeError("usage", "--with takes agents or kanban.", "Give it once for each.")
    if http:
        server.over_http(chosen, output.invocation.peer, port, _announce)
    else:
        server.over_stdio(chosen, output.invocation.peer)


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 3100,
    lan: Annotated[bool, Option("--lan", help="Listen beyond loopback. The token then crosses as plain HTTP.")] = False,
    webhook: Annotated[
        list[str] | None, Option(metavar="NAME=AGENT", help="Hand posts to /webhook/NAME to an agent. May be repeated.")
    ] = None,
    public_url: Annotated[str | None, Option(help="Where Twilio reaches this, if a proxy changes the Host.")] = None,
) -> None:
    """Serve JSON-RPC and webhooks, until it is stopped."""
    from agent_bridge.gateways.rpc import serving, webhooks

    refuse_in_sandbox(even_with_network=True)
    serving.serve(
        output.invocation.peer, port, webhooks.configured(webhook or (), public_url), _announce, everywhere=lan
    )


def _announce(url: str, token: str) -> None:
    output.show({"url": url, "token": token}, [output.command(url), f"Authorization: Bearer {token}"])
