"""Claude Code's settings files: what we add to them, and whether our hook is there."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_bridge.coding_agents.allow_rules import (
    BLANKET_CLAUDE_RULES,
    CLAUDE_ASK_RULES,
    CLAUDE_MCP_RULES,
    CLAUDE_RULES,
    RETIRED_CLAUDE_RULES,
)
from agent_bridge.coding_agents.client import Change, Scope
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, text
from agent_bridge.system.context import Context

HOOK_TIMEOUT = 21_600
HOOK = {"type": "command", "command": "agent-bridge hook", "asyncRewake": True, "timeout": HOOK_TIMEOUT}


def folder(scope: Scope) -> Path:
    return _user_folder(scope.context) if scope.is_user else scope.project / ".claude"


def has_hook(context: Context, project: Path) -> bool:
    every = list(_in_force(context, project))
    if any(settings.value.get("disableAllHooks") for settings in every):
        return False
    return any(settings.our_hooks() for settings in every)


def unsafe_rules(context: Context, project: Path) -> BridgeError | None:
    """Return a warning if a rule lets an agent change who is in the bridge, or write code, with no prompt."""
    for settings in _in_force(context, project):
        unsafe = settings.allowed(RETIRED_CLAUDE_RULES + BLANKET_CLAUDE_RULES)
        if not unsafe:
            continue
        fix = "Take those rules out of it."
        if settings.path.name == "settings.json" and not settings.allowed(BLANKET_CLAUDE_RULES):
            fix = "Run: agent-bridge setup claude" + (
                " --user" if settings.path.parent == _user_folder(context) else ""
            )
        cause = f"{context.shown(settings.path)} allows {', '.join(unsafe)}, which a peer could talk an agent into."
        return BridgeError("unsafe_rules", cause, fix)
    return None


def _user_folder(context: Context) -> Path:
    return context.absolute(context.env.get("CLAUDE_CONFIG_DIR") or context.home / ".claude")


def _in_force(context: Context, project: Path) -> Iterator["Settings"]:
    """Yield each settings file that Claude Code would read here, if it can be parsed."""
    paths = [_user_folder(context) / "settings.json"]
    for place in (project, context.cwd):
        paths += [place / ".claude" / "settings.json", place / ".claude" / "settings.local.json"]
    for path in dict.fromkeys(paths):
        with suppress(BridgeError):
            yield Settings(path)


class Installer:
    """Puts the hook and the allow rules into one scope's `settings.json`, and takes them out."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._settings = Settings(folder(scope) / "settings.json")

    def install(self, *, mcp: bool) -> list[Change]:
        done = []
        if retired := self._settings.retire_rules():
            done.append(f"took out {', '.join(retired)}")
        if added := self._settings.add(mcp=mcp):
            done.append(f"added {' and '.join(added)}")
        return self._saved(done)

    def uninstall(self) -> list[Change]:
        removed = self._settings.remove()
        return self._saved([f"removed {' and '.join(removed)}"] if removed else [])

    def warnings(self) -> list[str]:
        unsafe = unsafe_rules(self._scope.context, self._scope.project)
        return [str(unsafe)] if unsafe else []

    def _saved(self, done: list[str]) -> list[Change]:
        if done:
            self._settings.save()
        return [Change(self._settings.path, what) for what in done]


class Settings:
    """One file. Everything that is not ours stays as it is, and so do its indentation and line endings."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._raw = path.read_bytes() if path.exists() else b""
            self._text = text.decode(self._raw)
            self.value = json.loads(self._text) if self._text.strip() else {}
        except json.JSONDecodeError as error:
            raise self._unusable(f"is not valid JSON (line {error.lineno}, column {error.colno})") from None
        except (OSError, ValueError, RecursionError):
            raise self._unusable("cannot be read as text") from None
        if not self._has_known_shape():
            raise self._unusable("does not have the form that Claude Code documents")

    def our_hooks(self) -> list[dict[str, Any]]:
        groups = self.value.get("hooks", {}).get("Stop", [])
        return [hook for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]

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
        """Add the rules and the hook, and return what had to be added."""
        changes = []
        wanted = {"ask": CLAUDE_ASK_RULES, "allow": CLAUDE_RULES + (CLAUDE_MCP_RULES if mcp else ())}
        for kind, rules in wanted.items():
            listed = self.value.setdefault("permissions", {}).setdefault(kind, [])
            if missing := [rule for rule in rules if rule not in listed]:
                listed += missing
                changes.append(_counted(missing, kind))
        ours = self.our_hooks()
        if not ours:
            self.value.setdefault("hooks", {}).setdefault("Stop", []).append({"hooks": [HOOK]})
        # A full path in the command is the user's choice. The rest has to be so for the hook to work.
        needed = {key: value for key, value in HOOK.items() if key != "command"}
        if not ours or any(hook | needed != hook for hook in ours):
            changes.append("the Stop hook")
        for hook in ours:
            hook.update(needed)
        return changes

    def remove(self) -> list[str]:
        """Take out the rules and the hook, and return what there was to take out."""
        changes = []
        hooks = self.value.get("hooks", {})
        ours = {"ask": CLAUDE_ASK_RULES, "allow": CLAUDE_RULES + CLAUDE_MCP_RULES + RETIRED_CLAUDE_RULES}
        for kind, rules in ours.items():
            listed = self.value.get("permissions", {}).get(kind, [])
            if present := [rule for rule in listed if rule in rules]:
                listed[:] = [rule for rule in listed if rule not in present]
                self._prune("permissions", kind)
                changes.append(_counted(present, kind))
        if self.our_hooks():
            for group in list(hooks["Stop"]):
                others = [hook for hook in group.get("hooks", []) if not _is_ours(hook)]
                if others:
                    group["hooks"] = others
                elif group.get("hooks"):
                    hooks["Stop"].remove(group)
            self._prune("hooks", "Stop")
            changes.append("the Stop hook")
        return changes

    def save(self) -> None:
        indented = re.search(r"^[ \t]+", self._text, re.MULTILINE)
        content = json.dumps(self.value, indent=indented[0] if indented else 2, ensure_ascii=False) + "\n"
        if b"\r" in self._raw:
            content = content.replace("\n", "\r\n")
        files.write_shared(self.path, content.encode(errors="backslashreplace"))

    def _prune(self, section: str, key: str) -> None:
        if not self.value[section][key]:
            del self.value[section][key]
        if not self.value[section]:
            del self.value[section]

    def _has_known_shape(self) -> bool:
        if not isinstance(self.value, dict):
            return False
        permissions = self.value.get("permissions", {})
        hooks = self.value.get("hooks", {})
        return (
            isinstance(permissions, dict)
            and all(isinstance(permissions.get(kind, []), list) for kind in ("allow", "ask"))
            and isinstance(hooks, dict)
            and isinstance(groups := hooks.get("Stop", []), list)
            and all(isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups)
        )

    def _unusable(self, why: str) -> BridgeError:
        return BridgeError(
            "bad_settings", f"{self.path} {why}, so nothing was changed.", "Correct it and run this again."
        )


def _counted(rules: Sequence[str], kind: str) -> str:
    return f"{len(rules)} {kind} rule{'s' if len(rules) > 1 else ''}"


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(re.search(r"""agent-bridge(\.exe)?["']? hook\b""", str(hook.get("command"))))
