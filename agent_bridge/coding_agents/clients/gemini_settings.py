"""Gemini CLI's hooks, its policy, and the settings without which a background exit does not wake it."""

import json
from pathlib import Path
from typing import Any

from agent_bridge.coding_agents.allow_rules import ROUTINE_COMMANDS
from agent_bridge.coding_agents.client import PROGRAM, Change, Scope
from agent_bridge.coding_agents.json_settings import HookGroups, JsonSettings
from agent_bridge.coding_agents.own_file import OwnFile, remove_file
from agent_bridge.system import files
from agent_bridge.system.context import Context

_HOOK = {"type": "command", "name": PROGRAM, "command": "agent-bridge hook --client gemini"}
_EVENTS = ("SessionStart", "BeforeAgent", "AfterTool", "Notification", "AfterAgent", "SessionEnd")
HOOKS: HookGroups = {
    **{event: [{"hooks": [_HOOK]}] for event in _EVENTS},
    "BeforeTool": [{"matcher": "run_shell_command", "hooks": [_HOOK]}],
    # The other trigger comes before every step, whether or not anything is compressed.
    "PreCompress": [{"matcher": "manual", "hooks": [_HOOK]}],
}
_NEEDED = {"tools.shell.backgroundCompletionBehavior": "inject", "experimental.modelSteering": True}
_USER_POLICIES = "~/.gemini/policies"
_POLICY_NAME = f"policies/{PROGRAM}.toml"
# Gemini CLI puts a NUL on each side of an argument, so that no other argument's text can imitate it.
_POLICY = rf"""# Written by agent-bridge setup. These need no prompt.

[[rule]]
toolName = "run_shell_command"
commandPrefix = {json.dumps([f"{PROGRAM} {command}" for command in ROUTINE_COMMANDS])}
decision = "allow"
priority = 100

[[rule]]
toolName = "write_file"
argsPattern = '\x00"file_path":"(?:|[^"]*/)\.agent-bridge/(?:outbox/[\w.-]+\.(?:json|txt)|profile\.md)"\x00'
decision = "allow"
priority = 100

# The same files, as Windows spells them.
[[rule]]
toolName = "write_file"
argsPattern = '\x00"file_path":"(?:|[^"/]*\\\\)\.agent-bridge\\\\(?:outbox\\\\[\w.-]+\.(?:json|txt)|profile\.md)"\x00'
decision = "allow"
priority = 100

[[rule]]
toolName = "activate_skill"
argsPattern = '\x00"name":"{PROGRAM}"\x00'
decision = "allow"
priority = 100
"""


def user_folder(context: Context) -> Path:
    return _home(context) / ".gemini"


def root(scope: Scope) -> Path:
    """Return the folder that holds a scope's `.gemini` and `.agents`."""
    return _home(scope.context) if scope.is_user else scope.project


def _home(context: Context) -> Path:
    return context.absolute(context.env.get("GEMINI_CLI_HOME") or context.home)


class Installer:
    """Changes one scope's `settings.json`. A file beside it keeps the values that it replaced, for `uninstall`."""

    def __init__(self, scope: Scope) -> None:
        folder = root(scope) / ".gemini"
        self._scope = scope
        self._policy = OwnFile(folder / _POLICY_NAME, _POLICY, "the allow rules")
        self._undo_file = folder / f"{PROGRAM}.json"
        self._settings = self._load()

    def install(self, *, mcp: bool) -> list[Change]:
        changes = self._policy.install()
        # The MCP server is registered in the same file, and may just have been.
        settings = self._load()
        undo = files.read_json(self._undo_file)
        replaced = {key: _get(settings, key) for key, value in _NEEDED.items() if _get(settings, key) != value}
        added_paths = self._missing_policy_paths(settings)
        if replaced or added_paths:
            undo = {**undo, **replaced, "policyPaths": [*undo.get("policyPaths", []), *added_paths]}
            files.write_shared(self._undo_file, json.dumps(undo, indent=2).encode() + b"\n")
        for key in replaced:
            _parent(settings, key)[key.rpartition(".")[2]] = _NEEDED[key]
        if added_paths:
            settings.value.setdefault("policyPaths", []).extend(added_paths)
        if settings.set_hooks(HOOKS) or replaced or added_paths:
            changes += settings.saved("added the hooks, and the settings that let a background exit wake the agent")
        return changes

    def uninstall(self) -> list[Change]:
        changes = self._policy.uninstall()
        settings = self._load()
        undo = files.read_json(self._undo_file)
        for key in _NEEDED:
            if key in undo and _get(settings, key) == _NEEDED[key]:
                _restore(settings, key, undo[key])
        for path in undo.get("policyPaths", []):
            if path in settings.value.get("policyPaths", []):
                settings.value["policyPaths"].remove(path)
                settings.prune("policyPaths")
        if settings.remove_hooks() or undo:
            changes += settings.saved("removed the hooks, and put the settings back")
            remove_file(self._undo_file)
        return changes

    def warnings(self) -> list[str]:
        return []

    def is_installed(self) -> bool:
        return bool(self._settings.our_hooks())

    def is_current(self) -> bool:
        settings = self._load()
        has_values = all(_get(settings, key) == value for key, value in _NEEDED.items())
        has_policy = self._policy.is_current() and not self._missing_policy_paths(settings)
        return has_values and has_policy and not settings.set_hooks(HOOKS)

    def _load(self) -> JsonSettings:
        settings = JsonSettings(self._undo_file.with_name("settings.json"), has_comments=True)
        settings.check_hooks(HOOKS)
        settings.require(isinstance(settings.value.get("policyPaths", []), list))
        for key in _NEEDED:
            _get(settings, key)
        return settings

    def _missing_policy_paths(self, settings: JsonSettings) -> list[str]:
        listed = settings.value.get("policyPaths", [])
        ours = f"~/.gemini/{_POLICY_NAME}" if self._scope.is_user else f".gemini/{_POLICY_NAME}"
        if self._scope.is_user:
            return [ours] if listed and _USER_POLICIES not in listed and ours not in listed else []
        # Naming any path drops the user's own policies, unless they are named too.
        return [] if ours in listed else [ours] if listed else [_USER_POLICIES, ours]


def _get(settings: JsonSettings, key: str) -> Any:
    value: Any = settings.value
    for part in key.split("."):
        settings.require(value is None or isinstance(value, dict))
        value = (value or {}).get(part)
    return value


def _parent(settings: JsonSettings, key: str) -> Any:
    parent = settings.value
    for part in key.split(".")[:-1]:
        parent[part] = parent.get(part) or {}
        parent = parent[part]
    return parent


def _restore(settings: JsonSettings, key: str, former: object) -> None:
    *sections, name = key.split(".")
    if former is not None:
        _parent(settings, key)[name] = former
        return
    del _parent(settings, key)[name]
    settings.prune(*sections)
