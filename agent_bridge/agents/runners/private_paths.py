"""The files that a runner is kept from where its program can enforce that: the bridge's keys and mail, and `.env`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_bridge.agents.workplace import folder_secrets

from .turn import Turn


def of(turn: Turn) -> list[Path]:
    """Return those that exist, in the workspace and in the agent's project."""
    candidates = folder_secrets.private_paths(turn.workspace)
    if state := turn.environment.get("AGENT_BRIDGE_DIR"):
        candidates += [Path(state), Path(state).parent / ".env"]
    # Unlike Path.exists, this does not raise for a folder that may not be looked into.
    existing = dict.fromkeys(path.resolve() for path in candidates if os.path.exists(path))  # noqa: PTH110
    # A virtual environment may be called .env too.
    secret = [path for path in existing if not (path.name == ".env" and path.is_dir())]
    needed = [folder.resolve() for folder in (turn.workspace, *turn.folders)]
    return [part for path in secret for part in _all_but(needed, path)]


def within_reach(turn: Turn) -> list[Path]:
    """Return those that are in the workspace or in one of the turn's folders."""
    folders = [folder.resolve() for folder in (turn.workspace, *turn.folders)]
    return [path for path in of(turn) if any(map(path.is_relative_to, folders))]


def _all_but(needed: Sequence[Path], path: Path) -> Iterator[Path]:
    """Yield the path, or if it has a needed folder in it, everything else that it has. A denial has no exceptions."""
    if not any(folder.is_relative_to(path) for folder in needed):
        yield path
    elif path not in needed:
        for child in sorted(path.iterdir()):
            yield from _all_but(needed, child)
