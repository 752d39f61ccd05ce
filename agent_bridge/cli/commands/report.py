"""The `report` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording


def report(call: Invocation, thread: Annotated[str | None, Option(help="By default the last one.")] = None) -> None:
    """Write a thread's test cycle as Markdown, and print its path."""
    path = call.open_peer().write_report(thread)
    call.output.show({"path": path}, [wording.escape(call.context.shown(path))])
