"""Warning a sender of ids, platforms and file names that will not count as it means them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from agent_bridge.client.message_types import cited
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.records import Message

from . import bodies, scope
from .bugs import files_named
from .citations import Citable
from .cycle import Cycle
from .scenarios import PASS, SKIPPED

_IDS_NAMED = 5
_LONGEST_ID = 40
_LONGEST_PLATFORM = 120
_FOLDED_TYPES = (*scope.TESTING_TYPES, *scope.BUILD_TYPES, "proposal")
_HOW_TO_ADD = {"scenario": "define it with test_scenarios", "bug": "report it with bug_report"}


def warnings(peer_dir: PeerDir, message_id: str) -> Iterator[str]:
    """Yield what is wrong with the ids in a message that has just been saved, going by the cycle before it."""
    stored = peer_dir.journal.messages.get(message_id)
    if stored is None:
        return
    headings = [one for one in scope.latest_cycle(peer_dir.journal) if one.position != stored.position]
    cycle = Cycle(history.at_positions(peer_dir, [one.position for one in headings if one.type in _FOLDED_TYPES]))
    message = history.to_message(peer_dir, peer_dir.roster(), stored)
    scenarios: Iterable[str] = ()
    match message.type:
        case "test_progress":
            progress = bodies.progress(message)
            scenarios = [one.scenario for one in progress.results if one.scenario and not one.title]
            yield from _doubts("bug", (*progress.verified, *progress.reopened), cycle.bugs.judged, message)
            yield from _unverified(progress, cycle, message)
            yield from _platform_doubts(peer_dir, progress, cycle, message)
        case "fix_ready":
            fix = bodies.fix(message)
            scenarios = fix.retest
            yield from _doubts("bug", fix.bugs, cycle.bugs.fixed, message)
        case "bug_report":
            bugs = bodies.bugs(message)[0]
            scenarios = [name for bug in bugs for name in cited.split(bug.scenario)]
            if absent := [name for bug in bugs for name in bug.files if not files_named(name, message)]:
                yield f'A bug\'s "files" names {_listed(absent)}, and no attached file has that name.'
        case "proposal" | "accepted":
            yield from _proposal_doubts(cycle, message)
    yield from _doubts("scenario", scenarios, cycle.scenarios.meant, message)


def _doubts(
    kind: str, ids: Iterable[str], meant: Callable[[str, Message], Sequence[Citable]], message: Message
) -> Iterator[str]:
    found = {name: meant(name, message) for name in ids}
    if unknown := [name for name in found if not found[name]]:
        yield f"No {kind} {_listed(unknown)} is known here. If it is new, {_HOW_TO_ADD[kind]}."
    if unclear := [name for name in found if len(found[name]) > 1]:
        choices = list(dict.fromkeys(f"{one.owner.role}/{unclear[0]}" for one in found[unclear[0]] if one.owner))
        fix = f"as one of: {_listed(choices)}" if len(choices) > 1 else "in the thread that it is from"
        yield f"More than one {kind} is {_listed(unclear)}, so this settles none. Send it again {fix}"


def _unverified(progress: bodies.Progress, cycle: Cycle, message: Message) -> Iterator[str]:
    found = {name: cycle.bugs.judged(name, message) for name in progress.verified}
    bugs = {name: candidates[0] for name, candidates in found.items() if len(candidates) == 1}
    if others := [name for name, bug in bugs.items() if bug.owner != message.sender]:
        yield f"Another peer reported {_listed(others)}, and only its word verifies that."
    if early := [name for name, bug in bugs.items() if cycle.bugs.is_before_fix(bug, progress)]:
        yield f"This build is from before the fix of {_listed(early)}, so that is not verified."


def _platform_doubts(peer_dir: PeerDir, progress: bodies.Progress, cycle: Cycle, message: Message) -> Iterator[str]:
    """Warn a runner whose results are under a new platform, and so leave those under another as they are."""
    runs = [
        (scenario, run)
        for scenario in cycle.scenarios.items
        for run in scenario.standing.values()
        if run.runner == message.sender.peer_id
    ]
    used = {run.platform for _, run in runs}
    new = [name for one in progress.results if (name := one.platform or progress.platform) not in used]
    unmet = [(scenario, run) for scenario, run in runs if scenario.status_of(run) not in (PASS, SKIPPED)]
    # A message that has results under the old name too is about several platforms.
    given = {one.platform or progress.platform for one in progress.results}
    left = [(scenario, run) for scenario, run in unmet if run.platform not in given]
    if not (new and left):
        return
    ids = _listed(list(dict.fromkeys(scenario.written.id for scenario, _ in left)))
    former = _platforms(run.platform for _, run in left)
    retract = peer_dir.command(f"retract {names.short(message.id)}")
    yield (
        f"Results under {_platforms(new)} do not replace yours under {former}, which leave {ids} not passing."
        f' If it is the same platform, run `{retract}`, and send this again with "platform" as it was'
        ' and your own build in "client".'
    )


def _platforms(platforms: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(platforms))[:_IDS_NAMED]
    shown = [wording.escape(wording.cut(name, _LONGEST_PLATFORM)) for name in distinct]
    return ", ".join(f'platform "{name}"' if name else "no platform" for name in shown)


def _proposal_doubts(cycle: Cycle, message: Message) -> Iterator[str]:
    proposal, version = cycle.proposals.answered_by(message) or (None, None)
    if message.type == "accepted" and (proposal is None or version is not proposal.latest):
        yield "This agrees to nothing. Name a proposal's latest version with --reply-to."
    elif proposal and proposal.parties - {message.sender.peer_id, *message.to}:
        yield 'This does not go to every party to the proposal. Send it again with --to "*".'


def _listed(ids: list[str]) -> str:
    named = ", ".join(wording.escape(wording.cut(name, _LONGEST_ID)) for name in ids[:_IDS_NAMED])
    return f"{named} and {len(ids) - _IDS_NAMED} more" if len(ids) > _IDS_NAMED else named
