"""relay: run and look after a team's relay."""

import os
from typing import Annotated

from typer import Argument, Option, Typer

from agent_bridge.client import wording
from agent_bridge.hosting.team import storage
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import DEFAULT_PORT, Address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.queues import Quota
from agent_bridge.system import clock

from . import output
from .shared import duration

relay = Typer(name="relay", help="Run a relay that is always on, for many bridges.")

Db = Annotated[str | None, Option(help="A SQLite file or postgresql://… By default, one in your data directory.")]

_DEFAULT = Quota()
_STRONG_TOKEN = 20


@relay.command()
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = DEFAULT_PORT,
    db: Db = None,
    workers: Annotated[int, Option(min=1, max=256, help="Processes. More than one need PostgreSQL.")] = 1,
    bridge_mib: Annotated[int, Option(min=1, help="Mail that one bridge may have waiting.")] = _DEFAULT.bridge_size
    // limits.MIB,
    bridge_messages: Annotated[
        int, Option(min=1, help="Messages that one bridge may send in 30 days.")
    ] = _DEFAULT.records,
    max_bridges: Annotated[int, Option(min=1)] = _DEFAULT.bridges,
) -> None:
    """Serve until it is stopped. AGENT_BRIDGE_RELAY_TOKEN is what a host needs to create a bridge."""
    from agent_bridge.hosting.team import server

    if not (token := os.environ.get("AGENT_BRIDGE_RELAY_TOKEN", "").strip()):
        fix = "Set it to a long random secret, such as the output of: openssl rand -hex 24"
        raise BridgeError("no_token", "AGENT_BRIDGE_RELAY_TOKEN is not set, so anyone could create bridges.", fix)
    warnings = ["The token is short, so whoever sees a proof made from it can guess it."] * (len(token) < _STRONG_TOKEN)
    size = bridge_mib * limits.MIB
    if size // 16 < limits.REQUEST_BYTES:
        warnings.append(
            "One sender gets a sixteenth of --bridge-mib for one peer, so below 112 the largest messages fail."
        )
    # Or one absent peer, or an observer's copies, could use up the whole bridge's room.
    quota = Quota(size=min(_DEFAULT.size, size // 4), bridge_size=size, records=bridge_messages, bridges=max_bridges)

    def ready(bound: int) -> None:
        address = str(Address("http", host, bound))
        output.show({"address": address, "pid": os.getpid(), "warnings": warnings}, [f"Serving at {address}"], warnings)

    server.serve(server.Plan(storage.located(db), token, quota), host, port, workers, ready)


@relay.command("list")
def list_bridges(db: Db = None) -> None:
    """List the bridges that it holds."""
    found = storage.bridges(storage.located(db))
    output.show({"bridges": [one._asdict() for one in found]}, [*map(_line, found)] or ["No bridges."])


@relay.command()
def purge(
    bridge: Annotated[str | None, Argument(metavar="[BRIDGE]", help="Its id.")] = None,
    closed: Annotated[bool, Option("--closed", help="Those that are closed.")] = False,
    idle: Annotated[str | None, Option(help="Those with no contact for this long, such as 90d.")] = None,
    db: Db = None,
) -> None:
    """Delete bridges with their waiting mail. Peers keep their own history."""
    if bridge is None and not closed and idle is None:
        raise BridgeError("usage", "It is not said which bridges to delete.", "Give an id, --closed or --idle 90d.")
    idle_ms = None if idle is None else int(duration("--idle", idle).total_seconds() * 1000)
    gone = storage.purge(storage.located(db), bridge, closed=closed, idle_ms=idle_ms)
    output.show({"purged": [one.id for one in gone]}, [f"purged {_line(one)}" for one in gone] or ["Nothing to purge."])


def _line(one: storage.Held) -> str:
    state = "closed" if one.closed_at else f"active {wording.ago(clock.now_ms() - clock.to_ms(one.active_at))}"
    return f"{one.id[:12]} · host {one.host} · peers {one.peers} · waiting {wording.size(one.queued_bytes)} · {state}"
