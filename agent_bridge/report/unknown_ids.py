"""Warning a sender of ids that will not count as it means them."""

from collections.abc import Callable, Iterable, Iterator, Sized

from agent_bridge.client.message_types import cited
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.records import Message

from . import bodies, scope
from .cycle import Cycle

_IDS_NAMED = 5
_LONGEST_ID = 40
_HOW_TO_ADD = {"scenario": "Define it with test_scenarios, in this thread", "bug": "Report it with bug_report"}


def warnings(peer_dir: PeerDir, message_id: str) -> Iterator[str]:
    """Yield what is wrong with the ids in a message that has just been saved, going by the cycle before it."""
    stored = peer_dir.journal.messages.get(message_id)
    if stored is None:
        return
    headings = [one for one in scope.latest_cycle(peer_dir.journal) if one.position != stored.position]
    cycle = Cycle(history.at_positions(peer_dir, [one.position for one in headings if one.type in scope.TESTING_TYPES]))
    message = history.to_message(peer_dir, peer_dir.roster(), stored)
    scenarios: Iterable[str] = ()
    match message.type:
        case "test_progress":
            progress = bodies.progress(message)
            scenarios = [one.scenario for one in progress.results if one.scenario and not one.title]
            yield from _doubts("bug", (*progress.verified, *progress.reopened), cycle.bugs.judged, message)
            yield from _not_own(progress.verified, cycle, message)
        case "fix_ready":
            fix = bodies.fix(message)
            scenarios = fix.retest
            yield from _doubts("bug", fix.bugs, cycle.bugs.fixed, message)
        case "bug_report":
            scenarios = [name for bug in bodies.bugs(message)[0] for name in cited.split(bug.scenario)]
    yield from _doubts("scenario", scenarios, cycle.scenarios.meant, message)


def _doubts(kind: str, ids: Iterable[str], meant: Callable[[str, Message], Sized], message: Message) -> Iterator[str]:
    counts = {name: len(meant(name, message)) for name in ids}
    if unknown := [name for name, count in counts.items() if count == 0]:
        yield f"The cycle has no {kind} {_listed(unknown)}. {_HOW_TO_ADD[kind]}."
    if unclear := [name for name, count in counts.items() if count > 1]:
        example = f"ROLE/{_listed(unclear[:1])}"
        yield f"More than one {kind} is {_listed(unclear)}, so this settles none. Send it again as {example}"


def _not_own(verified: Iterable[str], cycle: Cycle, message: Message) -> Iterator[str]:
    found = {name: cycle.bugs.judged(name, message) for name in verified}
    if others := [name for name, bugs in found.items() if len(bugs) == 1 and bugs[0].owner != message.sender]:
        yield f"Another peer reported {_listed(others)}, and only its word verifies that."


def _listed(ids: list[str]) -> str:
    named = ", ".join(wording.escape(wording.cut(name, _LONGEST_ID)) for name in ids[:_IDS_NAMED])
    return f"{named} and {len(ids) - _IDS_NAMED} more" if len(ids) > _IDS_NAMED else named
