"""Reading from a task's history how it has failed, and whether the rules have it tried again. It is pure.

A retry is a coordinator's `unblock` or `hand_off` whose text starts with "retry". So the history is all the memory
that it takes, and a coordinator that is killed neither loses count nor tries twice.
"""

import re
from typing import NamedTuple

from agent_bridge.presentation import wording
from agent_bridge.protocol.roster import Roster
from agent_bridge.tasks.lifecycle import FoldedTask, TaskState, joined_as_coordinator

from .rules import FailureKind, Retry

_RETRY = "retry "
_ERROR = re.compile(r"([a-z][a-z_]{0,39}): ")
# Any other error, such as `cancelled` or `answer_too_large`, is a person's wish or would only come again.
_KINDS = {
    "bad_cwd": FailureKind.NOT_STARTED,
    "branch_in_use": FailureKind.NOT_STARTED,
    "file_unavailable": FailureKind.NOT_STARTED,
    "bad_profile": FailureKind.NOT_STARTED,
    "breaker_open": FailureKind.NOT_STARTED,
    "budget_spent": FailureKind.NOT_STARTED,
    "no_api_key": FailureKind.NOT_STARTED,
    "no_runner": FailureKind.NOT_STARTED,
    "runner_missing": FailureKind.NOT_STARTED,
    "declined": FailureKind.DECLINED,
    "internal": FailureKind.FAILED,
    "runner_failed": FailureKind.FAILED,
    "runner_unreachable": FailureKind.FAILED,
    "interrupted": FailureKind.INTERRUPTED,
    "run_timeout": FailureKind.TIMEOUT,
}


class Failure(NamedTuple):
    """The end of an agent's try at a task."""

    agent: str
    error: str | None
    """Its code, if the agent gave one."""
    kind: FailureKind | None
    at: int


class History(NamedTuple):
    """What has happened since a person last set a task going."""

    retries: int
    failures: tuple[Failure, ...]


def failure_of(task: FoldedTask, roster: Roster) -> Failure | None:
    """Return the failure for which a task is blocked. A block by anyone but its persistent agent is none."""
    block = task.last_step("block")
    if task.state is not TaskState.BLOCKED or block is None:
        return None
    if block.by != task.assignee or not roster.members[block.by].service:
        return None
    return _failure(block.by, block.text, block.at)


def kind_of(error: str | None) -> FailureKind | None:
    """Return the kind of failure that an error's code stands for, or None if no rule can have it retried."""
    return _KINDS.get(error or "")


def history_of(task: FoldedTask, roster: Roster) -> History:
    retries = 0
    failures: list[Failure] = []
    for step in (step for step in task.steps if not step.refused):
        author = roster.members[step.by]
        if joined_as_coordinator(author):
            retries += step.verb in ("unblock", "hand_off") and step.text.startswith(_RETRY)
        elif step.verb in ("unblock", "assign") and not (author.service and step.by == step.assignee):
            retries = 0
            failures = []
        elif step.verb == "block" and step.by == step.assignee:
            failures.append(_failure(step.by, step.text, step.at))
            # The agent had begun to rest by the time that the retry reached it, so that was no try.
            if failures[-1].error == "breaker_open":
                retries = max(0, retries - 1)
    return History(retries, tuple(failures))


def has_named_assignee(task: FoldedTask, roster: Roster) -> bool:
    """Return whether a peer, and not a coordinator's rules, has ever said who is to do a task."""
    naming = [step for step in task.steps if step.verb in ("create", "assign") and step.assignee and not step.refused]
    return any(not joined_as_coordinator(roster.members[step.by]) for step in naming)


def why_final(failure: Failure, history: History, rules: Retry, now: int) -> str | None:
    """Return why a failed task is not to be tried again, or None if it is."""
    # After an open breaker, the retry that the rules granted is still owed.
    is_owed = failure.error == "breaker_open" and len(history.failures) > 1
    if failure.kind and failure.kind not in rules.on and not is_owed:
        return f'the rules do not list "{failure.kind}" in retry.on'
    if failure.kind is None or not rules.times:
        return "the rules do not retry that"
    if history.retries >= rules.times:
        return f"it has been tried {history.retries + 1} times"
    if now > due_at(failure, history, rules) + rules.give_up_after:
        return f"nobody could take it for {wording.span(rules.give_up_after)}"
    return None


def due_at(failure: Failure, history: History, rules: Retry) -> int:
    wait: int = rules.wait * 2**history.retries
    return failure.at + min(wait, rules.longest_wait)


def text_of_next(failure: Failure, history: History, rules: Retry) -> str:
    """Return the words with which the next retry goes into the task's history."""
    return f"{_RETRY}{history.retries + 1} of {rules.times}, after {failure.error}"


def _failure(agent: str, text: str, at: int) -> Failure:
    found = _ERROR.match(text)
    error = found[1] if found else None
    return Failure(agent, error, kind_of(error), at)
