"""A peer's standing permissions, for the front ends at which the user is."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.guards import grants
from agent_bridge.client.guards.approvals import Approval
from agent_bridge.client.guards.grants import Grant, Kind
from agent_bridge.client.mailbox import addressing, approval_requests
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.tasks import appointment

__all__ = ["GrantInfo", "Grants", "Kind", "NewGrant"]


class GrantInfo(NamedTuple):
    """The fields are the JSON keys of `grant`."""

    id: str
    peer_id: str
    role: str
    kind: str
    folder: str | None
    text: str
    """What it allows, for whom and for how long, in one sentence."""
    created_at: datetime
    expires_at: datetime
    ends_with_cycle: bool
    via: str
    ended: str | None
    """Why it no longer holds."""


class NewGrant(NamedTuple):
    grant: GrantInfo
    settled: list[Approval]
    """The requests that were waiting, and that it has approved."""


class Grants:
    """Makes, lists and revokes one peer's grants. Any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir

    def make(self, peer: str, kind: Kind, *, folder: Path | None, duration: timedelta | None, via: str) -> NewGrant:
        """Give a grant for the peer that has this role now, or this id, and settle the waiting requests that it covers.

        With no `duration`, it ends with the cycle.
        """
        self._mailbox.engine.try_sync()
        found = addressing.find(self._peer_dir, self._peer_dir.roster(), peer)
        if len(found) > 1:
            ids = ", ".join(names.short(member.id) for member in found)
            raise BridgeError("ambiguous_peer", f"Several peers have the role {found[0].role}.", f"Name one of: {ids}")
        if appointment.is_appointed(self._peer_dir, found[0]):
            cause = "A coordinator passes on every peer's tasks, so a grant for it would be one for them all."
            raise BridgeError("too_wide", cause, "Name the peer whose requests you mean.")
        duration_ms = None if duration is None else duration // timedelta(milliseconds=1)
        grant = grants.make(self._peer_dir, found[0].id, kind, folder, duration_ms, via)
        settled = approval_requests.settle_waiting(self._peer_dir)
        return NewGrant(self._described(grant), settled)

    def revoke(self, prefix: str) -> GrantInfo:
        return self._described(grants.revoke(self._peer_dir, prefix))

    def everything(self) -> list[GrantInfo]:
        """Return them all, those that have ended included, the newest first."""
        return list(map(self._described, grants.everything(self._peer_dir)))

    def _described(self, grant: Grant) -> GrantInfo:
        roster = self._peer_dir.roster()
        who = f"{plain.marked(roster.members[grant.peer_id].role)} ({names.short(grant.peer_id)})"
        if grant.folder and grant.observers:
            who += f", with a copy to {', '.join(plain.label(roster, observer) for observer in grant.observers)}"
        length = wording.span(grant.expires_at - grant.created_at)
        term = f"until the cycle ends, and for {length} at most" if grant.ends_with_cycle else f"for {length}"
        return GrantInfo(
            id=grant.id,
            peer_id=grant.peer_id,
            role=roster.members[grant.peer_id].role,
            kind=grant.kind,
            folder=grant.folder,
            text=f"Allows {grant.action} for {who}, {term}.",
            created_at=clock.to_datetime(grant.created_at),
            expires_at=clock.to_datetime(grant.expires_at),
            ends_with_cycle=grant.ends_with_cycle,
            via=grant.via,
            ended=grants.ending(self._peer_dir, grant),
        )
