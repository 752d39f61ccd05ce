"""OpenCode's plugin. It is one for the terminal, since only there is it known which session is on the screen."""

import json
from pathlib import Path

from agent_bridge.coding_agents.allow_rules import ROUTINE_COMMANDS
from agent_bridge.coding_agents.client import PROGRAM, Change, Scope
from agent_bridge.coding_agents.json_settings import JsonSettings
from agent_bridge.coding_agents.own_file import OwnFile
from agent_bridge.system.context import Context

# A file in `plugins/` would be loaded by OpenCode's server instead.
_PLUGIN_NAME = f"{PROGRAM}.js"
_ENTRY = f"./{_PLUGIN_NAME}"


def has_plugin(context: Context, project: Path) -> bool:
    folders = (user_folder(context), project / ".opencode", context.cwd / ".opencode")
    return any((folder / _PLUGIN_NAME).is_file() for folder in folders)


class Installer:
    """Puts the plugin into one scope and lists it in `tui.json`, and takes it out."""

    def __init__(self, scope: Scope) -> None:
        folder = user_folder(scope.context) if scope.is_user else scope.project / ".opencode"
        source = Path(__file__).with_name("opencode_plugin.js").read_text(encoding="utf-8")
        source = source.replace("ROUTINE_COMMANDS = []", f"ROUTINE_COMMANDS = {json.dumps(ROUTINE_COMMANDS)}")
        self._plugin = OwnFile(folder / _PLUGIN_NAME, source, "the plugin")
        self._settings = JsonSettings(folder / "tui.json", has_comments=True)
        self._settings.require(isinstance(self._settings.value.get("plugin", []), list))

    def install(self, *, mcp: bool) -> list[Change]:
        changes = self._plugin.install()
        if not self.is_installed():
            self._settings.value.setdefault("plugin", []).append(_ENTRY)
            changes += self._settings.saved("listed the plugin")
        return changes

    def uninstall(self) -> list[Change]:
        changes = self._plugin.uninstall()
        if self.is_installed():
            self._settings.value["plugin"].remove(_ENTRY)
            self._settings.prune("plugin")
            changes += self._settings.saved("took the plugin off the list")
        return changes

    def warnings(self) -> list[str]:
        return []

    def is_installed(self) -> bool:
        return _ENTRY in self._settings.value.get("plugin", [])

    def is_current(self) -> bool:
        return self.is_installed() and self._plugin.is_current()


def user_folder(context: Context) -> Path:
    return context.absolute(context.env.get("XDG_CONFIG_HOME") or context.home / ".config") / "opencode"
