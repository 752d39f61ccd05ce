"""Which messages still await a reply. Both sides apply the same rules to the same messages, and so agree."""

from collections.abc import Iterable
from itertools import islice

from agent_bridge.client import message_types
from agent_bridge.client.guards import stale
from agent_bridge.client.message_types import cited
from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.storage.tables.requests import StoredRequest
from agent_bridge.protocol import body
from agent_bridge.records import OpenRequest
from agent_bridge.states import Direction
from agent_bridge.system import clock

# The skill has an agent send an `ack` only if its answer is more than one period away.
_PERIODS_AFTER_ACK = 3
# Nobody still awaits the answer to an older wake check.
_WAKE_CHECK_MS = 600_000
# A body of these types has an id, which its answer cites.
_PROPOSAL = "proposal"
_CITED_TYPES = ("data_request", "bug_report")
# A tester who asks for data or an explanation first still owes the run.
_PRELIMINARY_TYPES = ("question", "data_request")
_TYPES_THAT_ASK_FOR_A_RUN = ("test_scenarios", "fix_ready")


def record(peer_dir: PeerDir, message: StoredMessage, peer: str, period: int) -> None:
    """Settle what a message to or from one peer answers, and open a request if it asks for a reply itself."""
    # A service peer keeps its own queue of what it has been asked.
    if peer_dir.is_service:
        return
    journal = peer_dir.journal
    now = clock.now_ms()
    for request in _concerned(journal, message, peer, now):
        later = now + _PERIODS_AFTER_ACK * request.period
        if message.type == "ack":
            journal.requests.acknowledge(request.id, peer, message.expires_at or later)
        elif message.type in _PRELIMINARY_TYPES and request.type in _TYPES_THAT_ASK_FOR_A_RUN:
            journal.requests.acknowledge(request.id, peer, later)
        else:
            _settle(journal, request)
    row = message_types.named(message.type)
    if row.starts_cycle and row.answered_by:
        # The work goes on, so no final report is due yet.
        endings = [one.name for one in message_types.TYPES if one.ends_cycle]
        for request in journal.requests.in_thread(message.thread, peer, now, endings):
            _settle(journal, request)
    if message.direction is Direction.OUT and message.type != "ack":
        _note_dealt_with(peer_dir, peer)
    if _asks_for_reply(peer_dir, message, peer):
        # A program that has claimed the replies has a timeout of its own.
        journal.requests.add(message, peer, 0 if message.claim else period, now)


def take_back(journal: Journal, message_id: str, peers: Iterable[str]) -> None:
    """Stop awaiting these peers' replies to a message. Each closes its own side when it gets the retraction."""
    for peer in peers:
        for request in journal.requests.with_id(message_id, peer, clock.now_ms()):
            _settle(journal, request)


def stored(peer_dir: PeerDir, direction: Direction) -> list[StoredRequest]:
    """Return the open requests that came in or went out, the oldest first."""
    if peer_dir.ended:
        return []
    roster = peer_dir.roster()
    requests = peer_dir.journal.requests.everything(clock.now_ms())
    return [one for one in requests if one.direction is direction and roster.is_present(one.peer)]


def listed(peer_dir: PeerDir, direction: Direction) -> tuple[OpenRequest, ...]:
    members = peer_dir.roster().members
    return tuple(
        OpenRequest(
            id=request.id,
            type=request.type,
            thread=request.thread,
            peer_id=request.peer,
            role=members[request.peer].role,
            since=clock.to_datetime(request.since),
            read=bool(request.is_read),
            acknowledged=bool(request.is_acknowledged),
            overdue=request.is_overdue(clock.now_ms()),
        )
        for request in stored(peer_dir, direction)
    )


def _note_dealt_with(peer_dir: PeerDir, peer: str) -> None:
    """Once a turn has written back and owes a peer nothing, the rest of it does not concern that peer."""
    journal = peer_dir.journal
    in_turn = journal.wake_state.heard_from.split()
    if peer not in in_turn or any(request.peer == peer for request in stored(peer_dir, Direction.IN)):
        return
    # The turn's end answers a wake check.
    if not journal.inbox.read_and_unanswered(kind="wake_check", since=clock.now_ms() - _WAKE_CHECK_MS):
        journal.wake_state.heard_from = " ".join(one for one in in_turn if one != peer)


def _asks_for_reply(peer_dir: PeerDir, message: StoredMessage, peer: str) -> bool:
    row = message_types.named(message.type)
    if not (message.wakes and row.answered_by):
        return False
    if message.type == "bug_report":
        return not cited.is_only_own_bugs(_value(message))
    if not row.ends_cycle:
        return True
    # Only the first of two final reports asks for the other, and a service peer writes none.
    return peer_dir.journal.threads.is_cycle_open(message.thread, peer) and not peer_dir.roster().members[peer].service


def _concerned(journal: Journal, message: StoredMessage, peer: str, now: int) -> list[StoredRequest]:
    """Return the open requests that a message answers or acknowledges."""
    if message_types.named(message.type).ends_cycle:
        with_peer = [request for request in journal.requests.everything(now) if request.peer == peer]
        return [request for request in with_peer if _is_ended_by(journal, request, message)]
    if message.type == "declined" and cited.is_only_files(_value(message)):
        return []
    named = journal.requests.with_id(message.reply_to, peer, now) if message.reply_to else []
    named = [request for request in named if request.direction is not message.direction]
    if message.type == _PROPOSAL:
        return named + _amended_by(journal, message, peer, now)
    # An answer to a proposal holds for one version, so it has to name that.
    answers = [one.name for one in message_types.TYPES if message.type in one.answered_by and one.name != _PROPOSAL]
    is_loose_ack = message.type == "ack" and not message.reply_to
    if not (is_loose_ack or answers) or (message.reply_to and answers == ["question"]):
        return named
    in_thread = journal.requests.in_thread(message.thread, peer, now, () if is_loose_ack else answers)
    others = [request for request in in_thread if request.direction is not message.direction]
    if is_loose_ack:
        return [request for request in others if stale.had_been_read(journal, request.id, message)]
    covered = (request for request in others if _is_covered(journal, request, message))
    if answers == ["question"]:
        # Nothing shows which question it answers, and one answer does not show that all have had theirs.
        return list(islice(covered, 1))
    return [*named, *covered]


def _is_ended_by(journal: Journal, request: StoredRequest, final_report: StoredMessage) -> bool:
    if request.type == final_report.type:
        return True
    if request.thread != final_report.thread:
        return False
    return request.direction is final_report.direction or stale.had_been_read(journal, request.id, final_report)


def _amended_by(journal: Journal, proposal: StoredMessage, peer: str, now: int) -> list[StoredRequest]:
    """Return the versions of a proposal that its writer's own amendment replaces."""
    in_thread = journal.requests.in_thread(proposal.thread, peer, now, [_PROPOSAL])
    own = [request for request in in_thread if request.direction is proposal.direction]
    return [request for request in own if request.id == proposal.reply_to or _cites(journal, request, proposal)]


def _is_covered(journal: Journal, request: StoredRequest, answer: StoredMessage) -> bool:
    if request.type not in _CITED_TYPES:
        return stale.had_been_read(journal, request.id, answer)
    return _cites(journal, request, answer)


def _cites(journal: Journal, request: StoredRequest, answer: StoredMessage) -> bool:
    asking = journal.messages.get(request.id)
    return asking is not None and not cited.ids_in(_value(asking)).isdisjoint(cited.ids_in(_value(answer)))


def _value(message: StoredMessage) -> object:
    return body.value(message.body) if message.is_json else None


def _settle(journal: Journal, request: StoredRequest) -> None:
    journal.requests.remove(request.id, request.peer)
    # A notice that the agent has not yet been shown would now be untrue.
    events = (chase_event(request), held_up_event(request.id, request.peer))
    journal.inbox.mark_read(map(journal.messages.derived_id, events))


def chase_event(request: StoredRequest) -> str:
    """Return the event of a request's reminder, or of the notice that it is overdue."""
    return f"chased {request.id} {request.peer}"


def held_up_event(message_id: str, peer: str) -> str:
    """Return the event of the notice that a peer cannot get on with a message."""
    return f"held up {message_id} {peer}"
