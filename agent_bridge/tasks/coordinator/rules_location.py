"""Which rules file a state folder uses, and creating and loading it."""

from pathlib import Path

from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

from .rules import EXAMPLE, RETRIED_UNASKED, Rules

# This file holds the path that was last given with `--rules`.
_POINTER = "coordinator.json"


def path(folder: StateDir, named: Path | None = None) -> Path:
    """Return the file that the user has named now, or else named earlier, or else the folder's own."""
    if named:
        return folder.context.absolute(named)
    remembered = files.read_json(folder.path / _POINTER).get("rules")
    return Path(remembered) if isinstance(remembered, str) else folder.path / "coordinator.toml"


def remember(folder: StateDir, named: Path | None) -> None:
    if named:
        folder.create()
        files.write_json(folder.path / _POINTER, {"rules": str(path(folder, named))})


def forget(folder: StateDir) -> None:
    """Go back to the folder's own file."""
    files.remove(folder.path / _POINTER)


def load(folder: StateDir, named: Path | None = None) -> Rules:
    """Read and check the rules. If the folder's own file is absent, the example applies, but repeats no run."""
    from . import rules_file  # It loads pydantic, which the commands that read no rules can do without.

    source = path(folder, named)
    if not named and source.parent == folder.path and not source.exists():
        rules = rules_file.read(folder.context, EXAMPLE)
        return rules._replace(retry=rules.retry._replace(on=RETRIED_UNASKED))
    return rules_file.read(folder.context, source)


def example(folder: StateDir) -> Rules:
    return load(folder, EXAMPLE)


def create(folder: StateDir, named: Path | None) -> Path:
    """Write the example as the folder's rules, and return where."""
    target = path(folder, named)
    if target.exists():
        cause = f"{folder.context.shown(target)} exists already."
        raise BridgeError("rules_exist", cause, "Edit it, or delete it first.")
    folder.create()
    files.write_shared(target, EXAMPLE.read_bytes())
    remember(folder, named)
    return target
