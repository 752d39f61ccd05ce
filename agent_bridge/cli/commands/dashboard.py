"""The `dashboard` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import command_line
from agent_bridge.dashboard import control
from agent_bridge.protocol.errors import BridgeError


def dashboard(
    call: Invocation,
    open_: Annotated[bool, Option("--open", help="Open it in the browser too.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default its last one, 7879, or a free one.")] = None,
    stop: Annotated[bool, Option("--stop", help="End it.")] = False,
) -> None:
    """Start the page on which you watch the agents and approve, and print its link."""
    if stop and (open_ or port is not None):
        raise BridgeError("usage", "--stop goes with neither --open nor --port.", "Give it alone.")
    peer = call.open_peer()
    process = peer.dashboard_process
    # The link of a dashboard that runs can be printed even in a sandbox.
    if stop or port or not process.pid() or process.is_outdated():
        call.refuse_in_sandbox(even_with_network=True)
    if stop:
        stopped = control.stop(peer)
        call.output.show({"url": None, "stopped": stopped}, ["Stopped." if stopped else "No dashboard was running."])
        return
    url = control.start(peer, port).url
    call.daemon.start()
    warnings = []
    if open_ and not control.open_browser(call.context, url):
        warnings.append("There is no browser to open here. Open the link by hand.")
    call.output.show({"url": url, "warnings": warnings}, [command_line(url)], warnings)
