"""The `log` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.arguments import MaxBody
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.message_text import message_lines, renderer_for


def log(
    call: Invocation,
    n: Annotated[int, Option("--n", "-n", min=1, help="How many of the latest.")] = 20,
    thread: Annotated[str | None, Option(help="Only this thread.")] = None,
    search: Annotated[str | None, Option(help="Only messages with all these words.")] = None,
    max_body: MaxBody = None,
) -> None:
    """Show the history, with the state of each sent message."""
    peer = call.open_peer()
    messages = peer.log(n, thread=thread, search=search)
    warnings = peer.sync_warnings()
    lines = []
    # Rendering saves each body that it cuts, which JSON has no need of.
    if not call.output.is_json:
        lines = message_lines(renderer_for(peer, max_body, as_history=True), messages) or ["No messages."]
    call.output.show({"messages": messages, "warnings": warnings}, lines, warnings)
