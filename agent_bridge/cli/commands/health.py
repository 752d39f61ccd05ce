"""The `health` command."""

from agent_bridge.cli.health_text import report_lines
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation.json_text import fields_of


def health(call: Invocation) -> None:
    """Probe the peers and report what is wrong. It needs no coordinator, and wakes no agent but for an alert."""
    report = call.open_peer().health()
    call.output.show(fields_of(report), report_lines(report))
