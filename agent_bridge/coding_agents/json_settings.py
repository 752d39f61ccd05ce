"""A client's settings in JSON, and our hooks in them. Claude Code, Codex and Gemini CLI list hooks in the same form."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, text

from . import jsonc
from .client import Change
from .hook_command import FROM_PATH, Launcher, launcher_of
from .own_file import remove_file

# For each event, the groups of hooks that it runs. A group has its `hooks`, and may have a `matcher`.
HookGroups = Mapping[str, Sequence[Mapping[str, Any]]]


class JsonSettings:
    """One file. Everything that is not ours stays as it is, and so do its comments, indentation and line endings."""

    def __init__(self, path: Path, *, has_comments: bool = False) -> None:
        """Raises if the file cannot be parsed. One that is missing is empty. `has_comments`: its client allows them."""
        self.path = path
        try:
            self._raw = path.read_bytes() if path.exists() else b""
            self._text = text.decode(self._raw)
            self._json = jsonc.without_comments(self._text) if has_comments else self._text
            self.value = json.loads(self._json) if self._json.strip() else {}
        except json.JSONDecodeError as error:
            raise self._unusable(f"is not valid JSON (line {error.lineno}, column {error.colno})") from None
        except (OSError, ValueError, RecursionError):
            raise self._unusable("cannot be read as text") from None
        self.require(isinstance(self.value, dict) and isinstance(self.value.get("hooks", {}), dict))
        for groups in self._events().values():
            self.require(all(isinstance(one, dict) and isinstance(one.get("hooks", []), list) for one in groups))

    def require(self, has_known_form: bool) -> None:
        if not has_known_form:
            raise self._unusable("does not have the form that its client documents")

    def our_hooks(self) -> list[dict[str, Any]]:
        groups = [group for groups in self._events().values() for group in groups]
        return [hook for group in groups for hook in group.get("hooks", []) if launcher_of(hook)]

    def check_hooks(self, wanted: HookGroups) -> None:
        """Raise if these hooks could not be added."""
        self.require(all(isinstance(self.value.get("hooks", {}).get(event, []), list) for event in wanted))

    def set_hooks(self, wanted: HookGroups) -> bool:
        """Make our hooks just these, and return whether that changed anything."""
        # A full path in the command is the user's choice.
        launcher = next(filter(None, map(launcher_of, self.our_hooks())), FROM_PATH)
        groups = {event: [_with_launcher(group, launcher) for group in wanted[event]] for event in wanted}
        present = {event: [one for one in listed if _has_ours(one)] for event, listed in self._events().items()}
        if {event: listed for event, listed in present.items() if listed} == groups:
            return False
        self.remove_hooks()
        for event, ours in groups.items():
            self.value.setdefault("hooks", {}).setdefault(event, []).extend(ours)
        return True

    def remove_hooks(self) -> bool:
        """Take out our hooks, and return whether there were any."""
        had_any = bool(self.our_hooks())
        for event, groups in self._events().items():
            for group in list(filter(_has_ours, groups)):
                group["hooks"] = [hook for hook in group["hooks"] if not launcher_of(hook)]
                if not group["hooks"]:
                    groups.remove(group)
                    self.prune("hooks", event)
        return had_any

    def prune(self, *keys: str) -> None:
        """Remove the list or object at a path of keys if it is empty, and then each that this leaves empty."""
        for depth in reversed(range(len(keys))):
            parent = self.value
            for key in keys[:depth]:
                parent = parent[key]
            if parent.get(keys[depth]) in ([], {}):
                del parent[keys[depth]]

    def saved(self, what: str) -> list[Change]:
        """Save the file, and return the change that was made to it."""
        self.save()
        return [Change(self.path, what)]

    def save(self) -> None:
        """Write the file, or remove it if nothing is left in it."""
        if not self.value and self._json == self._text and not self.path.is_symlink():
            remove_file(self.path)
            return
        indented = re.search(r'^[ \t]+(?=")', self._text, re.MULTILINE)
        content = json.dumps(self.value, indent=indented[0] if indented else 2, ensure_ascii=False) + "\n"
        content = jsonc.with_comments_of(self._text, content)
        if b"\r" in self._raw:
            content = content.replace("\n", "\r\n")
        files.write_shared(self.path, content.encode(errors="backslashreplace"))

    def _events(self) -> dict[str, list[Any]]:
        return {event: groups for event, groups in self.value.get("hooks", {}).items() if isinstance(groups, list)}

    def _unusable(self, why: str) -> BridgeError:
        cause = f"{self.path} {why}, so nothing was changed."
        return BridgeError("bad_settings", cause, "Correct it and run this again.")


def _has_ours(group: Mapping[str, Any]) -> bool:
    return any(map(launcher_of, group.get("hooks", [])))


def _with_launcher(group: Mapping[str, Any], launcher: Launcher) -> dict[str, Any]:
    return {**group, "hooks": [launcher.applied_to(hook) for hook in group["hooks"]]}
