"""The `ps` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.process_text import process_lines
from agent_bridge.daemon import listing
from agent_bridge.daemon.folder import Folder


def ps(call: Invocation, all_: Annotated[bool, Option("--all", help="Every folder of this user.")] = False) -> None:
    """List this folder's background processes, with their state, memory and log."""
    call.daemon.note_use()
    rows = listing.of_user(call.context) if all_ else Folder(call.context).rows()
    call.output.show({"processes": rows}, process_lines(call.context, rows, with_folders=all_))
