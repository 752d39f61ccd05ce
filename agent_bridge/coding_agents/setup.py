"""What `setup` does for each coding agent: the skill, the MCP server and the client's own settings.

Every file is parsed before any is written, so one that is damaged stops everything.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras, files, programs

from . import mcp_settings, own_file, skill
from .client import PROGRAM, Change, Client, OwnSettings, Scope
from .table import CLIENTS


class Outcome(NamedTuple):
    clients: list[Client]
    changes: list[Change]
    hints: list[str]
    warnings: list[str]


def install(name: str | None, scope: Scope, *, mcp: bool) -> Outcome:
    """Set up one client, or each one that is found on this machine."""
    clients = [CLIENTS[name]] if name else _detected(scope)
    own_settings = _own_settings(clients, scope)
    changes = []
    if mcp:
        extras.require("mcp")
        changes += _change_mcp_files(clients, scope, remove=False)
    changes += _change_skills(clients, scope, skill.install)
    warnings = []
    for settings in own_settings:
        changes += settings.install(mcp=mcp)
        warnings += settings.warnings()
    if not _is_on_path(PROGRAM, scope):
        warnings.append("agent-bridge is not on PATH, and the skill and the hook need it there: uv tool update-shell")
    return Outcome(clients, changes, [client.hint for client in clients], warnings)


def uninstall(name: str | None, scope: Scope) -> Outcome:
    """Take out what `install` put in, for one client or for all."""
    clients = [CLIENTS[name]] if name else list(CLIENTS.values())
    own_settings = _own_settings(clients, scope)
    named_folders = _named_by_variables(clients, scope)
    changes = _change_mcp_files(clients, scope, remove=True)
    # Several clients read the same folder, so it stays while another is set up.
    others = [client for client in CLIENTS.values() if client not in clients and _has_hooks(client, scope)]
    needed = {skill.folder_for(client, scope) for client in others}
    changes += _change_skills(
        [one for one in clients if skill.folder_for(one, scope) not in needed], scope, skill.remove
    )
    for settings in own_settings:
        changes += settings.uninstall()
    # A folder goes with its last file, but Codex does not start if its variable names one that is missing.
    for folder in named_folders:
        if not folder.exists():
            files.make_folder(folder, parents=True)
    return Outcome(clients, changes, [], [])


def _named_by_variables(clients: list[Client], scope: Scope) -> list[Path]:
    """Return the existing settings folders that the user has chosen in place of the default ones."""
    folders = {scope.context.home / client.settings_folder: _user_folder(client, scope) for client in clients}
    return [folder for default, folder in folders.items() if folder != default and folder.is_dir()]


def _user_folder(client: Client, scope: Scope) -> Path:
    return client.user_folder(scope.context) if client.user_folder else scope.context.home / client.settings_folder


def _own_settings(clients: list[Client], scope: Scope) -> list[OwnSettings]:
    return [client.own_settings(scope) for client in clients if client.own_settings]


def _has_hooks(client: Client, scope: Scope) -> bool:
    with suppress(BridgeError):
        return client.own_settings is not None and client.own_settings(scope).is_installed()
    return False


def _change_mcp_files(clients: list[Client], scope: Scope, *, remove: bool) -> list[Change]:
    planned = [mcp_settings.plan(client.mcp_file, scope, remove=remove) for client in clients]
    rewrites = [rewrite for rewrite in planned if rewrite]
    for rewrite in rewrites:
        if rewrite.content.strip() in (b"", b"{}") and not rewrite.path.is_symlink():
            own_file.remove_file(rewrite.path)
        else:
            files.write_shared(rewrite.path, rewrite.content)
    return [Change(rewrite.path, f"{'removed' if remove else 'added'} the MCP server") for rewrite in rewrites]


def _change_skills(clients: list[Client], scope: Scope, change: Callable[[Path], str | None]) -> Iterator[Change]:
    # Several clients read the same folder.
    for folder in dict.fromkeys(skill.folder_for(client, scope) for client in clients):
        if done := change(folder):
            yield Change(folder, done)


def _detected(scope: Scope) -> list[Client]:
    found = [client for client in CLIENTS.values() if _is_installed(client, scope)]
    if not found:
        fix = f"Name one: agent-bridge setup {'|'.join(CLIENTS)}"
        raise BridgeError("which_client", "No coding agent was found on this machine.", fix)
    return found


def _is_installed(client: Client, scope: Scope) -> bool:
    has_settings = _user_folder(client, scope).is_dir() or (scope.project / client.settings_folder).is_dir()
    return has_settings or _is_on_path(client.program, scope)


def _is_on_path(program: str, scope: Scope) -> bool:
    return programs.find(program, scope.context.env) is not None
