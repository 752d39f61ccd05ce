"""Codex's hooks and rules."""

import json
from contextlib import suppress
from pathlib import Path

from agent_bridge.coding_agents.allow_rules import ROUTINE_COMMANDS
from agent_bridge.coding_agents.client import PROGRAM, Change, Scope
from agent_bridge.coding_agents.json_settings import HookGroups, JsonSettings
from agent_bridge.coding_agents.own_file import OwnFile
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from . import codex_server

_RECORD = {"type": "command", "command": "agent-bridge hook --client codex"}
# Codex ends it with the thread. If the week runs out first, the daemon rings.
_LISTEN = {"type": "command", "command": "agent-bridge hook --client codex --listen", "async": True, "timeout": 604_800}
_LISTENING_EVENTS = ("UserPromptSubmit", "PostToolUse", "PermissionRequest", "Stop")
HOOKS: HookGroups = {
    "SessionStart": [{"hooks": [_RECORD, _LISTEN]}],
    **{event: [{"hooks": [_LISTEN]}] for event in _LISTENING_EVENTS},
    "Interrupt": [{"hooks": [_RECORD]}],
    "SessionEnd": [{"hooks": [_RECORD]}],
}
_RULES = "# Written by agent-bridge setup. These commands run outside the sandbox, with no prompt.\n" + "".join(
    f'prefix_rule(pattern={json.dumps([PROGRAM, *command.split()])}, decision="allow")\n'
    for command in ROUTINE_COMMANDS
)


def has_hook(context: Context, project: Path) -> bool:
    for folder in (codex_server.home_of(context), project / ".codex", context.cwd / ".codex"):
        with suppress(BridgeError):
            if JsonSettings(folder / "hooks.json").our_hooks():
                return True
    return False


class Installer:
    """Puts the hooks and the rules into one scope, and takes them out."""

    def __init__(self, scope: Scope) -> None:
        folder = codex_server.home_of(scope.context) if scope.is_user else scope.project / ".codex"
        self._hooks = JsonSettings(folder / "hooks.json")
        self._hooks.check_hooks(HOOKS)
        self._rules = OwnFile(folder / "rules" / f"{PROGRAM}.rules", _RULES, "the allow rules")

    def install(self, *, mcp: bool) -> list[Change]:
        changes = self._rules.install()
        if self._hooks.set_hooks(HOOKS):
            changes += self._hooks.saved("added the hooks")
        return changes

    def uninstall(self) -> list[Change]:
        changes = self._rules.uninstall()
        if self._hooks.remove_hooks():
            changes += self._hooks.saved("removed the hooks")
        return changes

    def warnings(self) -> list[str]:
        return []

    def is_installed(self) -> bool:
        return bool(self._hooks.our_hooks())

    def is_current(self) -> bool:
        return self._rules.is_current() and not JsonSettings(self._hooks.path).set_hooks(HOOKS)
