"""Where a report's reader will find an attachment."""

from collections.abc import Callable
from typing import NamedTuple

from agent_bridge.records import Attachment


class Place(NamedTuple):
    path: str
    state: str
    """A `FileState`, or `left_out` for a file that an exported folder may not hold."""
    absence: str | None
    """Why the file is not at that path, in words."""


PlaceOf = Callable[[Attachment], Place]
