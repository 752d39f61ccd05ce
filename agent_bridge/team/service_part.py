"""`[gateways.rpc]`, `[gateways.mcp]` or `[dashboard]` set against the process that the project has."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from agent_bridge.api.shared_project import SharedProject
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.daemon.kinds import table as processes
from agent_bridge.dashboard import control as dashboard
from agent_bridge.gateways import background
from agent_bridge.protocol import names
from agent_bridge.system import extras

from . import applied
from .file import SERVICE_KEYS, at_key
from .part import Action, Change, differences, flattened, port_wanted

Table = Mapping[str, Any]


class ServicePart:
    """A gateway or the dashboard. One that was started by hand, and that the file has never had, is left alone."""

    def __init__(self, state_dir: StateDir, owner: PeerDir | None, kind: Kind, wanted: Table | None) -> None:
        """`owner` is None in a project with no bridge yet, and `wanted` if the file has no such table."""
        self._state_dir = state_dir
        self._owner = owner
        self._kind = kind
        self._wanted = wanted
        self.name = "dashboard" if kind is Kind.DASHBOARD else f"{kind} gateway"
        current = current_table(owner, kind)
        self.changes = self._compare(current, applied.read(owner, kind))
        self.port_to_take = wanted["port"] if wanted and self.changes else None
        self.port_to_free = current["port"] if current and self.changes else None

    def check(self) -> None:
        if self._wanted is None or not self.changes:
            return
        with at_key(SERVICE_KEYS[self._kind]):
            if self._kind is Kind.MCP:
                extras.require("mcp")
            elif self._kind is Kind.SERVE:
                from agent_bridge.gateways.rpc import webhooks  # It loads the HTTP server.

                options = _as_options(self._kind, self._wanted)
                webhooks.settings_from(self._state_dir.context, options["webhooks"], options["public_url"])

    def settle(self, owner: PeerDir) -> None:
        self._owner = owner
        if self.changes:
            process = processes.process_of(self._state_dir, process_records.Record(owner.peer_id, self._kind))
            with process.alone():
                process_records.forget(owner.context, owner.peer_id, self._kind)
                process.stop()
        applied.write(owner, self._kind, self._wanted)

    def is_to_be_started(self) -> bool:
        return self._wanted is not None and current_table(self._owner, self._kind) is None

    def start(self, owner: PeerDir) -> None:
        assert self._wanted is not None
        port = self._wanted["port"]
        with closing(SharedProject(owner.context, folder=self._state_dir.path, peer=owner.peer_id)) as project:
            if self._kind is Kind.DASHBOARD:
                dashboard.start(project.open(), port or None)
            else:
                background.start(project.open(), self._kind, port, _as_options(self._kind, self._wanted))

    def _compare(self, current: Table | None, last: Table | None) -> list[Change]:
        if self._wanted is None:
            return [] if last is None else [Change(name=self.name, action=Action.REMOVED)]
        current = current or last
        if current is None:
            return [Change(name=self.name, action=Action.ADDED, new=self._wanted)]

        def as_compared(table: Table) -> dict[str, Any]:
            return flattened({**table, "port": port_wanted(table["port"], current["port"])})

        return list(
            differences(self.name, flattened(current), as_compared(self._wanted), as_compared(last) if last else {})
        )


def current_table(owner: PeerDir | None, kind: Kind) -> dict[str, Any] | None:
    """Return the table that describes a process which is wanted now, or None if none is."""
    record = process_records.find(owner.context, owner.peer_id, kind) if owner else None
    if record is None:
        return None
    options = record.options
    table = {"port": options.get("port") or 0}
    if kind is Kind.SERVE:
        pairs = (pair.partition("=") for pair in options.get("webhooks", ()))
        table["lan"] = bool(options.get("lan"))
        table["webhooks"] = {names.slug(name, "name"): names.slug(agent, "role") for name, _, agent in pairs}
        table["public_url"] = options.get("public_url") or ""
    elif kind is Kind.MCP:
        table["with"] = sorted(options.get("extras", ()))
    return table


def _as_options(kind: Kind, table: Table) -> dict[str, Any]:
    """Return a gateway's table as the flags of its command."""
    if kind is Kind.MCP:
        return {"extras": table["with"]}
    webhooks = [f"{name}={agent}" for name, agent in table["webhooks"].items()]
    return {"lan": table["lan"], "webhooks": webhooks, "public_url": table["public_url"] or None}
