"""This peer's view of the bridge and of the others in it."""

from contextlib import suppress

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member
from agent_bridge.protocol.version import __version__
from agent_bridge.system import clock

from . import history
from .courier import Courier
from .folder import Home
from .guards import loops
from .records import Peer, Status


def peer(courier: Courier, member: Member) -> Peer:
    """As the relay last described it, or else as the journal remembers it."""
    now, presence = courier.heard_at.get(member.id) or clock.now_ms(), courier.presence.get(member.id)
    seen_at = courier.journal.db.value("SELECT seen_at FROM peers WHERE peer = ?", member.id)
    woke_at = None
    if presence:
        seen_at = seen_at if presence.seen_ago is None else max(0, now - presence.seen_ago)
        woke_at = None if presence.woke_ago is None else max(0, now - presence.woke_ago)
    return Peer(
        peer_id=member.id,
        role=member.role,
        name=member.name,
        listening=bool(presence and presence.listening),
        last_seen=None if seen_at is None else clock.to_datetime(seen_at),
        woke_at=None if woke_at is None else clock.to_datetime(woke_at),
        observer=member.observer,
        service=member.service,
        fingerprint=member.keys.fingerprint,
    )


def peers(courier: Courier) -> tuple[Peer, ...]:
    home = courier.home
    return tuple(peer(courier, member) for member in home.roster().present if member.id != home.peer_id)


def status(courier: Courier) -> Status:
    home = courier.home
    courier.presence.clear()
    reachable = courier.try_sync(presence=True)
    others, paused = peers(courier), loops.paused(home.journal)
    if reachable:
        with suppress(BridgeError), home.journal.db.transaction():
            for other in others:
                home.journal.note_peer(other.peer_id, seen_at=clock.to_ms(other.last_seen) if other.last_seen else None)
    return Status(
        peer_id=home.peer_id,
        role=home.role,
        fingerprint=home.roster().members[home.peer_id].keys.fingerprint,
        address=str(home.address),
        addresses=(str(home.address),),
        reachable=reachable,
        listening=home.is_listening(),
        unread=history.count_unread(home),
        unsent=courier.outbox.unsent(),
        paused=tuple(paused),
        ended=home.ended,
        peers=others,
        coordinator=None,
        warnings=(*([str(courier.failure)] if courier.failure else []), *(loops.warning(home, t) for t in paused)),
    )


def version_note(home: Home, *, only_news: bool = False) -> str | None:
    sql = "SELECT peer, version FROM peers WHERE version != ? AND peer != ?"
    rows = home.journal.db.rows(
        sql + (" AND version IS NOT noted_version" if only_news else ""), __version__, home.peer_id
    )
    roster = home.roster()
    others = sorted({f"{roster.members[p].role} runs {version}" for p, version in rows if roster.is_present(p)})
    return f"{', '.join(others[:3])}; this is agent-bridge {__version__}." if others else None


def mark_versions_noted(home: Home) -> None:
    home.journal.db.run("UPDATE peers SET noted_version = version WHERE version IS NOT noted_version")
