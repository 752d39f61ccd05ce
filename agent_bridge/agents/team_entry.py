"""What `up` last took from `agent-bridge.toml` for one agent. It is kept in the profile, as `team.json`.

So only `up` reads the project's file, and nothing that a repository holds decides what the daemon starts.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from agent_bridge.system import files

from .profile import Profile

_FILE_NAME = "team.json"


class TeamEntry(NamedTuple):
    """One agent's table, as it was applied."""

    values: Mapping[str, Any] = {}
    """What `up` set, by dotted key, in the form in which it is compared. It tells a change by hand from others."""
    given: tuple[str, ...] = ()
    """The keys of `agent.toml` that the table has."""
    program: tuple[str, ...] = ()
    """The command that runs its Python program."""
    folder: str = ""
    """The folder of the file, in which the program runs."""
    port: int | None = None
    sources: Mapping[str, str] = {}
    """The paths that the table gives for `prompt` and for each `skills.NAME`."""
    is_removed: bool = False
    """The table has been taken out of the file since."""


def last(profile: Profile) -> TeamEntry | None:
    """Return what was last applied, also to an agent that has left the file since."""
    stored = files.read_json(profile.path / _FILE_NAME)
    if not stored:
        return None
    entry = TeamEntry(**{key: value for key, value in stored.items() if key in TeamEntry._fields})
    return entry._replace(given=tuple(entry.given), program=tuple(entry.program))


def current(profile: Profile) -> TeamEntry | None:
    """Return the entry of an agent that is in its project's file."""
    entry = last(profile)
    return None if entry is None or entry.is_removed else entry


def has_program(profile: Profile) -> bool:
    """Tell whether the agent lives in a Python program that `up` has said how to start."""
    entry = current(profile)
    return entry is not None and bool(entry.program)


def write(profile: Profile, entry: TeamEntry) -> None:
    files.write_json(profile.path / _FILE_NAME, entry._asdict())
