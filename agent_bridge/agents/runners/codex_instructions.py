"""Giving Codex an agent's instructions in a file. A command line is public, and on Windows it is short.

On stdin they would have no more standing than a peer's words. The only file that Codex takes them from, beside the
user's own settings, is a profile in its home folder.
"""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tomlkit

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context

from .turn import Turn

KEY = "developer_instructions"
_PREFIX = "agent-bridge-run-"
_SUFFIX = ".config.toml"
# Codex takes one profile, and none without the user's settings.
_CONFLICTING_FLAG = re.compile(r"-p|--profile|--ignore-user-config")
_LEFT_BEHIND_SECONDS = 86_400


@contextmanager
def as_profile(turn: Turn) -> Iterator[str | None]:
    """Yield the name of a profile that holds the instructions for one turn, or None if Codex would not heed one."""
    path = _written(turn) if _is_heeded(turn) else None
    try:
        yield path.name.removesuffix(_SUFFIX) if path else None
    finally:
        if path:
            with suppress(OSError):
                path.unlink()


def _home(turn: Turn) -> Path:
    context = Context(turn.workspace, turn.environment)
    return context.absolute(context.env.get("CODEX_HOME") or context.home / ".codex")


def _is_heeded(turn: Turn) -> bool:
    if any(map(_CONFLICTING_FLAG.match, turn.settings.args)):
        return False
    # A project's settings outrank a profile. A read-only run does not load them.
    workspace = turn.workspace.resolve()
    folders = [folder / ".codex" for folder in (workspace, *workspace.parents)]
    of_projects = [folder / "config.toml" for folder in folders if folder != _home(turn).resolve()]
    return turn.settings.read_only or not any(map(_has_instructions, of_projects))


def _has_instructions(settings_file: Path) -> bool:
    try:
        return KEY.encode() in settings_file.read_bytes()
    except OSError:
        return False


def _written(turn: Turn) -> Path | None:
    home = _home(turn)
    path = home / f"{_PREFIX}{secrets.token_hex(8)}{_SUFFIX}"
    if not files.exists(home):
        return None
    # An agent that was killed in a turn could not remove its own.
    for earlier in home.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):
            if time.time() - earlier.stat().st_mtime > _LEFT_BEHIND_SECONDS:
                earlier.unlink()
    try:
        files.write(path, tomlkit.dumps({KEY: turn.instructions}).encode(errors="replace"))
    except (BridgeError, OSError):
        return None
    return path
