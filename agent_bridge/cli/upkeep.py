"""setup, doctor and adopt."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from agent_bridge.client import wording
from agent_bridge.client.folder import Folder
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

from . import output
from .shared import act_as

Client = Literal["claude", "codex", "gemini", "cursor", "opencode"]
_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def setup(
    client: Annotated[Client | None, Argument(help="By default, each one that is installed.")] = None,
    user: Annotated[bool, Option("--user", help="For all your projects, not just this one.")] = False,
    remove: Annotated[bool, Option("--remove", help="Take out what setup put in.")] = False,
    mcp: Annotated[bool, Option("--mcp", help="Register the MCP server too.")] = False,
) -> None:
    """Install the skill for a coding agent. For Claude Code, also the hook and allow rules."""
    from agent_bridge.integrations import outdated, skill

    # Opening the state folder makes the files that an earlier version saved there harmless.
    old_processes = None
    with suppress(BridgeError):
        old_processes = outdated.warning(Folder.find())
    outcome = skill.set_up(client, Path.cwd(), user=user, remove=remove, mcp=mcp)
    warnings = outcome.warnings + ([str(old_processes)] if old_processes else [])
    lines = [f"{wording.escape(files.shown(change.path))}: {change.what}" for change in outcome.changes]
    fields = {
        "clients": outcome.clients,
        "changes": [c._asdict() for c in outcome.changes],
        "warnings": warnings,
    }
    output.show(fields, [*(lines or ["Nothing to change."]), *outcome.hints], warnings)


def doctor() -> None:
    """Check the whole path from a peer to this agent, and give the fix for what is wrong."""
    from agent_bridge.integrations.doctor import examine

    checks = list(examine(output.invocation.peer, act_as))
    failure = next((check for check in checks if check.status == "fail"), None)
    fields: dict[str, object] = {"ok": failure is None, "checks": [check._asdict() for check in checks]}
    if failure:
        fields["error"] = {"code": "unhealthy", "message": failure.detail, "fix": failure.fix}
    lines = (
        output.styled(wording.escape(f"{c.status:4} {c.name}: {c.detail} {c.fix}".rstrip()), _STYLES[c.status])
        for c in checks
    )
    output.show(fields, list(lines))
    if failure:
        raise Exit(1)


def adopt() -> None:
    """Use this state folder although it is a copy, or seems to have come with the project."""
    folder = Folder.locate()
    former = folder.adopt()
    warnings = [
        f"{one.path} is no longer used. Mail that it received after the copy was made stays there." for one in former
    ]
    lines = [f"{wording.escape(files.shown(folder.path))} is now the state folder in use."]
    if current := [home for home in folder.peers() if not home.ended]:
        hosts_here = any(home.is_host for home in current)
        lines.append(output.command(f"next: agent-bridge {'host' if hosts_here else 'status'}"))
    fields = {"path": folder.path, "taken_over": [one.path for one in former], "warnings": warnings}
    output.show(fields, lines, warnings)
