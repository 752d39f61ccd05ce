"""Recording what the adopted conversation is doing, and what follows from the end of a turn."""

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.message import Content
from agent_bridge.states import Direction, Turn
from agent_bridge.system import clock

from . import open_requests, presence_reports, reminders
from .control import PONG, WAKE_CHECK
from .outbox import Outbox

# Hooks run side by side, and so can overtake each other. One that seems later than this met a clock that was set back.
_OVERTAKEN_MS = 30_000


def note(outbox: Outbox, turn: Turn, at: int) -> None:
    """Record the conversation's state as of a time, unless something later is known."""
    journal = outbox.peer_dir.journal
    state = journal.wake_state
    # This comes after every tool call, and then must not cost a write to the disk.
    if turn is state.turn and turn in (Turn.RUNNING, Turn.PROMPTING):
        return
    with journal.transaction():
        # An interruption is only inferred from a hook's absence, so one that comes late still counts.
        is_better_evidence = state.turn is Turn.INTERRUPTED and turn in (Turn.IDLE, Turn.FAILED, Turn.LIMITED)
        if 0 < state.turn_at - at < _OVERTAKEN_MS and not is_better_evidence:
            return
        if turn is Turn.RUNNING and state.turn in reminders.BROKEN_TURNS and state.heard_at <= state.turn_at:
            _leave_mail_behind(outbox.peer_dir)
        if turn is Turn.CLOSED and state.turn in (Turn.IDLE, Turn.INTERRUPTED):
            state.heard_from = ""
        if turn is Turn.IDLE:
            state.retries = 0
        state.turn = turn
        state.turn_at = at
        follow_up(outbox)


def follow_up(outbox: Outbox) -> None:
    """Do what is due if a turn has ended since the agent was last handed mail."""
    journal = outbox.peer_dir.journal
    state = journal.wake_state
    reminders.note_cut_short(outbox.peer_dir)
    # Mail that has just been handed to an idle agent is about to start its turn.
    if state.heard_at > state.turn_at:
        return
    if state.turn is Turn.IDLE and state.heard_from:
        with journal.transaction():
            state.heard_from = ""
            _answer_wake_checks(outbox)
    reminders.remind(outbox.peer_dir)
    reminders.retry_failed_turn(outbox.peer_dir)


def _leave_mail_behind(peer_dir: PeerDir) -> None:
    """A turn that starts without mail is the user's own, and concerns only the peers that are still waiting."""
    state = peer_dir.journal.wake_state
    owed = {request.peer for request in open_requests.stored(peer_dir, Direction.IN)}
    still_waiting = owed | presence_reports.waiting(peer_dir)
    state.heard_from = " ".join(peer for peer in state.heard_from.split() if peer in still_waiting)


def _answer_wake_checks(outbox: Outbox) -> None:
    """A turn that was handed a check and has ended well is the proof, whatever its model made of it."""
    peer_dir = outbox.peer_dir
    journal = peer_dir.journal
    for check in journal.inbox.read_and_unanswered(kind=WAKE_CHECK):
        if check.sender and not peer_dir.ended and peer_dir.roster().is_present(check.sender):
            pong = Content(PONG, "{}", clock.now_ms(), reply_to=check.id, hidden=True)
            outbox.queue(program_message(pong, [check.sender]))
