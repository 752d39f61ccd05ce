"""This peer's view of the bridge and of the others in it."""

import dataclasses
from contextlib import suppress
from datetime import datetime
from typing import TypedDict

from agent_bridge.client.guards import loops
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync import lan_follower
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.config import notifier
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import __version__
from agent_bridge.records import AgentCondition, Peer, Recipient, Status
from agent_bridge.states import Activity, AgentState, Direction, presence_of, presence_of_service
from agent_bridge.system import clock

from . import agent_reports, open_requests, own_presence

_VERSIONS_NAMED = 3


class PresenceFields(TypedDict):
    """The fields in which a record holds a presence."""

    presence: str
    presence_reason: str | None
    paused_until: datetime | None


def presence(engine: SyncEngine, peer_id: str, *, is_fresh: bool = True) -> AgentState:
    """Return any peer's presence. Without `is_fresh`, what the relay last said is too old to go by."""
    peer_dir = engine.peer_dir
    if peer_id == peer_dir.peer_id:
        return own_presence.of(peer_dir)
    sighting = engine.presence.of(peer_id) if is_fresh else None
    evidence = sighting.evidence if sighting else None
    if peer_dir.roster().members[peer_id].service:
        return presence_of_service(evidence, agent_reports.heard_from(peer_dir, peer_id))
    return presence_of(evidence, peer_dir.journal.presence_reports.heard_from(peer_id), now=clock.now_ms())


def presence_fields(state: AgentState) -> PresenceFields:
    return PresenceFields(
        presence=state.activity.value,
        presence_reason=state.reason.value if state.reason else None,
        paused_until=_moment(state.until),
    )


def peer(engine: SyncEngine, peer_id: str, *, is_fresh: bool = True) -> Peer:
    """Return a peer as the relay last described it, or else as the journal remembers it."""
    member = engine.peer_dir.roster().members[peer_id]
    sighting = engine.presence.of(peer_id)
    seen_at = sighting.seen_at if sighting else None
    if seen_at is None:
        seen_at = engine.peer_dir.journal.peers.seen_at(peer_id)
    return Peer(
        peer_id=member.id,
        role=member.role,
        name=member.name,
        listening=sighting is not None and sighting.listening,
        last_seen=_moment(seen_at),
        woke_at=_moment(sighting.woke_at if sighting else None),
        observer=member.observer,
        service=member.service,
        fingerprint=member.keys.fingerprint,
        **presence_fields(presence(engine, peer_id, is_fresh=is_fresh)),
    )


def with_agent(peer: Peer, agent: AgentCondition | None) -> Peer:
    """Add what this machine knows of a persistent agent, which may be newer than what the agent has reported."""
    if agent is None:
        return peer
    activity = peer.presence
    if agent.pid is None:
        activity = Activity.OFFLINE.value
    elif agent.problem:
        activity = Activity.FAILING.value
    elif activity == Activity.FAILING:
        activity = Activity.LISTENING.value
    reason = peer.presence_reason if activity == Activity.FAILING else None
    return dataclasses.replace(peer, agent=agent, presence=activity, presence_reason=reason)


def peers(engine: SyncEngine, *, is_fresh: bool = True) -> tuple[Peer, ...]:
    others = [member.id for member in engine.peer_dir.roster().present if member.id != engine.peer_dir.peer_id]
    return tuple(peer(engine, other, is_fresh=is_fresh) for other in others)


def recipient(engine: SyncEngine, peer_id: str, state: str) -> Recipient:
    described = peer(engine, peer_id)
    return Recipient(
        peer_id=peer_id,
        role=described.role,
        listening=described.listening,
        last_seen=described.last_seen,
        woke_at=described.woke_at,
        state=state,
        presence=described.presence,
        presence_reason=described.presence_reason,
        paused_until=described.paused_until,
    )


def status(engine: SyncEngine) -> Status:
    peer_dir = engine.peer_dir
    journal = peer_dir.journal
    is_reachable = engine.try_sync(presence=True)
    others = peers(engine, is_fresh=is_reachable)
    if is_reachable:
        _remember_sightings(peer_dir, others)
    paused = journal.loops.paused()
    warnings = [str(engine.last_failure)] if engine.last_failure else []
    if move := lan_follower.recent_move(peer_dir, clock.now_ms()):
        warnings.append(move)
    warnings += [loops.warning(peer_dir, thread) for thread in paused]
    if journal.wake_state.called_for and (failure := notifier.last_failure(peer_dir.context)):
        warnings.append(f"Your user is needed, and could not be called: {failure} See: agent-bridge notify")
    ending = peer_dir.ended
    own = own_presence.of(peer_dir)
    return Status(
        peer_id=peer_dir.peer_id,
        role=peer_dir.role,
        fingerprint=peer_dir.roster().members[peer_dir.peer_id].keys.fingerprint,
        address=str(peer_dir.address),
        addresses=(str(peer_dir.address),),
        reachable=is_reachable,
        listening=own_presence.is_heard(peer_dir) and own.activity is not Activity.PAUSED,
        unread=journal.inbox.count(),
        unsent=journal.outbox.count_unsent(),
        paused=tuple(paused),
        ended=ending.value if ending else None,
        peers=others,
        coordinator=None,
        warnings=tuple(warnings),
        **presence_fields(own),
        owed=open_requests.listed(peer_dir, Direction.IN),
        awaited=open_requests.listed(peer_dir, Direction.OUT),
    )


def version_note(peer_dir: PeerDir, *, only_news: bool = False) -> str | None:
    """Return a sentence on the peers that run another version. With `only_news`, those not told of yet."""
    roster = peer_dir.roster()
    versions = peer_dir.journal.peers.versions_other_than(__version__, only_unnoted=only_news)
    versions.pop(peer_dir.peer_id, None)
    others = {f"{roster.members[one].role} runs {versions[one]}" for one in versions if roster.is_present(one)}
    if not others:
        return None
    return f"{', '.join(sorted(others)[:_VERSIONS_NAMED])}; this is agent-bridge {__version__}."


def _remember_sightings(peer_dir: PeerDir, others: tuple[Peer, ...]) -> None:
    """Keep when each peer was last seen, for a later `status` without the relay."""
    with suppress(BridgeError), peer_dir.journal.transaction():
        for other in others:
            peer_dir.journal.peers.note(
                other.peer_id, seen_at=clock.to_ms(other.last_seen) if other.last_seen else None
            )


def _moment(ms: int | None) -> datetime | None:
    return None if ms is None else clock.to_datetime(ms)
