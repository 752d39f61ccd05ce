"""The bridge's health as it is now, for the page."""

from datetime import datetime

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import presence_text, wording
from agent_bridge.tasks.records import Finding, Health, PeerHealth

from . import references
from .views import View


def view(peer: LocalPeer, health: Health | None, *, is_fresh: bool) -> View:
    """`health` is None for a peer that has ended. `is_fresh` says that the relay is keeping presence up to date."""
    return {
        "at": peer.coordinator.last_reported_at(),
        "coordinator": health.coordinator if health else None,
        "isFresh": is_fresh,
        "findings": [_finding(peer, finding, health.checked_at) for finding in health.findings] if health else [],
        "peers": list(map(_peer, health.peers)) if health else [],
    }


def _peer(peer: PeerHealth) -> View:
    return vars(peer) | {"words": presence_text.of_record(peer), "agent": peer.agent and peer.agent.state}


def _finding(peer: LocalPeer, finding: Finding, checked_at: datetime) -> View:
    # What is found anew at each look has no start, and a time that changed would redraw the page for ever.
    since = None if finding.since == checked_at else finding.since
    return vars(finding) | {
        "since": since,
        "text": wording.readable(finding.text),
        "references": references.named_in(peer, finding.text),
    }
