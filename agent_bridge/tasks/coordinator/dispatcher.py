"""The coordinator's moves on the board: routing, retries, alerts about deadlines, handing on, and closing."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.presentation import plain
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.tasks import moves
from agent_bridge.tasks.lifecycle import HELD, OPEN, FoldedTask, TaskState
from agent_bridge.tasks.store import Store, TaskFilter

from . import deadlines, failed_tasks, retries, routing, schedules
from .deadlines import Breach
from .health_checks import Problem
from .meaning import NotYet
from .retries import Failure, History
from .routing import Candidate, Compare, Decision, Trial, Work
from .rules import Condition, FailureKind, Rules

# Each new reason for holding a task is a message to every peer, so it is given at most this often.
_HOLD_AGAIN_MS = 6 * 60 * limits.MINUTE_MS
# An agent that has failed a task this often is tried again only if nobody else can take it.
_TRIES_BY_ONE_AGENT = 2


class Dispatcher:
    """One pass over the board. Make a new one for each pass, and call it from one thread."""

    def __init__(
        self, outbox: Outbox, rules: Rules, candidates: Sequence[Candidate], now: int, compare: Compare | None = None
    ) -> None:
        self._compare = compare
        self._outbox = outbox
        self._rules = rules
        self._candidates = {candidate.id: candidate for candidate in candidates}
        self._now = now
        self._roster = outbox.peer_dir.roster()
        self._store = Store(outbox.peer_dir)
        self._stuck: list[Problem] = []
        self._watching_for = 0

    def run(self, *, enforce_deadlines: bool, watching_for: int) -> list[Problem]:
        """Make every move that is due, and return a problem for each task that has failed for good or is stuck.

        `watching_for` is for how many milliseconds the coordinator itself has been able to reach the relay.
        """
        self._watching_for = watching_for
        if self._rules.close_completed:
            for task in self._store.matching(TaskFilter([TaskState.COMPLETE])):
                self._move("close", task)
        for task in self._store.matching(TaskFilter(OPEN, only_confirmed=True)):
            if self._roster.members[task.source].kicked:
                self._move("cancel", task, text="its source was kicked")
            elif not self._store.waiting_for(task):
                with suppress(NotYet):
                    self._advance(task, enforce_deadlines=enforce_deadlines)
        return self._stuck

    def _advance(self, task: FoldedTask, *, enforce_deadlines: bool) -> None:
        if task.state is TaskState.INITIATED:
            self._route(task)
        elif task.assignee and not self._roster.is_present(task.assignee):
            self._replace_assignee(task, task.assignee)
        elif failure := retries.failure_of(task, self._roster):
            self._retry(task, failure)
        elif enforce_deadlines and (failure := self._absence(task)):
            self._rescue(task, failure)
        elif enforce_deadlines:
            self._enforce_deadline(task)

    def _route(self, task: FoldedTask) -> None:
        decision = self._decide(task)
        if decision.to:
            self._move("route", task, to=decision.to, text=decision.reason)
            self._count_new_task(decision.to)
        elif all(self._now - step.at > _HOLD_AGAIN_MS for step in task.steps if step.verb == "hold"):
            self._move("hold", task, text=f"not routed: {decision.reason}")

    def _replace_assignee(self, task: FoldedTask, gone: str) -> None:
        """Hand on the task of a peer that has left, unless that would repeat a run which the rules do not retry."""
        failure = retries.failure_of(task, self._roster)
        if self._roster.members[gone].service and task.state is TaskState.PROCESSING:
            failure = Failure(gone, "its agent has gone", FailureKind.INTERRUPTED, self._now)
        history = retries.history_of(task, self._roster)
        if failure and (why := retries.why_final(failure, history, self._rules.retry, self._now)):
            self._report_failure(task, failure, why)
        else:
            self._hand_off(task, "its assignee has gone")

    # Failures.

    def _retry(self, task: FoldedTask, failure: Failure) -> None:
        """Have a task that its agent has failed tried again once it has waited, or else raise the alert."""
        rules = self._rules.retry
        history = retries.history_of(task, self._roster)
        if why := retries.why_final(failure, history, rules, self._now):
            self._report_failure(task, failure, why)
            return
        if self._now < retries.due_at(failure, history, rules):
            return
        decision = self._choose_for_retry(task, failure, history)
        text = retries.text_of_next(failure, history, rules)
        if decision.to is None:
            # An agent that is resting or being restarted has an alert of its own, and may well be back soon.
            if failure.kind is FailureKind.DECLINED or self._now - failure.at >= rules.offline_after:
                self._report_failure(task, failure, f"nobody can take it now: {decision.reason}")
            return
        if decision.to == task.assignee:
            self._move("unblock", task, text=text)
        else:
            self._move("hand_off", task, to=decision.to, round=len(task.assignees), text=text)
        self._count_new_task(decision.to)

    def _choose_for_retry(self, task: FoldedTask, failure: Failure, history: History) -> Decision:
        same = self._same_agent(task, failure)
        failures_here = sum(earlier.agent == failure.agent for earlier in history.failures)
        is_on_trial = bool(same.to and (report := self._candidates[same.to].report) and report.lasting_fault)
        if same.to and failures_here < _TRIES_BY_ONE_AGENT and not is_on_trial:
            return same
        other = self._other_peer(task, history)
        if other.to or same.to:
            return other if other.to else same
        others = [trial for trial in other.trials if trial.target != same.trials[0].target]
        return Decision(None, (*same.trials, *others))

    def _same_agent(self, task: FoldedTask, failure: Failure) -> Decision:
        candidate = self._candidates[failure.agent]
        why_not = routing.objection(candidate, self._rules, self._work(task, had_it=()))
        if failure.kind is FailureKind.DECLINED and candidate.report is None:
            # Only an agent's report could show that it has changed its mind.
            why_not = "has declined it"
        return Decision(None if why_not else candidate.id, (Trial(candidate.role, "its assignee", why_not),))

    def _other_peer(self, task: FoldedTask, history: History) -> Decision:
        """Choose a peer that has not had the task, or else one that had it earlier and can take it again."""
        if not self._rules.retry.reroute:
            return Decision(None, ())
        # Whoever named an agent wants what it can do. The default peer might only say that the work is done.
        by_keyword_only = retries.has_named_assignee(task, self._roster)
        fresh = self._decide(task, by_keyword_only=by_keyword_only)
        if fresh.to:
            return fresh
        failed = {one.agent for one in history.failures if one.kind is not FailureKind.DECLINED}
        reporting = {one.id for one in self._candidates.values() if one.report}
        may_have_it_again = (failed & reporting) - {task.assignee}
        return self._decide(task, had_it=set(task.assignees) - may_have_it_again, by_keyword_only=by_keyword_only)

    def _report_failure(self, task: FoldedTask, failure: Failure, why: str) -> None:
        self._stuck.append(failed_tasks.problem(self._store, task, failure, why))

    def _absence(self, task: FoldedTask) -> Failure | None:
        """Return a failure for a task whose persistent agent has been offline for too long to report one."""
        candidate = self._candidates.get(task.assignee or "")
        if task.state not in HELD or candidate is None or not candidate.is_service or candidate.is_listening:
            return None
        held_for = self._now - max(task.clock_start, self._store.released_at(task))
        if min(held_for, candidate.offline_for(self._watching_for)) < self._rules.retry.offline_after:
            return None
        # Even a task that seems not to have been started may have been, by an agent that could no longer say so.
        return Failure(candidate.id, "its agent went offline", FailureKind.INTERRUPTED, self._now)

    def _rescue(self, task: FoldedTask, failure: Failure) -> None:
        history = retries.history_of(task, self._roster)
        why = retries.why_final(failure, history, self._rules.retry, self._now)
        decision = Decision(None, ()) if why else self._other_peer(task, history)
        if decision.to:
            text = retries.text_of_next(failure, history, self._rules.retry)
            self._move("hand_off", task, to=decision.to, round=len(task.assignees), text=text)
            self._count_new_task(decision.to)
            return
        agent = plain.label(self._roster, failure.agent)
        text = f"{names.short(task.id)} is with {agent}, which is offline, and {why or 'nobody else can take it'}."
        self._stuck.append(Problem(Condition.TASK_STUCK, task.id, text))

    # Deadlines.

    def _enforce_deadline(self, task: FoldedTask) -> None:
        breach = self._missed_deadline(task)
        if breach is None:
            return
        if not breach.is_second:
            self._move("breach", task, text=breach.deadline, round=len(task.assignees))
            return
        decision = self._hand_off(task, f"it missed a second deadline ({breach.deadline})")
        if decision.to is None:
            text = f"{names.short(task.id)} is overdue, and nobody can take it over: {decision.reason}."
            self._stuck.append(Problem(Condition.TASK_STUCK, task.id, text))

    def _missed_deadline(self, task: FoldedTask) -> Breach | None:
        breach = deadlines.next_breach(task, self._rules.deadlines[task.priority], self._store.released_at(task))
        return breach if breach and self._now > breach.at else None

    def _hand_off(self, task: FoldedTask, why: str) -> Decision:
        """Give a task to a peer that has not had it, if the rules name one."""
        is_agents = task.assignee is not None and self._roster.members[task.assignee].service
        decision = self._decide(task, by_keyword_only=is_agents and retries.has_named_assignee(task, self._roster))
        if decision.to:
            self._move("hand_off", task, to=decision.to, round=len(task.assignees), text=why)
            self._count_new_task(decision.to)
        return decision

    def _decide(
        self, task: FoldedTask, had_it: Collection[str] | None = None, *, by_keyword_only: bool = False
    ) -> Decision:
        if schedules.name_of(task, self._roster):
            # A schedule is meant for the one agent that it names.
            return Decision(None, (Trial("every other peer", "its schedule", "is not the one that it is for"),))
        work = self._work(task, task.assignees if had_it is None else had_it)
        candidates = list(self._candidates.values())
        if by_keyword_only:
            return routing.decide(work, self._rules._replace(default=None), candidates)
        return routing.decide(work, self._rules, candidates, self._compare)

    def _work(self, task: FoldedTask, had_it: Collection[str]) -> Work:
        return routing.work_of(task, self._store.events(task.id))._replace(had_it=had_it)

    def _count_new_task(self, peer_id: str) -> None:
        candidate = self._candidates[peer_id]
        self._candidates[peer_id] = candidate._replace(open_tasks=candidate.open_tasks + 1)

    def _move(self, verb: str, task: FoldedTask, **fields: object) -> None:
        try:
            moves.record(self._outbox, verb, task.id, self._now, **fields)
        except BridgeError as error:
            # A refusal means that a peer's move has come in since the board was read. The next pass sees it.
            if error.code != "task_refused":
                raise
