"""The `fetch` command."""

from typing import Annotated

from typer import Argument, Option

from agent_bridge.cli.arguments import seconds
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.message_text import renderer_for
from agent_bridge.cli.transfer_text import showing_transfers
from agent_bridge.system import memory


def fetch(
    call: Invocation,
    message: Annotated[str, Argument(metavar="MSG", help="The id of the message that has the files.")],
    file: Annotated[list[int] | None, Option(metavar="NUMBER", help="Only this file, from 1. May be repeated.")] = None,
    timeout: Annotated[
        float, Option(min=0, callback=seconds, help="Give up after this many seconds with no progress.")
    ] = 60,
) -> None:
    """Download a message's large files, or wait for those that are on their way."""
    memory.keep_freed_memory()
    peer = call.open_peer()
    with showing_transfers(call.output, peer):
        attached = peer.fetch(message, file or (), timeout=timeout)
    renderer = renderer_for(peer, None)
    call.output.show({"attachments": attached}, [renderer.file_line(one).lstrip() for one in attached])
