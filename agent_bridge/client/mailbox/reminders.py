"""The notices that keep work from stalling: of a reply that is owed or has not come, and of a turn that was lost."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.requests import StoredRequest
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.protocol import names
from agent_bridge.states import Direction, MessageState, Turn
from agent_bridge.system import clock

from . import open_requests, own_presence, presence_reports, status

# A user who has pressed Esc is about to type, and an API error may need a moment to pass.
_AFTER_BREAK_MS = 60_000
BROKEN_TURNS = (Turn.INTERRUPTED, Turn.FAILED, Turn.LIMITED)
# These span two hours. An error that outlasts them needs the user, who has been called.
_RETRY_MINUTES = (1, 3, 9, 27, 81)
_TURN_LOST = "turn_lost"


def remind(peer_dir: PeerDir) -> None:
    """If the agent is idle, wake it for each reply that it owes and has not been reminded of."""
    journal = peer_dir.journal
    now = clock.now_ms()
    turn = journal.wake_state.turn
    is_idle = turn is Turn.IDLE or (turn in BROKEN_TURNS and now - journal.wake_state.turn_at > _AFTER_BREAK_MS)
    if not is_idle:
        return
    unchased = _with_present_peers(peer_dir, journal.requests.unchased(now))
    owed = [one for one in unchased if one.direction is Direction.IN and _needs_reminder(one, now)]
    if not owed or journal.approvals.pending() or not own_presence.is_conversation_open(peer_dir):
        return
    for request in owed:
        who = plain.label(peer_dir.roster(), request.peer)
        line = peer_dir.command(f"send --type TYPE --reply-to {names.short(request.id)} …")
        text = f"{who} awaits a reply to this {request.type}. Answer, decline or `ack` it: {line}"
        _chase(peer_dir, request, "reply_owed", text)


def retry_failed_turn(peer_dir: PeerDir) -> None:
    """Wake the agent again if its turn on some mail has failed. That mail counts as read, so it wakes nobody."""
    state = peer_dir.journal.wake_state
    if state.turn not in (Turn.FAILED, Turn.LIMITED) or not state.heard_from or state.retries >= len(_RETRY_MINUTES):
        return
    is_due = clock.now_ms() - state.turn_at > _RETRY_MINUTES[state.retries] * 60_000
    if not is_due or peer_dir.journal.inbox.backlog().messages or not own_presence.is_conversation_open(peer_dir):
        return
    with peer_dir.journal.transaction():
        state.retries += 1
        _tell_of_lost_turn(peer_dir, "Your last turn on mail ended in an error. Carry on with that mail.")


def note_cut_short(peer_dir: PeerDir) -> None:
    """Leave word for the next conversation, if the last one ended while it had mail in hand."""
    if not own_presence.was_cut_short(peer_dir) or peer_dir.journal.inbox.subjects_of_notices(_TURN_LOST):
        return
    # Mail that is still unread speaks for itself.
    if set(peer_dir.journal.wake_state.heard_from.split()) - presence_reports.waiting(peer_dir):
        text = (
            f"A conversation ended in the middle of a turn on mail. See what is left to do: {peer_dir.command('log')}"
        )
        _tell_of_lost_turn(peer_dir, text)


def _tell_of_lost_turn(peer_dir: PeerDir, text: str) -> None:
    """The notice is headed with the last message that the turn had, and with its thread."""
    journal = peer_dir.journal
    event = f"{_TURN_LOST} {journal.wake_state.turn_at}"
    if journal.messages.state_of(journal.messages.derived_id(event)) is None:
        senders = journal.wake_state.heard_from.split()
        in_hand = [message.id for message in journal.inbox.read_and_unanswered() if message.sender in senders]
        journal.messages.add_notice(event, _TURN_LOST, text, wakes=True, about=in_hand[-1] if in_hand else None)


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
    return _with_present_peers(peer_dir, peer_dir.journal.requests.unchased_and_overdue(Direction.OUT, clock.now_ms()))


def _with_present_peers(peer_dir: PeerDir, requests: list[StoredRequest]) -> list[StoredRequest]:
    roster = peer_dir.roster()
    return [one for one in requests if roster.is_present(one.peer)]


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
