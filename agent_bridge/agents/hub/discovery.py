"""Listing the peers that can be asked.

Whether a peer is there is its presence, as in `status`. A ping, which a persistent agent's mailbox
answers without running anything, only adds what the agent is for and whether it is free.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.agents import condition
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import AgentState, Availability, Listing
from agent_bridge.client.mailbox import probe
from agent_bridge.client.mailbox.control import PONG
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.presentation import wording
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.roster import Member
from agent_bridge.records import Peer
from agent_bridge.states import RECENT_WAKE_MS, Activity, Reason
from agent_bridge.system import clock

_DESCRIPTION_CHARACTERS = 300
_REFUSES_EVERY_REQUEST = (
    Reason.BAD_SETTINGS,
    Reason.RUNNER_NOT_READY,
    Reason.NO_FOLDER,
    Reason.BUDGET_SPENT,
    Reason.BAD_DATABASE,
)


class _Pong(NamedTuple):
    description: str = ""
    is_busy: bool = False


def listings(mailbox: Mailbox, members: Sequence[Member], timeout: float) -> list[Listing]:
    """Describe these peers. The caller must just have fetched their presence."""
    _fetch_presence_if_forgotten(mailbox, members)
    agents = [mailbox.peer(member.id) for member in members if member.service]
    listening = [agent.peer_id for agent in agents if agent.listening]
    answered = probe.ping(mailbox, listening, timeout, caught_up=True)
    if len(answered) < len(listening):
        # The wait may have been long, and a silent agent may have stopped meanwhile.
        mailbox.engine.catch_up()
    _fetch_presence_if_forgotten(mailbox, members)
    pongs = mailbox.journal.messages.latest_hidden_bodies(PONG)
    peers = condition.added_to((mailbox.peer(member.id) for member in members), mailbox.peer_dir.state_dir)
    found = []
    for member, peer in zip(members, peers, strict=True):
        pong = _read_pong(pongs.get(member.id, ""))
        is_free = member.id in answered and not pong.is_busy
        listing = Listing(
            peer_id=member.id,
            role=member.role,
            name=member.name,
            description=pong.description or _local_description(mailbox, member),
            state=_availability(peer, is_free_agent=is_free).value,
            persistent=member.service,
            presence=peer.presence,
            presence_reason=peer.presence_reason,
            paused_until=peer.paused_until,
            agent=peer.agent,
        )
        found.append(listing)
    return found


def _fetch_presence_if_forgotten(mailbox: Mailbox, members: Sequence[Member]) -> None:
    """Ask the relay again if another thread's failed call has made the mailbox forget what it had heard."""
    if any(mailbox.presence.of(member.id) is None for member in members):
        mailbox.engine.catch_up()


def _availability(peer: Peer, *, is_free_agent: bool) -> Availability:
    if peer.agent and (peer.agent.pid is None or peer.agent.state == AgentState.BROKEN):
        return Availability.OFFLINE
    if peer.presence_reason in _REFUSES_EVERY_REQUEST:
        return Availability.OFFLINE
    match peer.presence:
        case Activity.FAILING if peer.service and peer.listening:
            # Only calls close a breaker again, so callers must not be kept away. A suspended agent is silent, so busy.
            return Availability.IDLE if is_free_agent else Availability.BUSY
        case Activity.LISTENING:
            # A persistent agent listens while it works, so it is idle only if it has just said so.
            return Availability.IDLE if is_free_agent or not peer.service else Availability.BUSY
        case Activity.WORKING | Activity.WAITING_FOR_USER:
            return Availability.BUSY
        case Activity.UNKNOWN if peer.woke_at and clock.now_ms() - clock.to_ms(peer.woke_at) < RECENT_WAKE_MS:
            # This key has no word for unknown, and has always called such a peer busy.
            return Availability.BUSY
    return Availability.IDLE if peer.listening else Availability.OFFLINE


def _read_pong(text: str) -> _Pong:
    try:
        fields = Fields.parse(text.encode())
        description = wording.cut(fields.optional_text("description") or "", _DESCRIPTION_CHARACTERS)
        return _Pong(description, fields.flag("busy"))
    except Invalid:
        return _Pong()


def _local_description(mailbox: Mailbox, member: Member) -> str:
    """Return the description of an agent in this folder, which is known even if it has never answered a ping."""
    if member.service and mailbox.peer_dir.shares_folder_with(member.id):
        # The profile has it too, and the journal of an agent that is suspended may be locked.
        with suppress(BridgeError, OSError):
            return Profile(mailbox.peer_dir.state_dir.context, member.role).settings().description
    return ""
