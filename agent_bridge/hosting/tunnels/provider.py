"""What differs between the providers of tunnels."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context


class TunnelName(StrEnum):
    """The values of `host --tunnel`. Each is also the name of its provider's program."""

    NGROK = "ngrok"
    CLOUDFLARED = "cloudflared"


class Target(NamedTuple):
    """Which program to run, the local port that it forwards to, and the public domain if the user chose one."""

    name: TunnelName
    program: Path
    port: int
    domain: str | None = None


class Condition(NamedTuple):
    """A tunnel is open at `url`, or down because of `error`. With neither, it is still opening."""

    url: str | None = None
    error: BridgeError | None = None


class Session(Protocol):
    """One run of a provider's program. Only one thread may call it."""

    def start(self) -> int:
        """Start the program and return its pid, or raise."""

    def check(self, now: float) -> Condition:
        """Return the tunnel's condition at this monotonic time. Raise once this run can no longer carry one."""

    def close(self) -> None:
        """End the program, if it was started."""


class Provider(NamedTuple):
    """One row of the table of providers."""

    name: TunnelName
    keeps_address: bool
    """Whether the address can outlast a restart of the program."""
    variables: tuple[str, ...]
    """The variables that decide which program is found, and whether it can connect."""
    find: Callable[[Context], Path | None]
    usable: Callable[[Context], Path]
    """Returns the program, or raises if it is missing, broken or too old."""
    new_session: Callable[[Target, Context], Session]

    @property
    def command(self) -> str:
        """The line that asks for this provider's tunnel."""
        return f"agent-bridge host --tunnel {self.name}"
