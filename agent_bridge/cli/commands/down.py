"""The `down` command."""

from agent_bridge.cli.invocation import Invocation
from agent_bridge.daemon.folder import Folder


def down(call: Invocation) -> None:
    """Stop all of this folder's background processes until `up`. The bridge and its mail are kept."""
    call.refuse_in_sandbox(even_with_network=True)
    folder = Folder(call.context)
    with call.output.spinner("Stopping"):
        stopped = folder.down()
    line = f"Stopped: {', '.join(stopped)}." if stopped else "Nothing was running."
    if folder.is_in_bridge():
        line += " To bring it back: agent-bridge up"
    call.output.show({"stopped": stopped}, [line])
