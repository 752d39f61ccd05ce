"""The `version` command."""

from contextlib import suppress

from agent_bridge.cli.invocation import Invocation
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import PROTOCOL, __version__


def version(call: Invocation) -> None:
    """Show the version of the program and of its wire format."""
    note = None
    with suppress(BridgeError):
        note = call.open_peer().version_note()
    fields = {"version": __version__, "protocol": PROTOCOL}
    call.output.show(fields, [f"agent-bridge {__version__}, protocol {PROTOCOL}"], note=note)
