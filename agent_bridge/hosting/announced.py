"""What the host's relay has recorded of its mDNS announcements, for `host` and `doctor` to read."""

from pathlib import Path
from typing import NamedTuple

from agent_bridge.system import files

from .control import Control


class Announced(NamedTuple):
    """The fields are the keys of `announced.json`."""

    pid: int
    """The relay that wrote it."""
    is_on: bool
    """The relay was started without the variable that turns mDNS off."""
    addresses: list[str]
    problem: str | None
    """Why some address is not announced."""


def record_file(control: Control) -> Path:
    return control.path / "announced.json"


def current(control: Control) -> Announced | None:
    """Return the record of the relay that is running. There is none from one that has never served the LAN."""
    stored = files.read_json(record_file(control))
    if not control.is_running() or stored.get("pid") != control.actual().pid:
        return None
    return Announced(stored["pid"], bool(stored.get("is_on")), stored.get("addresses") or [], stored.get("problem"))
