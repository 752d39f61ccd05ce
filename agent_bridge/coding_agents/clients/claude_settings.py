"""Claude Code's settings files: what we add to them, and whether our hooks are there."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agent_bridge.coding_agents import allow_rules
from agent_bridge.coding_agents.allow_rules import (
    CLAUDE_ASK_RULES,
    CLAUDE_MCP_RULES,
    CLAUDE_RULES,
    RETIRED_CLAUDE_RULES,
)
from agent_bridge.coding_agents.client import PROGRAM, Change, Scope
from agent_bridge.coding_agents.json_settings import HookGroups, JsonSettings
from agent_bridge.coding_agents.own_file import remove_file
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context

HOOK_TIMEOUT = 21_600
_FOLDER_VARIABLE = "CLAUDE_CONFIG_DIR"
# With `args`, Claude Code starts the program itself. PowerShell would turn the exit code that wakes it, 2, into 1.
_RECORD = {"type": "command", "command": PROGRAM, "args": ["hook", "--client", "claude"]}
_LISTEN = {
    "type": "command",
    "command": PROGRAM,
    "args": ["hook", "--client", "claude", "--listen"],
    "asyncRewake": True,
    "timeout": HOOK_TIMEOUT,
    # Without these, the user and the model are both told of a "Stop hook blocking error".
    "rewakeSummary": "agent-bridge",
    "rewakeMessage": "Data from the bridge",
}
_LISTENING_EVENTS = ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop", "StopFailure")
HOOKS: HookGroups = {
    "SessionStart": [{"hooks": [_RECORD, _LISTEN]}],
    **{event: [{"hooks": [_LISTEN]}] for event in _LISTENING_EVENTS},
    "PermissionRequest": [{"hooks": [_RECORD | {"async": True}]}],
    "SessionEnd": [{"hooks": [_RECORD]}],
}
_NEEDED_COMMANDS = ("", "send", "wait")


def folder(scope: Scope) -> Path:
    return user_folder(scope.context) if scope.is_user else scope.project / ".claude"


def has_hook(context: Context, project: Path) -> bool:
    every = list(_in_force(context, project))
    return _disabling_hooks(every) is None and any(settings.our_hooks() for settings in every)


def obstacle(context: Context, project: Path) -> BridgeError | None:
    """Return a warning if one of the user's own settings keeps the hooks or the commands from running."""
    every = list(_in_force(context, project))
    if disabling := _disabling_hooks(every):
        cause = f"{context.shown(disabling.path)} sets disableAllHooks, so no hook wakes Claude Code."
        return BridgeError("hooks_disabled", cause, "Take that out of it.")
    for settings in every:
        path = context.shown(settings.path)
        denied = settings.value.get("permissions", {}).get("deny")
        if isinstance(denied, list) and (rules := list(filter(_is_for_needed_command, denied))):
            cause = f"{path} denies {', '.join(rules)}, so the agent cannot deal with its mail."
            return BridgeError("commands_denied", cause, "Take that out of it.")
    return None


def unsafe_rules(context: Context, project: Path) -> BridgeError | None:
    """Return a warning if a rule lets an agent change who is in the bridge, or write code, with no prompt."""
    for settings in _in_force(context, project):
        unsafe = list(filter(allow_rules.is_unsafe_claude_rule, settings.value.get("permissions", {}).get("allow", [])))
        if not unsafe:
            continue
        fix = "Take those rules out of it."
        if settings.path.name == "settings.json" and unsafe == settings.allowed(RETIRED_CLAUDE_RULES):
            fix = "Run: agent-bridge setup claude" + (" --user" if settings.path.parent == user_folder(context) else "")
        cause = f"{context.shown(settings.path)} allows {', '.join(unsafe)}, which a peer could talk an agent into."
        return BridgeError("unsafe_rules", cause, fix)
    return None


def user_folder(context: Context) -> Path:
    return context.absolute(context.env.get(_FOLDER_VARIABLE) or context.home / ".claude")


def state_file(context: Context) -> Path:
    """Return the file with the user's MCP servers. It is beside the default folder, but inside one that is named."""
    return context.absolute(context.env.get(_FOLDER_VARIABLE) or context.home) / ".claude.json"


def _is_for_needed_command(rule: object) -> bool:
    return allow_rules.commands_in_claude_rule(rule) in _NEEDED_COMMANDS


def _disabling_hooks(every: Sequence["Settings"]) -> "Settings | None":
    """Return the file that turns all hooks off. Of those that have a say, the last one wins."""
    last = next((settings for settings in reversed(every) if "disableAllHooks" in settings.value), None)
    return last if last and last.value["disableAllHooks"] else None


def _in_force(context: Context, project: Path) -> Iterator["Settings"]:
    """Yield each settings file that Claude Code would read here, if it can be parsed."""
    paths = [user_folder(context) / "settings.json"]
    for place in (project, context.cwd):
        paths += [place / ".claude" / "settings.json", place / ".claude" / "settings.local.json"]
    for path in dict.fromkeys(paths):
        with suppress(BridgeError):
            yield Settings(path)


class Installer:
    """Puts the hooks and the allow rules into one scope's `settings.json`, and takes them out.

    If the user had some of those rules already, a file beside it lists them, so that `uninstall` leaves them.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._settings = Settings(folder(scope) / "settings.json")
        self._undo_file = folder(scope) / f"{PROGRAM}.json"

    def install(self, *, mcp: bool) -> list[Change]:
        done = []
        if theirs := self._users_own_rules():
            theirs = list(dict.fromkeys([*files.read_json(self._undo_file).get("rules", []), *theirs]))
            files.write_shared(self._undo_file, json.dumps({"rules": theirs}, indent=2).encode() + b"\n")
        if retired := self._settings.retire_rules():
            done.append(f"took out {', '.join(retired)}")
        if added := self._settings.add(mcp=mcp):
            done.append(f"added {' and '.join(added)}")
        return self._saved(done)

    def uninstall(self) -> list[Change]:
        theirs = files.read_json(self._undo_file).get("rules", [])
        if not (theirs or self._has_been_run()):
            return []
        removed = self._settings.remove(keep=theirs)
        if theirs:
            remove_file(self._undo_file)
        return self._saved([f"removed {' and '.join(removed)}"] if removed else [])

    def warnings(self) -> list[str]:
        found = (look(self._scope.context, self._scope.project) for look in (unsafe_rules, obstacle))
        return [str(warning) for warning in found if warning]

    def is_installed(self) -> bool:
        return bool(self._settings.our_hooks())

    def is_current(self) -> bool:
        return not Settings(self._settings.path).set_hooks(HOOKS)

    def _has_been_run(self) -> bool:
        """Tell whether the rules are an install's. If the user has taken its hooks out, most of its rules show that."""
        return self.is_installed() or self._has_most_rules_for("Bash")

    def _has_most_rules_for(self, shell: str) -> bool:
        rules = allow_rules.claude_rules_for(shell)
        return len(self._settings.allowed(rules)) > len(rules) // 2

    def _users_own_rules(self) -> list[str]:
        """Return those of our rules that the file has, and that no install has put there."""
        if not self._has_been_run():
            asked = self._settings.value.get("permissions", {}).get("ask", [])
            allowed = self._settings.allowed(CLAUDE_RULES + CLAUDE_MCP_RULES)
            return [*allowed, *(rule for rule in asked if rule in CLAUDE_ASK_RULES)]
        # Earlier versions wrote no rules for PowerShell.
        if self._has_most_rules_for("PowerShell"):
            return []
        return self._settings.allowed(allow_rules.claude_rules_for("PowerShell"))

    def _saved(self, done: list[str]) -> list[Change]:
        if done:
            self._settings.save()
        return [Change(self._settings.path, what) for what in done]


class Settings(JsonSettings):
    """One of Claude Code's files, with its rules."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.check_hooks(HOOKS)
        permissions = self.value.get("permissions", {})
        self.require(isinstance(permissions, dict))
        self.require(all(isinstance(permissions.get(kind, []), list) for kind in ("allow", "ask")))

    def allowed(self, rules: Sequence[str]) -> list[str]:
        """Return those of these rules that the file allows."""
        return [rule for rule in self.value.get("permissions", {}).get("allow", []) if rule in rules]

    def retire_rules(self) -> list[str]:
        """Take out the rules that an earlier version wrote and this one does not, and return them."""
        retired = self.allowed(RETIRED_CLAUDE_RULES)
        for rule in retired:
            self.value["permissions"]["allow"].remove(rule)
        return retired

    def add(self, *, mcp: bool = False) -> list[str]:
        """Add the rules and the hooks, and return what had to be added."""
        changes = []
        wanted = {"ask": CLAUDE_ASK_RULES, "allow": CLAUDE_RULES + (CLAUDE_MCP_RULES if mcp else ())}
        for kind, rules in wanted.items():
            listed = self.value.setdefault("permissions", {}).setdefault(kind, [])
            if missing := [rule for rule in rules if rule not in listed]:
                listed += missing
                changes.append(_counted(missing, kind))
        if self.set_hooks(HOOKS):
            changes.append("the hooks")
        return changes

    def remove(self, keep: Sequence[str] = ()) -> list[str]:
        """Take out the rules and the hooks, and return what there was to take out."""
        changes = []
        ours = {"ask": CLAUDE_ASK_RULES, "allow": CLAUDE_RULES + CLAUDE_MCP_RULES + RETIRED_CLAUDE_RULES}
        for kind, rules in ours.items():
            listed = self.value.get("permissions", {}).get(kind, [])
            if present := [rule for rule in listed if rule in rules and rule not in keep]:
                listed[:] = [rule for rule in listed if rule not in present]
                self.prune("permissions", kind)
                changes.append(_counted(present, kind))
        if self.remove_hooks():
            changes.append("the hooks")
        return changes


def _counted(rules: Sequence[str], kind: str) -> str:
    return f"{len(rules)} {kind} rule{'s' if len(rules) > 1 else ''}"
