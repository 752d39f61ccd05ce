"""What `mcp --http` and `serve` have in common: what they print, and running in the background."""

from collections.abc import Mapping
from contextlib import closing
from typing import Annotated

from typer import Option

from agent_bridge.api.supervision import Kind
from agent_bridge.protocol.errors import BridgeError

from .invocation import Invocation
from .output import Output, command_line

InBackground = Annotated[bool, Option("--background", help="Leave it running, for the daemon to supervise.")]
Stop = Annotated[bool, Option("--stop", help="End the one that runs in the background.")]


def announce(output: Output, url: str, token: str) -> None:
    output.show({"url": url, "token": token}, [command_line(url), f"Authorization: Bearer {token}"])


def start_in_background(call: Invocation, kind: Kind, port: int, options: Mapping[str, object]) -> None:
    # The program's `--help` loads every command, and should not load the HTTP server.
    from agent_bridge.api.shared_project import SharedProject
    from agent_bridge.gateways import auth, background

    call.refuse_in_sandbox(even_with_network=True)
    with closing(SharedProject(call.context, folder=call.project.state_folder, peer=call.peer)) as project:
        project.host_if_needed()
        token = auth.token_of(project)
        url = background.start(project.open(), kind, port, options)
    call.daemon.start()
    announce(call.output, url, token)


def stop_in_background(call: Invocation, kind: Kind, *, also_start: bool) -> None:
    from agent_bridge.gateways import background

    if also_start:
        raise BridgeError("usage", "--background and --stop cannot go together.", "Give one of them.")
    call.refuse_in_sandbox(even_with_network=True)
    stopped = background.stop(call.open_peer(), kind)
    call.output.show({"stopped": stopped}, ["Stopped." if stopped else "None was running in the background."])
