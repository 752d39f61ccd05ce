"""The `report` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording
from agent_bridge.states import ReportFormat


def report(
    call: Invocation,
    thread: Annotated[str | None, Option(help="Only this thread. By default, the latest cycle in all threads.")] = None,
    form: Annotated[
        ReportFormat, Option("--format", help="A folder has the other three, and the evidence.")
    ] = ReportFormat.MARKDOWN,
    unmasked: Annotated[bool, Option("--unmasked", help="Leave passwords and other credentials in.")] = False,
) -> None:
    """Write the test cycle's report, and print its path."""
    path, warnings = call.open_peer().write_report(thread, form, is_masked=not unmasked)
    call.output.show({"path": path, "warnings": warnings}, [wording.escape(call.context.shown(path))], warnings)
