"""Installing the skill where each coding agent looks for it."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras, files
from agent_bridge.system.resources import resource

from . import claude_settings, mcp_settings

# Each client's program, and a folder in the user's home or the project that shows it has been used.
CLIENTS = {
    "claude": ("claude", ".claude"),
    "codex": ("codex", ".codex"),
    "gemini": ("gemini", ".gemini"),
    "cursor": ("cursor", ".cursor"),
    "opencode": ("opencode", ".config/opencode"),
}
_HINTS = {
    "claude": "In Claude Code, write: /agent-bridge host",
    "codex": "In Codex, write: $agent-bridge host. It is woken by `agent-bridge ring codex`, run in your own terminal.",
    "gemini": 'Gemini CLI wakes on a background exit only with tools.shell.backgroundCompletionBehavior "inject" and'
    " experimental.modelSteering in its settings.",
    "cursor": "In Cursor, ask the agent to host or join a bridge.",
    "opencode": "OpenCode has no background shell, so it is woken by `agent-bridge ring --exec CMD`.",
}


class Change(NamedTuple):
    path: Path
    what: str


class Outcome(NamedTuple):
    clients: list[str]
    changes: list[Change]
    hints: list[str]
    warnings: list[str]


def packaged() -> dict[str, bytes]:
    root = resource("SKILL.md").parent
    paths = [root / "SKILL.md", *sorted((root / "references").rglob("*.md"))]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def folder_for(client: str, project: Path, *, user: bool) -> Path:
    if client == "claude":
        return (claude_settings.user_folder() if user else project / ".claude") / "skills" / "agent-bridge"
    # The one place that all the others read.
    return (Path.home() if user else project) / ".agents" / "skills" / "agent-bridge"


def outdated(folder: Path) -> list[str]:
    """The files that are missing or differ from this version's. Git may have changed the line endings."""
    return [
        name
        for name, content in packaged().items()
        if not (folder / name).is_file() or (folder / name).read_bytes().splitlines() != content.splitlines()
    ]


def set_up(client: str | None, project: Path, *, user: bool, remove: bool, mcp: bool = False) -> Outcome:
    clients = [client] if client else list(CLIENTS) if remove else _detected(project)
    settings = None
    if "claude" in clients:
        # First, so that a file that cannot be parsed stops everything.
        settings = claude_settings.Settings(folder_for("claude", project, user=user).parent.parent / "settings.json")
    if mcp and not remove:
        extras.require("mcp")
    plans = [mcp_settings.plan(one, project, user=user, remove=remove) for one in clients if mcp or remove]
    changes = []
    for path, change in filter(None, plans):
        change()
        changes.append(Change(path, f"{'removed' if remove else 'added'} the MCP server"))
    for folder in dict.fromkeys(folder_for(one, project, user=user) for one in clients):
        if what := _remove(folder) if remove else _install(folder):
            changes.append(Change(folder, what))
    if settings and not remove and (retired := settings.retire_rules()):
        settings.save()
        changes.append(Change(settings.path, f"took out {', '.join(retired)}"))
    if settings and (edits := settings.remove() if remove else settings.add(mcp=mcp)):
        settings.save()
        changes.append(Change(settings.path, f"{'removed' if remove else 'added'} {' and '.join(edits)}"))
    warnings = []
    if settings and not remove and (unsafe := claude_settings.unsafe_rules(project)):
        warnings.append(str(unsafe))
    if not remove and not shutil.which("agent-bridge"):
        warnings.append("agent-bridge is not on PATH, and the skill and the hook need it there: uv tool update-shell")
    return Outcome(clients, changes, [] if remove else [_HINTS[one] for one in clients], warnings)


def _detected(project: Path) -> list[str]:
    found = [
        name
        for name, (program, settings) in CLIENTS.items()
        if shutil.which(program) or (Path.home() / settings).is_dir() or (project / settings).is_dir()
    ]
    if not found:
        fix = f"Name one: agent-bridge setup {'|'.join(CLIENTS)}"
        raise BridgeError("which_client", "No coding agent was found on this machine.", fix)
    return found


def _install(folder: Path) -> str | None:
    existed, stale, contents = (folder / "SKILL.md").exists(), outdated(folder), packaged()
    for name in stale:
        files.write_shared(folder / name, contents[name])
    return ("updated the skill" if existed else "installed the skill") if stale else None


def _remove(folder: Path) -> str | None:
    """Only our own files, and then whichever folders that leaves empty."""
    if folder.is_symlink():
        folder.unlink()
        return "removed the link to the skill"
    present = [folder / name for name in packaged() if (folder / name).is_file()]
    for path in present:
        with files.writing(path):
            path.unlink()
    for emptied in (folder / "references" / "roles", folder / "references", folder, folder.parent) if present else ():
        with suppress(OSError):
            emptied.rmdir()
    return "removed the skill" if present else None
