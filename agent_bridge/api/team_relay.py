"""What an operator does with a team's relay. It needs no peer, so it does not load the client."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from agent_bridge.config import env
from agent_bridge.hosting.team import storage
from agent_bridge.hosting.team.storage import BridgeSummary
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.queues import Quota
from agent_bridge.system.context import Context

__all__ = ["DEFAULT_LIMITS", "BridgeSummary", "Limits", "Serving", "TeamRelay"]

_DEFAULT_QUOTA = Quota()
_STRONG_TOKEN_CHARACTERS = 20
# One peer's queue gets this part of its bridge's room, so that an absent peer or an observer cannot use it all up.
_PEER_SHARE = 4
# One sender gets a quarter of a peer's queue, and so this part of the bridge's room.
_SENDER_SHARE = 16


class Limits(NamedTuple):
    """The limits that an operator can set."""

    bridge_mib: int
    """The mail that one bridge may have waiting."""
    bridge_messages: int
    """The messages that one bridge may send in 30 days."""
    max_bridges: int


DEFAULT_LIMITS = Limits(_DEFAULT_QUOTA.bridge_size // limits.MIB, _DEFAULT_QUOTA.records, _DEFAULT_QUOTA.bridges)


class Serving(NamedTuple):
    """A relay that has begun to accept connections."""

    address: Address
    warnings: list[str]


class TeamRelay:
    """The relay on one database. It holds nothing open between calls, and only the main thread may call `serve`."""

    def __init__(self, context: Context, database: str | None) -> None:
        """`database` is a SQLite file or a PostgreSQL URL. None is the default one."""
        self._context = context
        self._database = database

    def serve(self, host: str, port: int, workers: int, chosen: Limits, on_ready: Callable[[Serving], None]) -> None:
        """Serve until SIGTERM or Ctrl-C. This takes over the process's signals and its log."""
        from agent_bridge.hosting.team import server  # The HTTP server is slow to load, and only this needs it.

        token = env.relay_token(self._context)
        if not token:
            fix = "Set it to a long random secret, such as the output of: openssl rand -hex 24"
            raise BridgeError("no_token", "AGENT_BRIDGE_RELAY_TOKEN is not set, so anyone could create bridges.", fix)
        quota = _quota(chosen)

        def announce(bound_port: int) -> None:
            on_ready(Serving(Address("http", host, bound_port), _warnings(token, quota)))

        settings = server.Settings(self._locate(), token, quota, env.heartbeat_seconds(self._context))
        server.serve(settings, host, port, workers, announce)

    def bridges(self) -> list[BridgeSummary]:
        """Return every bridge, the most recently active first."""
        return storage.bridges(self._locate())

    def purge(self, prefix: str | None, *, closed: bool, idle: timedelta | None) -> list[BridgeSummary]:
        """Delete the bridges that meet every condition that is given, and return them. `prefix` starts one's id."""
        idle_ms = None if idle is None else idle // timedelta(milliseconds=1)
        return storage.purge(self._locate(), prefix, closed=closed, idle_ms=idle_ms)

    def _locate(self) -> storage.Location:
        return storage.locate(self._context, self._database)


def _quota(chosen: Limits) -> Quota:
    bridge_size = chosen.bridge_mib * limits.MIB
    return Quota(
        size=min(_DEFAULT_QUOTA.size, bridge_size // _PEER_SHARE),
        bridge_size=bridge_size,
        records=chosen.bridge_messages,
        bridges=chosen.max_bridges,
    )


def _warnings(token: str, quota: Quota) -> list[str]:
    warnings = []
    if len(token) < _STRONG_TOKEN_CHARACTERS:
        warnings.append("The token is short, so whoever sees a proof made from it can guess it.")
    if quota.bridge_size // _SENDER_SHARE < limits.REQUEST_BYTES:
        warnings.append(
            "One sender gets a sixteenth of --bridge-mib for one peer, so below 112 the largest messages fail."
        )
    return warnings
