"""The one reminder of a reply that this peer owes, and the one notice of a reply that it has not had."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.requests import StoredRequest
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.protocol import names
from agent_bridge.states import Direction, MessageState, Turn
from agent_bridge.system import clock

from . import open_requests, own_presence, status

# A user who has pressed Esc is about to type, and an API error may need a moment to pass.
_AFTER_BREAK_MS = 60_000
BROKEN_TURNS = (Turn.INTERRUPTED, Turn.FAILED, Turn.LIMITED)


def remind(peer_dir: PeerDir) -> None:
    """If the agent is idle, wake it for each reply that it owes and has not been reminded of."""
    journal = peer_dir.journal
    now = clock.now_ms()
    turn = journal.wake_state.turn
    is_idle = turn is Turn.IDLE or (turn in BROKEN_TURNS and now - journal.wake_state.turn_at > _AFTER_BREAK_MS)
    if not is_idle:
        return
    owed = [one for one in _unchased(peer_dir, Direction.IN) if _needs_reminder(one, now)]
    if not owed or journal.approvals.pending() or not own_presence.is_conversation_open(peer_dir):
        return
    for request in owed:
        who = plain.label(peer_dir.roster(), request.peer)
        line = peer_dir.command(f"send --type TYPE --reply-to {names.short(request.id)} …")
        text = f"{who} awaits a reply to this {request.type}. Answer, decline or `ack` it: {line}"
        _chase(peer_dir, request, "reply_owed", text)


def report_overdue(engine: SyncEngine) -> None:
    """Wake the agent for each reply that has not come in time, and say what is known of why."""
    peer_dir = engine.peer_dir
    if not _overdue(peer_dir):
        return
    # The reply itself may be waiting at the relay.
    is_fresh = engine.try_sync(presence=True)
    for request in _overdue(peer_dir):
        peer = status.peer(engine, request.peer, is_fresh=is_fresh)
        who = plain.label(peer_dir.roster(), request.peer)
        presence = presence_text.of_peer(peer) if is_fresh else "unknown, the relay is unreachable"
        text = (
            f"No reply to this {request.type} in {wording.span(clock.now_ms() - request.since)}:"
            f" {_progress(peer_dir, request)}. {who}: {presence}. Tell your user. Do not send it again."
        )
        _chase(peer_dir, request, "no_reply", text)


def _needs_reminder(request: StoredRequest, now: int) -> bool:
    return request.is_read and (request.is_overdue(now) or not request.is_acknowledged)


def _overdue(peer_dir: PeerDir) -> list[StoredRequest]:
    return [one for one in _unchased(peer_dir, Direction.OUT) if one.is_overdue(clock.now_ms())]


def _unchased(peer_dir: PeerDir, direction: Direction) -> list[StoredRequest]:
    requests = peer_dir.journal.requests.unchased(clock.now_ms())
    return [one for one in requests if one.direction is direction and peer_dir.roster().is_present(one.peer)]


def _progress(peer_dir: PeerDir, request: StoredRequest) -> str:
    if request.is_acknowledged:
        return "it was only acknowledged"
    if request.is_read:
        return "it was read"
    state = peer_dir.journal.outbox.delivery_state(request.id, request.peer)
    if state is MessageState.LOCAL:
        return "it has not reached the relay"
    return "it is unread" if state is MessageState.DELIVERED else "it has not been fetched"


def _chase(peer_dir: PeerDir, request: StoredRequest, kind: str, text: str) -> None:
    journal = peer_dir.journal
    with journal.transaction():
        # Another process may have stored the reply since the request was listed.
        if journal.requests.with_id(request.id, request.peer, clock.now_ms()):
            journal.requests.mark_chased(request.id, request.peer)
            journal.messages.add_notice(open_requests.chase_event(request), kind, text, wakes=True, about=request.id)
