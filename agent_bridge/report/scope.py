"""Which of a journal's messages make up its latest test cycle, in whatever threads they are."""

from collections.abc import Iterator, Sequence

from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.tables.history import Heading

# These are the types that decide how scenarios and bugs stand.
TESTING_TYPES = ("test_scenarios", "test_progress", "bug_report", "fix_ready")
# These say which build is running, so they count beyond their own thread and cycle.
BUILD_TYPES = ("hello", "environment")


def of_thread(journal: Journal, thread: str | None) -> list[Heading]:
    """Return one thread's messages in order, or with None the latest cycle's. The empty thread is unthreaded mail."""
    if thread is None:
        return latest_cycle(journal)
    own = journal.history.headings(thread)
    if not (thread and own):
        return own
    return sorted({*own, *journal.history.headings(types=BUILD_TYPES)})


def latest_cycle(journal: Journal) -> list[Heading]:
    """Return the messages of the latest cycle in order, with every `hello` before it, since those name the builds."""
    headings = journal.history.headings()
    start = _start_of_latest(headings)
    return [heading for heading in headings[:start] if heading.type == "hello"] + headings[start:]


def earlier_threads(journal: Journal) -> list[str]:
    """Return the threads that were tested in before the latest cycle."""
    headings = journal.history.headings(types=(*TESTING_TYPES, "final_report"))
    return list(dict.fromkeys(heading.thread for heading in headings[: _start_of_latest(headings)] if heading.thread))


def withheld(journal: Journal, thread: str | None) -> Iterator[str]:
    """Yield a sentence for each kicked peer whose unread results or bugs are missing from what `of_thread` gives."""
    for member in journal.entries.roster().members.values():
        lost = journal.history.withheld_from(member.id) if member.kicked else []
        testing = [one for one in lost if one.type in TESTING_TYPES and not one.is_retracted]
        if count := len(_within(journal, thread, testing)):
            yield (
                f"Not counted: {count} test message{'' if count == 1 else 's'} from {member.role}, unread at its kick."
                " A failure or a bug may be missing"
            )


def _within(journal: Journal, thread: str | None, hidden: list[Heading]) -> list[Heading]:
    if thread is not None or not hidden:
        return [one for one in hidden if (one.thread or "") == thread]
    headings = journal.history.headings()
    start = _start_of_latest(headings)
    return [one for one in hidden if not start or one.rank > headings[start - 1].rank]


def _start_of_latest(headings: Sequence[Heading]) -> int:
    """A cycle ends once all who tested have sent final reports, and the next begins if new scenarios follow."""
    start = 0
    end = None
    testing: set[str | None] = set()
    # A thread that had no final report may go on after all, and then so does the cycle that it began in.
    start_of_unfinished: dict[str | None, int] = {}
    for index, heading in enumerate(headings):
        if heading.is_retracted or heading.sender is None:
            continue
        if heading.type == "final_report":
            testing.discard(heading.sender)
            start_of_unfinished.pop(heading.thread, None)
            end = None if testing else index + 1
        elif heading.type in TESTING_TYPES:
            if end is not None and heading.type == "test_scenarios":
                start = end
            start = min(start, start_of_unfinished.setdefault(heading.thread, start))
            end = None
            testing.add(heading.sender)
    return start
