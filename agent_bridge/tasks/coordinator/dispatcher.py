"""The coordinator's moves on the board: routing, alerts about deadlines, handing on, and closing."""

from collections.abc import Sequence

from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.tasks import moves
from agent_bridge.tasks.lifecycle import OPEN, FoldedTask, TaskState
from agent_bridge.tasks.store import Store, TaskFilter

from . import deadlines, routing
from .deadlines import Breach
from .health_checks import Problem
from .routing import Candidate, Decision
from .rules import Condition, Rules

# Each new reason for holding a task is a message to every peer, so it is given at most this often.
_HOLD_AGAIN_MS = 6 * 60 * limits.MINUTE_MS


class Dispatcher:
    """One pass over the board. Make a new one for each pass, and call it from one thread."""

    def __init__(self, outbox: Outbox, rules: Rules, candidates: Sequence[Candidate], now: int) -> None:
        self._outbox = outbox
        self._rules = rules
        self._candidates = {candidate.id: candidate for candidate in candidates}
        self._now = now
        self._roster = outbox.peer_dir.roster()
        self._store = Store(outbox.peer_dir)
        self._stuck: list[Problem] = []

    def run(self, *, enforce_deadlines: bool) -> list[Problem]:
        """Make every move that is due, and return a problem for each overdue task that nobody can take over."""
        if self._rules.close_completed:
            for task in self._store.matching(TaskFilter([TaskState.COMPLETE])):
                self._move("close", task)
        for task in self._store.matching(TaskFilter(OPEN, only_confirmed=True)):
            if self._roster.members[task.source].kicked:
                self._move("cancel", task, text="its source was kicked")
            elif not self._store.waiting_for(task):
                self._advance(task, enforce_deadlines=enforce_deadlines)
        return self._stuck

    def _advance(self, task: FoldedTask, *, enforce_deadlines: bool) -> None:
        if task.state is TaskState.INITIATED:
            self._route(task)
        elif task.assignee and not self._roster.is_present(task.assignee):
            self._hand_off(task, "its assignee has gone")
        elif enforce_deadlines:
            self._enforce_deadline(task)

    def _route(self, task: FoldedTask) -> None:
        decision = self._decide(task)
        if decision.to:
            self._move("route", task, to=decision.to, text=decision.reason)
            self._count_new_task(decision.to)
        elif all(self._now - step.at > _HOLD_AGAIN_MS for step in task.steps if step.verb == "hold"):
            self._move("hold", task, text=f"not routed: {decision.reason}")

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
        decision = self._decide(task)
        if decision.to:
            self._move("hand_off", task, to=decision.to, round=len(task.assignees), text=why)
            self._count_new_task(decision.to)
        return decision

    def _decide(self, task: FoldedTask) -> Decision:
        return routing.decide(routing.text_of(task), self._rules, list(self._candidates.values()), task.assignees)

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
