"""A persistent agent's report of itself, as it travels in the field `agent` of a `presence` and as it is stored.

A version that does not know the field takes the message for one with nothing to add.
"""

import re

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.protocol.encoding import PEER_ID, Fields, dump
from agent_bridge.protocol.errors import Invalid
from agent_bridge.states import Activity, AgentReport, Direction, Reason

_DESCRIPTION_CHARACTERS = 300
_SERVED = re.compile(rf"\*|{PEER_ID.pattern}")
_FAULTS = (
    Reason.BAD_SETTINGS,
    Reason.RUNNER_NOT_READY,
    Reason.NO_FOLDER,
    Reason.BUDGET_SPENT,
    Reason.BAD_DATABASE,
    Reason.LAST_RUN_FAILED,
    Reason.RUNS_FAILING,
)


def body_of(report: AgentReport) -> str:
    fields = {
        "fault": report.fault,
        "stopped": report.is_stopped,
        "trial": report.wants_trial,
        "methods_only": not report.takes_prompts,
        "concurrency": report.concurrency,
        "serves": report.serves,
        "owner": report.owner,
        "description": report.description,
    }
    return dump({"state": Activity.UNKNOWN, "agent": {key: value for key, value in fields.items() if value}}).decode()


def take(peer_dir: PeerDir, sender: str, body: str) -> None:
    """Store the report in a service peer's `presence`, if it has one."""
    if report := _read(body):
        peer_dir.state.set_agent_report(sender, Direction.IN, body_of(report))


def heard_from(peer_dir: PeerDir, peer: str) -> AgentReport | None:
    """Return a peer's last report. There is none from a person's peer, or from an agent of version 0.1.0."""
    stored = peer_dir.state.agent_report(peer, Direction.IN)
    return _read(stored) if stored else None


def _read(body: str) -> AgentReport | None:
    try:
        fields = Fields.parse(body.encode()).nested("agent")
        named_fault = fields.optional_text("fault")
        # A fault that only a later version knows is a fault even so.
        fault = next((one for one in _FAULTS if one == named_fault), Reason.RUNNER_NOT_READY)
        return AgentReport(
            fault=fault if named_fault else None,
            is_stopped=fields.flag("stopped"),
            wants_trial=fields.flag("trial"),
            takes_prompts=not fields.flag("methods_only"),
            concurrency=fields.optional_integer("concurrency") or 1,
            serves=fields.texts("serves", _SERVED),
            owner=fields.optional_text("owner", PEER_ID),
            description=wording.cut(fields.optional_text("description") or "", _DESCRIPTION_CHARACTERS),
        )
    except Invalid:
        return None
