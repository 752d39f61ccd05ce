"""The files that a runner is kept from where its program can enforce that: the bridge's keys and mail, and `.env`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .turn import Turn

_NAMES = (".agent-bridge", ".env")


def of(turn: Turn) -> list[Path]:
    """Return those that exist, in the workspace and in the agent's project."""
    candidates = [turn.workspace / name for name in _NAMES]
    if state := turn.environment.get("AGENT_BRIDGE_DIR"):
        candidates += [Path(state), Path(state).parent / ".env"]
    existing = dict.fromkeys(path.resolve() for path in candidates if path.exists())
    needed = [folder.resolve() for folder in (turn.workspace, *turn.folders)]
    return [part for path in existing for part in _all_but(needed, path)]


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
