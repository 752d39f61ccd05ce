"""Run a relay that is always on, for many bridges."""

import os
from typing import Annotated

from typer import Argument, Option

from agent_bridge.api.team_relay import DEFAULT_LIMITS, BridgeSummary, Limits, Serving, TeamRelay
from agent_bridge.cli.arguments import duration
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording
from agent_bridge.protocol.address import DEFAULT_PORT
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

_SHOWN_ID_CHARACTERS = 12

Db = Annotated[str | None, Option(help="A SQLite file or postgresql://… By default, one in your data directory.")]
BridgeMib = Annotated[int, Option(min=1, help="Mail that one bridge may have waiting.")]
BridgeMessages = Annotated[int, Option(min=1, help="Messages that one bridge may send in 30 days.")]


def serve(
    call: Invocation,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = DEFAULT_PORT,
    db: Db = None,
    workers: Annotated[int, Option(min=1, max=256, help="Processes. More than one need PostgreSQL.")] = 1,
    bridge_mib: BridgeMib = DEFAULT_LIMITS.bridge_mib,
    bridge_messages: BridgeMessages = DEFAULT_LIMITS.bridge_messages,
    max_bridges: Annotated[int, Option(min=1)] = DEFAULT_LIMITS.max_bridges,
) -> None:
    """Serve until it is stopped. AGENT_BRIDGE_RELAY_TOKEN is what a host needs to create a bridge."""

    def announce(serving: Serving) -> None:
        fields = {"address": str(serving.address), "pid": os.getpid(), "warnings": serving.warnings}
        call.output.show(fields, [f"Serving at {serving.address}"], serving.warnings)

    limits = Limits(bridge_mib, bridge_messages, max_bridges)
    TeamRelay(call.context, db).serve(host, port, workers, limits, announce)


def list_bridges(call: Invocation, db: Db = None) -> None:
    """List the bridges that it holds."""
    bridges = TeamRelay(call.context, db).bridges()
    lines = [_line(bridge) for bridge in bridges]
    call.output.show({"bridges": [bridge._asdict() for bridge in bridges]}, lines or ["No bridges."])


def purge(
    call: Invocation,
    bridge: Annotated[str | None, Argument(metavar="[BRIDGE]", help="Its id.")] = None,
    closed: Annotated[bool, Option("--closed", help="Those that are closed.")] = False,
    idle: Annotated[str | None, Option(help="Those with no contact for this long, such as 90d.")] = None,
    db: Db = None,
) -> None:
    """Delete bridges with their waiting mail. Peers keep their own history."""
    if bridge is None and not closed and idle is None:
        raise BridgeError("usage", "It is not said which bridges to delete.", "Give an id, --closed or --idle 90d.")
    idle_for = None if idle is None else duration("--idle", idle)
    purged = TeamRelay(call.context, db).purge(bridge, closed=closed, idle=idle_for)
    lines = [f"purged {_line(summary)}" for summary in purged]
    call.output.show({"purged": [summary.id for summary in purged]}, lines or ["Nothing to purge."])


def _line(bridge: BridgeSummary) -> str:
    idle_ms = clock.now_ms() - clock.to_ms(bridge.active_at)
    state = "closed" if bridge.closed_at else f"active {wording.ago(idle_ms)}"
    waiting = wording.size(bridge.queued_bytes)
    short_id = bridge.id[:_SHOWN_ID_CHARACTERS]
    return f"{short_id} · host {bridge.host} · peers {bridge.peers} · waiting {waiting} · {state}"


SUBCOMMANDS = {"serve": serve, "list": list_bridges, "purge": purge}
