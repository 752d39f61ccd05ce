"""Telling the other peers of this peer's agent in sealed messages, and taking in what they tell.

The relay already shows who listens, so a report goes only when there is more to say. What a turn is doing is told only
to the peers whose mail it concerns. A person's unrelated work therefore shows nowhere, and costs no request.
"""

from collections.abc import Collection, Mapping

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.handlers import Arrival, Handler
from agent_bridge.presentation import plain, presence_text
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import Fields, dump
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.states import Activity, AgentReport, AgentState, Direction, Reason
from agent_bridge.system import clock

from . import agent_reports, open_requests, own_presence, replies
from .outbox import Outbox

PRESENCE = "presence"
_HELD_UP = "held_up"
_PRIVATE_REASONS = (Reason.PROMPT, Reason.CUT_SHORT)
NOTHING_TO_ADD = AgentState(Activity.UNKNOWN)
# A notice that mail is held up is about what was sent lately, so only this many of the journal's messages are searched.
_RECENT_MESSAGES = 1000


def concerned(peer_dir: PeerDir, state: AgentState) -> set[str]:
    """Return the peers whose mail is affected by this peer's being in a state."""
    journal = peer_dir.journal
    now = clock.now_ms()
    in_turn = set(journal.wake_state.heard_from.split())
    if state.reason is Reason.CUT_SHORT:
        return in_turn
    if state.activity is Activity.FAILING:
        # The next turn may well work, so unread mail is not affected yet.
        return in_turn if peer_dir.is_listening() else in_turn | waiting(peer_dir)
    owed = open_requests.stored(peer_dir, Direction.IN)
    if state.activity is Activity.WORKING:
        return in_turn & {one.peer for one in owed} if peer_dir.is_listening() else in_turn | waiting(peer_dir)
    return in_turn | waiting(peer_dir) | {one.peer for one in owed if not one.is_overdue(now)}


def untold(peer_dir: PeerDir, state: AgentState) -> dict[str, AgentState]:
    """Return what each peer should be told and has not been. `state` is this peer's whole presence."""
    is_private = state.activity in (Activity.WORKING, Activity.FAILING) or state.reason in _PRIVATE_REASONS
    public = own_presence.of(peer_dir, with_turn=False) if is_private else state
    may_know = concerned(peer_dir, state) if is_private else set()
    told = peer_dir.journal.presence_reports.told()
    news = {}
    for member in peer_dir.roster().present:
        # Of the services, only the coordinator has a use for reports. A stopped agent would have them pile up.
        if member.id == peer_dir.peer_id or (member.service and not member.observer):
            continue
        report = state if member.id in may_know else public
        report = NOTHING_TO_ADD if report.activity is Activity.LISTENING else report
        if report != told.get(member.id, NOTHING_TO_ADD):
            news[member.id] = report
    return news


def queue(outbox: Outbox, news: dict[str, AgentState]) -> None:
    """Queue one message for each different report."""
    journal = outbox.peer_dir.journal
    now = journal.now_for_peers()
    with journal.transaction():
        told = journal.presence_reports.told()
        for state in dict.fromkeys(news.values()):
            to = [peer for peer, report in news.items() if report == state and told.get(peer) != state]
            if not to:
                continue
            body = dump({"state": state.activity, "reason": state.reason}).decode()
            expires_at = state.until and clock.bounded(state.until + now - clock.now_ms())
            outbox.queue(program_message(Content(PRESENCE, body, now, hidden=True, expires_at=expires_at), to))
            for peer in to:
                journal.presence_reports.set(peer, Direction.OUT, state, now)


def queue_agent_reports(outbox: Outbox, reports: Mapping[str, AgentReport], unsaid: Collection[str] = ()) -> None:
    """Queue, for a persistent agent, each peer's report if that is news to it.

    A peer in `unsaid` gets no report for as long as it would be an empty one.
    """
    state = outbox.peer_dir.state
    empty = agent_reports.body_of(AgentReport())
    with outbox.peer_dir.journal.transaction():
        recipients: dict[str, list[str]] = {}
        for peer, report in reports.items():
            body = agent_reports.body_of(report)
            told = state.agent_report(peer, Direction.OUT) or (empty if peer in unsaid else None)
            if body != told:
                recipients.setdefault(body, []).append(peer)
                state.set_agent_report(peer, Direction.OUT, body)
        for body, to in recipients.items():
            outbox.queue(program_message(Content(PRESENCE, body, clock.now_ms(), hidden=True), to))


def waiting(peer_dir: PeerDir) -> set[str]:
    """Return the peers whose mail should wake the agent, and is unread."""
    return peer_dir.journal.inbox.waiting_senders(replies.live_claims(peer_dir), clock.now_ms())


class PresenceHandler(Handler):
    """Stores the other peers' reports, and tells the agent when one means that its mail is held up."""

    def __init__(self, outbox: Outbox) -> None:
        self._peer_dir = outbox.peer_dir
        self._journal = outbox.peer_dir.journal

    def on_message(self, arrival: Arrival) -> None:
        content = arrival.content
        if not arrival.is_addressed:
            return
        if not content.hidden:
            self._journal.presence_reports.end_working(arrival.sender, Direction.IN)
        elif content.type == PRESENCE and self._peer_dir.roster().members[arrival.sender].service:
            agent_reports.take(self._peer_dir, arrival.sender, content.body)
        elif content.type == PRESENCE:
            state = _read(content)
            self._journal.presence_reports.set(arrival.sender, Direction.IN, state, clock.now_ms())
            self._tell_agent(arrival.sender, state)

    def _tell_agent(self, peer: str, state: AgentState) -> None:
        """`send` may have said that the peer was listening, so a report to the contrary has to reach the agent."""
        journal = self._journal
        if self._peer_dir.is_service:
            return
        # Only a peer whose mail the turn had is told of these two.
        has_lost_turn = state.activity is Activity.FAILING or state.reason is Reason.CUT_SHORT
        is_stopped = has_lost_turn or state.reason is Reason.CLOSED
        if not (is_stopped or state.reason in (Reason.PROMPT, Reason.NO_LISTENER)):
            self._withdraw_notices(peer)
            return
        recent = journal.history.last_position() - _RECENT_MESSAGES
        message_id = journal.outbox.newest_waking(peer, after_position=recent, even_if_read=has_lost_turn)
        if is_stopped and message_id is None:
            awaited = open_requests.stored(self._peer_dir, Direction.OUT)
            message_id = next((one.id for one in reversed(awaited) if one.peer == peer and one.period), None)
        if message_id:
            who = plain.label(self._peer_dir.roster(), peer)
            text = (
                f"{names.short(message_id)} is held up. {who}: {presence_text.of_state(state)}. Do not send it again."
            )
            event = open_requests.held_up_event(message_id, peer)
            journal.messages.add_notice(event, _HELD_UP, text, wakes=True, about=message_id)
            journal.messages.renew_notice(event, text)

    def _withdraw_notices(self, peer: str) -> None:
        """A notice that the agent has not yet been shown would now be untrue."""
        journal = self._journal
        for message_id in journal.inbox.subjects_of_notices(_HELD_UP):
            journal.messages.withdraw_notice(open_requests.held_up_event(message_id, peer))


def _read(content: Content) -> AgentState:
    """Return what a report says, in this program's own terms. Nothing else of it is kept, so it carries no text."""
    try:
        fields = Fields.parse(content.body.encode())
        activity = Activity(fields.text("state"))
        named_reason = fields.optional_text("reason")
    except (Invalid, ValueError):
        return NOTHING_TO_ADD
    # Only the relay can show these two.
    if activity in (Activity.LISTENING, Activity.OFFLINE):
        return NOTHING_TO_ADD
    reason = next((one for one in Reason if one == named_reason), None)
    return AgentState(activity, reason, content.expires_at if activity is Activity.PAUSED else None)
