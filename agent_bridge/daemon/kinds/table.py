"""The table of supervised processes, and finding a state folder's."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind, Record
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError

from .agent import AgentProcess
from .coordinator import CoordinatorProcess
from .dashboard import DashboardProcess
from .gateway import GatewayProcess
from .process import Process
from .relay import RelayProcess

_KINDS: dict[Kind, Callable[[StateDir, str], Process]] = {
    Kind.RELAY: RelayProcess,
    Kind.DASHBOARD: DashboardProcess,
    Kind.COORDINATOR: CoordinatorProcess,
    Kind.AGENT: AgentProcess,
    Kind.SERVE: partial(GatewayProcess, Kind.SERVE),
    Kind.MCP: partial(GatewayProcess, Kind.MCP),
}
_OF_PEOPLE = (Kind.RELAY, Kind.DASHBOARD)
_OF_SERVICES = (Kind.COORDINATOR, Kind.AGENT)


def process_of(state_dir: StateDir, record: Record) -> Process:
    return _KINDS[record.kind](state_dir, record.peer_id)


def unrecorded(state_dir: StateDir) -> Iterator[Record]:
    """Yield a record for each process that is wanted and has none, such as one that an earlier version started."""
    recorded = {record.key for record in process_records.of_folder(state_dir)}
    people = state_dir.peer_ids()
    for peer_id in state_dir.peer_ids(services=True):
        for kind in _OF_PEOPLE if peer_id in people else _OF_SERVICES:
            record = Record(peer_id, kind)
            if record.key in recorded:
                continue
            with suppress(BridgeError):
                options = process_of(state_dir, record).options_as_found()
                if options is not None:
                    yield record._replace(options=options)


def wanted(state_dir: StateDir) -> list[Record]:
    """Return the folder's records, with those that it ought to have, in the order in which they are started."""
    records = [*process_records.of_folder(state_dir), *unrecorded(state_dir)]
    return sorted(records, key=lambda record: list(Kind).index(record.kind))
