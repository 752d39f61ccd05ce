"""The bridge at a glance: its relay, its peers, and what waits for the user. An open page is sent each change."""

from datetime import datetime

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.monitor import Connection, Monitor
from agent_bridge.presentation import presence_text, wording
from agent_bridge.protocol.roster import Member
from agent_bridge.records import Peer
from agent_bridge.states import Activity, Ending
from agent_bridge.tasks.records import Health

from . import decisions, health, needs
from .views import View

# The key `state` has only these values and `absent`. `presence` has all.
_RELEASED_STATES = (Activity.LISTENING, Activity.WORKING, Activity.UNKNOWN, *Ending)


def describe(peer: LocalPeer, monitor: Monitor, token: str, current: Health | None) -> View:
    """Return the whole state. When its `revision` changes, the page asks again for the messages that it shows."""
    revision = peer.history.revision()
    roster = peer.roster()
    connection = monitor.connection()
    problem = monitor.problem()
    agents = {one.peer_id: one.agent for one in current.peers} if current else {}
    return {
        "revision": revision,
        "me": peer.peer_id,
        "role": peer.role,
        "project": wording.escape(peer.project_root.name),
        "observer": roster.members[peer.peer_id].observer,
        "host": peer.is_host,
        "ended": peer.ended,
        "relay": _relay_state(connection),
        "outage": str(connection.outage) if connection.outage else None,
        "problem": str(problem) if problem else "",
        "invite": peer.command("code"),
        "listening": monitor.peer(peer.peer_id).listening,
        "tasks": peer.board.count_open(),
        "coordinator": peer.coordinator.liveness(is_fresh=connection.is_fresh),
        "alerts": sum(finding.alert and not finding.dismissed for finding in (current.findings if current else ())),
        "health": health.view(peer, current, is_fresh=connection.is_fresh),
        "needs": needs.listed(peer, current),
        "grants": sum(grant.ended is None for grant in peer.grants.everything()),
        "decided": decisions.latest(peer),
        "paused": peer.conversation.paused_threads(),
        "peers": [
            _member(peer, member, monitor.peer(member.id, agents.get(member.id))) for member in roster.members.values()
        ],
        "approvals": decisions.pending(peer, token),
    }


def _relay_state(connection: Connection) -> str:
    if connection.is_fresh:
        return "connected"
    return "unreachable" if connection.outage else "connecting"


def _member(me: LocalPeer, member: Member, sighting: Peer) -> View:
    state = _member_state(me, member, sighting)
    tags = {"observer": member.observer, "service": member.service}
    return {
        "id": member.id,
        "role": member.role,
        "name": wording.escape(member.name),
        "fingerprint": sighting.fingerprint,
        "state": state if state in _RELEASED_STATES else "absent",
        "presence": state,
        "words": presence_text.of_record(sighting),
        "since": _since(state, sighting),
        "tags": [tag for tag, holds in tags.items() if holds],
        "host": member.id == me.roster().host,
        "coordinator": me.coordinator.is_appointed(member),
    }


def _member_state(me: LocalPeer, member: Member, sighting: Peer) -> Activity | Ending:
    if member.gone is not None:
        return Ending.KICKED if member.kicked else Ending.LEFT
    if me.ended:
        return Ending.CLOSED if me.ended is Ending.CLOSED else Activity.UNKNOWN
    return Activity(sighting.presence)


def _since(state: Activity | Ending, sighting: Peer) -> datetime | None:
    if state is Activity.LISTENING:
        return None
    return sighting.woke_at if state is Activity.WORKING else sighting.last_seen
