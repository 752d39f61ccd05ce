"""Asking the user whether something may be sent, with the program's own account of what a yes would cover."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.client.guards import approvals, consent, coverage, secrets
from agent_bridge.client.guards.approvals import Approval, Channel, Decision
from agent_bridge.client.guards.grants import Kind
from agent_bridge.client.guards.payload import Payload
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from . import addressing


class Question(NamedTuple):
    title: str
    details: str | None = None
    asked_for: str | None = None
    """What led to it: the id of a peer's message, or else text."""
    payload: Payload = Payload()
    """If there is one, a yes covers sending just that, to just the peers in `to`."""
    to: Sequence[str] = ()
    redact: bool = False
    """A yes covers the files, and none of the secrets in them."""
    everyone: bool = False
    kind: Kind | None = None


def request(engine: SyncEngine, question: Question) -> Approval:
    """Record a question for the user."""
    peer_dir = engine.peer_dir
    payload = question.payload
    if not (payload.body or payload.sources):
        if question.to or question.redact or question.everyone:
            raise BridgeError("usage", "It is not said what is to be sent.", "Name its files or its body too.")
        if question.kind:
            # A kick or a final report that has yet to be fetched would have ended a grant.
            engine.try_sync()
        return approvals.request(peer_dir, question.title, question.details, question.asked_for, kind=question.kind)
    if peer_dir.dashboard.is_outdated():
        cause = "The running dashboard is of another version, and would not show your user what this covers."
        raise BridgeError("outdated_process", cause, f"Replace it, then ask again: {peer_dir.command('dashboard')}")
    engine.try_sync()
    readers = _readers(peer_dir, question)
    scan = payload.search(peer_dir)
    if not (question.redact and secrets.can_mask(scan)):
        secrets.refuse_forbidden(scan)
    found = () if question.redact else scan.findings
    covers = coverage.describe(peer_dir.roster(), readers, payload.sources, found, everyone=question.everyone)
    return approvals.request(peer_dir, question.title, question.details, question.asked_for, covers, question.kind)


def settle_waiting(peer_dir: PeerDir) -> list[Approval]:
    """Approve each waiting request that a grant would settle if it were made now, and return those."""
    journal = peer_dir.journal
    settled = []
    # In one transaction, a no that the user gives meanwhile is either seen or comes second.
    with journal.transaction():
        for waiting in approvals.pending(peer_dir):
            kind = next((one for one in Kind if one == waiting.kind), None)
            if grant := approvals.grant_for(peer_dir, waiting.asked_for, waiting.covers, kind):
                journal.approvals.settle(waiting.id, Decision.APPROVED, Channel.GRANT, clock.now_ms(), grant.id)
                settled.append(approvals.find(peer_dir, waiting.id))
    return settled


def _readers(peer_dir: PeerDir, question: Question) -> list[str]:
    if question.everyone:
        return [member.id for member in peer_dir.roster().present if member.id != peer_dir.peer_id]
    cited = question.asked_for
    parent = history.find(peer_dir, cited) if cited and approvals.cites_message(cited) else None
    readers = consent.readers_of(peer_dir, addressing.recipients(peer_dir, question.to, None, parent))
    if not readers:
        raise BridgeError("no_peers", "An approval names its recipients, and nobody has joined.", "Ask once one has.")
    return readers
