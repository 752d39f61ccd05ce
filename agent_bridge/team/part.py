"""One table of `agent-bridge.toml` set against what the project runs, and the changes that follow from that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from agent_bridge.client.storage.peer_dir import PeerDir


class Action(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"


@dataclass(frozen=True, kw_only=True)
class Change:
    """One thing that `up` does, or with `--dry-run` would do."""

    name: str
    """As `ps` calls it, such as `agent helper`."""
    action: Action
    key: str | None = None
    """The dotted key that has changed."""
    old: Any = None
    new: Any = None
    """For one that is added, its table."""
    was_by_hand: bool = False
    """The old value did not come from the file."""


class Part(Protocol):
    """One process that the file has, or had when it was last applied. Making one changes nothing."""

    name: str
    changes: list[Change]
    port_to_take: int | None
    """A port that it does not have yet."""
    port_to_free: int | None
    """The port that it has, if `settle` will stop it."""

    def check(self) -> None:
        """Raise if its changes could not work here, as for lack of a secret."""

    def settle(self, owner: PeerDir) -> None:
        """Stop it if it has to go or be started anew, and then store its settings.

        In that order, an `up` that is interrupted leaves nothing that the next one would take for done.
        """

    def is_to_be_started(self) -> bool:
        """Tell whether it is in the file and the daemon has no record of it."""


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a table's values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def differences(
    name: str, current: Mapping[str, Any], wanted: Mapping[str, Any], applied: Mapping[str, Any]
) -> Iterator[Change]:
    """Yield a change for each key with another value. `applied` is what the last `up` left."""
    for key in {**wanted, **current}:
        old = current.get(key)
        if old != wanted.get(key):
            was_by_hand = old != applied.get(key)
            yield Change(
                name=name, action=Action.CHANGED, key=key, old=old, new=wanted.get(key), was_by_hand=was_by_hand
            )


def port_wanted(in_file: int | None, current: int | None) -> int | None:
    """Return the port that a process should have. With 0 in the file, any that it has will do."""
    return current if in_file == 0 and current is not None else in_file
