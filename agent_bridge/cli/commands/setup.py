"""The `setup` command."""

from typing import Annotated, Literal, TypeAlias

from typer import Argument, Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents.client import Scope
from agent_bridge.coding_agents.setup import install, uninstall
from agent_bridge.coding_agents.table import CLIENTS
from agent_bridge.presentation import wording

_Name: TypeAlias = Literal[tuple(CLIENTS)]  # type: ignore[valid-type]


def setup(
    call: Invocation,
    client: Annotated[_Name | None, Argument(help="By default, each one that is installed.")] = None,
    user: Annotated[bool, Option("--user", help="For all your projects, not just this one.")] = False,
    remove: Annotated[bool, Option("--remove", help="Take out what setup put in.")] = False,
    mcp: Annotated[bool, Option("--mcp", help="Register the MCP server too.")] = False,
) -> None:
    """Install or upgrade what a coding agent needs: the skill, the hooks that wake it, and the allow rules."""
    # This opens the state folder, which also makes the files that an earlier version saved there harmless.
    outdated = call.project.outdated_processes()
    scope = Scope(call.context, call.context.cwd, is_user=user)
    outcome = uninstall(client, scope) if remove else install(client, scope, mcp=mcp)
    warnings = [*outcome.warnings, str(outdated)] if outdated else outcome.warnings
    lines = [f"{wording.escape(call.context.shown(change.path))}: {change.what}" for change in outcome.changes]
    fields = {
        "clients": [one.name for one in outcome.clients],
        "changes": [change._asdict() for change in outcome.changes],
        "warnings": warnings,
    }
    call.output.show(fields, [*(lines or ["Nothing to change."]), *outcome.hints], warnings)
