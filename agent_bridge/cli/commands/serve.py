"""The `serve` command."""

from contextlib import closing
from functools import partial
from typing import Annotated

from typer import Option

from agent_bridge.api.supervision import Kind
from agent_bridge.cli.gateway import InBackground, Stop, announce, start_in_background, stop_in_background
from agent_bridge.cli.invocation import Invocation


def serve(
    call: Invocation,
    port: Annotated[int, Option(min=0, max=65535)] = 3100,
    lan: Annotated[bool, Option("--lan", help="Listen beyond loopback. The token then crosses as plain HTTP.")] = False,
    webhook: Annotated[
        list[str] | None, Option(metavar="NAME=AGENT", help="Hand posts to /webhook/NAME to an agent. May be repeated.")
    ] = None,
    public_url: Annotated[str | None, Option(help="Where Twilio reaches this, if a proxy changes the Host.")] = None,
    background: InBackground = False,
    stop: Stop = False,
) -> None:
    """Serve JSON-RPC, chat completions and webhooks, until it is stopped."""
    # The program's `--help` loads every command, and should not load the HTTP server.
    from agent_bridge.api.shared_project import SharedProject
    from agent_bridge.gateways.rpc import serving, webhooks

    if stop:
        stop_in_background(call, Kind.SERVE, also_start=background)
        return
    call.refuse_in_sandbox(even_with_network=True)
    settings = webhooks.settings_from(call.context, webhook or (), public_url)
    if background:
        start_in_background(call, Kind.SERVE, port, {"lan": lan, "webhooks": webhook or [], "public_url": public_url})
        return
    # The server keeps to the state folder that it started in. Its callers are programs, whoever typed the command.
    project = SharedProject(call.context, folder=call.project.state_folder, peer=call.peer)
    with closing(project):
        serving.serve(project, port, settings, partial(announce, call.output), everywhere=lan)
