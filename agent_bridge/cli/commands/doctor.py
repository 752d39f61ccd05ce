"""The `doctor` command."""

from typing import Annotated

from typer import Exit, Option

from agent_bridge.api.diagnostics import Check, Verdict
from agent_bridge.cli.arguments import seconds
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import styled
from agent_bridge.coding_agents.doctor import examine
from agent_bridge.daemon import checks as daemon_checks
from agent_bridge.presentation import wording

_STYLES = {Verdict.OK: "green", Verdict.WARN: "yellow", Verdict.FAIL: "bold red"}


def doctor(
    call: Invocation,
    wake: Annotated[
        str | None, Option(metavar="PEER", help="Also prove that mail starts this peer's turn. It costs them one.")
    ] = None,
    timeout: Annotated[float, Option(min=1, max=3600, callback=seconds, help="Seconds to wait for that turn.")] = 60,
) -> None:
    """Check the whole path from a peer to this agent, and give the fix for what is wrong."""
    checks = [*examine(call.project), *daemon_checks.examine(call.context)]
    if wake is not None:
        checks += call.open_peer().diagnostics.wake(wake, timeout)
    failure = next((check for check in checks if check.status is Verdict.FAIL), None)
    fields: dict[str, object] = {"ok": failure is None, "checks": [check._asdict() for check in checks]}
    if failure:
        fields["error"] = {"code": "unhealthy", "message": failure.detail, "fix": failure.fix}
    call.output.show(fields, [_line(check) for check in checks])
    if failure:
        raise Exit(1)


def _line(check: Check) -> str:
    text = f"{check.status:4} {check.name}: {check.detail} {check.fix}".rstrip()
    return styled(wording.escape(text), _STYLES[check.status])
