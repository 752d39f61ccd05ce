"""Who is in each thread, and whether its test cycle has ended."""

from agent_bridge.client import message_types
from agent_bridge.client.storage.journal import Journal
from agent_bridge.system import clock


def record(journal: Journal, thread: str | None, kind: str, peer: str, *, sent: bool) -> None:
    """Record a message that this peer has sent to another, or got from it."""
    message_type = message_types.named(kind)
    journal.threads.add(thread, peer, is_direct=True)
    if message_type.ends_cycle:
        journal.state.note_final_report(peer, clock.now_ms())
        # A final report is about the whole cycle, apart from any thread in which a reply is still due.
        requests = journal.requests.everything(clock.now_ms())
        busy = {request.thread for request in requests if request.peer == peer and request.type != kind}
        for other in set(journal.threads.open_with(peer)) - busy - {thread}:
            journal.threads.note_final_report(other, peer, sent=sent)
        is_over = journal.threads.note_final_report(thread, peer, sent=sent)
        # Unthreaded mail, such as a hello, has no final report of its own. Any thread's covers it.
        if thread and is_over:
            journal.threads.close_cycle(None, peer)
    elif message_type.starts_cycle:
        journal.threads.open_cycle(thread, peer)


def before_send(journal: Journal) -> None:
    """Note whether a message is written after the cycle's end. Whoever writes then may well expect an answer."""
    journal.state.wrote_after_end = _has_ended(journal)


def end_rest(journal: Journal) -> None:
    """Record that more mail is expected, as after hosting or resuming."""
    journal.state.wrote_after_end = True


def is_resting(journal: Journal) -> bool:
    """Tell whether a cycle has ended, and this peer has sent nothing since."""
    return not journal.state.wrote_after_end and _has_ended(journal)


def _has_ended(journal: Journal) -> bool:
    """Tell whether final reports have gone both ways with every peer in every open thread."""
    people = {member.id for member in journal.entries.roster().present if not member.service}
    if journal.threads.has_open_cycle(people):
        return False
    finished = [is_over for peer, is_over in journal.threads.cycles_finished().items() if peer in people]
    return bool(finished) and all(finished)
