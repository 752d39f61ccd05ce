"""What a task is given besides its own words: its files, and the results of the tasks that it waited for.

Every peer can read a result's text. Its files go only to its task's source, so they are passed on only to that
source's other tasks, and to those of the peer that made them.
"""

from typing import NamedTuple

from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Roster
from agent_bridge.tasks import result_readers, task_files
from agent_bridge.tasks.lifecycle import FoldedTask, Step
from agent_bridge.tasks.store import Store

from .authorship import FileSource, Part, Passage
from .workplace import worktrees

RESULTS_CHARACTERS = 48_000


class EarlierResult(NamedTuple):
    task: FoldedTask
    completion: Step
    shares_files: bool


def earlier_results(store: Store, task: FoldedTask) -> list[EarlierResult]:
    """Return the results of the tasks that this one comes after, in the order in which they were linked."""
    results = []
    for earlier in filter(None, (store.get(link.task) for link in task.after)):
        if completion := earlier.last_step("complete"):
            results.append(
                EarlierResult(earlier, completion, result_readers.is_shared_with(task, earlier, completion.by))
            )
    return results


def as_parts(results: list[EarlierResult]) -> list[Part]:
    """Return the results whole, for a plain program and for the record."""
    written = [Part(result.task.result, result.completion.by, titled=True) for result in results]
    return [part for result in written for part in (Part(""), result)]


def as_passages(roster: Roster, results: list[EarlierResult]) -> list[Passage]:
    """Return the results as a model is shown them. One that is too long loses its middle, and says so."""
    passages = []
    for result in results:
        text = result.task.result
        half = RESULTS_CHARACTERS // len(results) // 2
        if len(text) > 2 * half:
            text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out]\n{text[-half:]}"
        writer = plain.label(roster, result.completion.by)
        passages.append(
            Passage(text, f"{writer} wrote, as the result of the earlier task {wording.quote(result.task.title)}")
        )
        if result.completion.files and not result.shares_files:
            passages.append(Passage(names.short(result.task.id), "Its files went only to its own source. It is"))
    return passages


def file_sources(roster: Roster, task: FoldedTask, results: list[EarlierResult]) -> list[FileSource]:
    sources = []
    for result in results:
        step = result.completion
        if step.files and result.shares_files:
            origin = f"{plain.label(roster, step.by)}, with the result of {names.short(result.task.id)}"
            sources.append(FileSource(step.files, step.by, task_files.TYPE, origin, is_required=False))
    creation = task.steps[0]
    if creation.files:
        sources.append(FileSource(creation.files, creation.by, task_files.TYPE, plain.label(roster, creation.by)))
    return sources


def earlier_branches(roster: Roster, results: list[EarlierResult]) -> list[str]:
    """Return the branches on which agents would have done the earlier tasks."""
    shared = [result for result in results if result.shares_files]
    return [worktrees.branch_name(roster.members[one.completion.by].role, names.short(one.task.id)) for one in shared]
