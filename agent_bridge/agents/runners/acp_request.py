"""What the `acp` runner asks of `acp_client.py`, which is a process of its own."""

from collections.abc import Sequence
from typing import NamedTuple


class AcpRequest(NamedTuple):
    """One turn with a program that speaks the Agent Client Protocol. It travels as JSON."""

    command: Sequence[str] | str
    """What `programs.prepare` returns."""
    prompt: str
    session: str | None
    workspace: str
    folders: Sequence[str]
    private_paths: Sequence[str]
    read_only: bool
    model: str
    """The value for the session's option of that category, or empty to leave it."""
    mode: str
    """The mode that the session must be in before it is prompted, or empty for any."""
