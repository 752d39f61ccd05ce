"""Telling our hooks from the user's own, and keeping the user's way of starting this program when they are replaced.

A hook has one of two forms: a line for a shell in `command`, or a program in `command` with its `args`.
"""

import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from agent_bridge.presentation import shell

from .client import PROGRAM

_IS_WINDOWS = sys.platform == "win32"
_VARIABLE = r"\w+=[^\s;&|]*"
_OPTION = rf"{_VARIABLE}|--(?:from|with|project|directory|python) [^\s;&|]+|-[^\s;&|]*"
_TOOL = r"(?:\S*[/\\])?(?:uvx|(?:uv|uv tool|pipx|poetry) run|mise exec|env)"
_LAUNCHER = rf"(?:{_VARIABLE} )*(?:{_TOOL} (?:(?:{_OPTION}) )*)?"
_PATH = rf"""(?:"[^"]*")?(?:\\ |[^\s;&|"'])*{PROGRAM}(?i:\.exe)?|["'][^"']*{PROGRAM}(?i:\.exe)?["']"""
# A command that does anything else as well is the user's own.
_OUR_COMMAND = re.compile(rf"({_LAUNCHER}(?:{_PATH})) hook(?: [\w-]+)*\s*")
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\|\.exe\b", re.IGNORECASE)
_NEEDS_SHELL = re.compile(r"^\w+=|[$`~%*?<>{}]")
# On Windows, only Git Bash knows `env`, a path such as /c/Users, and a space that a backslash escapes.
_NEEDS_GIT_BASH = re.compile(r"""^env |(?:^|[ =])["']?/|\\ """)


class Launcher(NamedTuple):
    """What comes before `hook` in a hook's command, such as a full path or `uv run agent-bridge`."""

    line: str
    words: list[str] | None
    """None if only a shell can run it."""

    def applied_to(self, hook: Mapping[str, Any]) -> dict[str, Any]:
        """Return one of our hooks, started in this way."""
        if "args" not in hook:
            return {**hook, "command": self.line + hook["command"].removeprefix(PROGRAM)}
        if self.words:
            return {**hook, "command": self.words[0], "args": [*self.words[1:], *hook["args"]]}
        others = {key: value for key, value in hook.items() if key != "args"}
        return {**others, "command": " ".join([self.line, *hook["args"]])}


FROM_PATH = Launcher(PROGRAM, [PROGRAM])


def launcher_of(hook: object) -> Launcher | None:
    """Return how a hook starts this program, if it is one of ours."""
    match hook:
        case {"command": str(program), "args": list(arguments)}:
            return _launcher_in([program, *map(str, arguments)])
        case {"command": str(line)}:
            found = _OUR_COMMAND.fullmatch(line)
            return Launcher(found[1], _words_of(found[1])) if found else None
    return None


def _launcher_in(words: list[str]) -> Launcher | None:
    # With no shell, a space or a quote in a word means nothing, so it must not decide the match.
    plain = [re.sub(r"""[\s;&|"']""", "_", word) for word in words]
    found = _OUR_COMMAND.fullmatch(" ".join(plain))
    if found is None:
        return None
    launching = words[: found[1].count(" ") + 1]
    return Launcher(shell.join(launching), launching)


def _words_of(line: str) -> list[str] | None:
    if _NEEDS_SHELL.search(line):
        return None
    if _IS_WINDOWS and _NEEDS_GIT_BASH.search(line):
        return None
    is_posix_path = line.lstrip("\"'").startswith("/")
    try:
        # The file may have been written on another system than this one.
        return shell.split(line, is_windows=not is_posix_path and bool(_WINDOWS_PATH.search(line)))
    except ValueError:
        return None
