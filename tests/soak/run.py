"""One soak: tasks, harm and health checks side by side, and then the checks on what came of every task."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from agent_bridge import SavedForLater
from agent_bridge.protocol import names
from tests.support.projects import until

from .model import FailingModel
from .team import AGENTS, MODEL_AGENTS, Team

TITLES = ("A crash at checkout", "Refund an order", "Write the release notes", "Something else")
HARMS = ("killed", "refused", "coordinator", "misconfigured", "killed", "relay", "suspended", "killed", "daemon")
_MOVES_THAT_ASK_FOR_A_RUN = ("route", "assign", "hand_off", "unblock")
_SAYS_OK = ("ok", "idle")
# The first, and the three retries that the team's file allows.
_MOST_TRIES = 4


class Plan(NamedTuple):
    seconds: float
    """The load goes on at least this long, and until each of `harms` has been done."""
    seed: int = 1
    harms: tuple[str, ...] = HARMS
    harm_seconds: tuple[float, float] = (5, 25)
    calm_seconds: tuple[float, float] = (0, 15)
    task_seconds: float = 3
    failing_share: float = 0.15


class Soak:
    def __init__(self, world, plan):
        self.plan = plan
        self.model = FailingModel(plan.seed, plan.failing_share)
        world.closers.append(self.model.close)
        self.team = Team(world, self.model)
        self.counts = Counter()
        self.jobs = {}
        """The name of each task's job, by the task's id."""
        self.false_oks = []
        self._harm = None
        self._witnesses = set()
        """The projects whose `health` has run from start to end during the present harm."""
        self._finished = threading.Event()

    def run(self):
        team = self.team
        with ThreadPoolExecutor(3) as pool:
            workers = [pool.submit(self._create_tasks)]
            workers += [pool.submit(self._watch_health, project) for project in (team.host, team.guest)]
            try:
                self._do_harm(lambda: any(worker.done() for worker in workers))
            finally:
                self._finished.set()
        for worker in workers:
            worker.result()
        self.model.failing_share = 0
        self._check_endings()
        self._check_runs()
        assert self.counts["tasks complete"] > self.counts["tasks in an alert"], self.counts
        until(self._are_all_agents_ok, 300)
        assert not self.false_oks, f"health said OK for agents that could not work: {self.false_oks}"
        self.counts.update({f"model faults: {fault}": count for fault, count in self.model.faults.items()})
        return self.counts

    def _create_tasks(self):
        dice = random.Random(self.plan.seed)
        with self.team.host.api() as bridge:
            for number in itertools.count(1):
                job = f"job-{number}"
                try:
                    task_id = bridge.tasks.create(f"{dice.choice(TITLES)}: {job}").id
                except SavedForLater as saved:
                    task_id = saved.id
                self.jobs[task_id] = job
                if self._finished.wait(dice.expovariate(1 / self.plan.task_seconds)):
                    return

    def _do_harm(self, has_failed):
        plan = self.plan
        dice = random.Random(plan.seed)
        ends_at = time.monotonic() + plan.seconds
        for number, kind in enumerate(itertools.cycle(plan.harms)):
            if has_failed() or (number >= len(plan.harms) and time.monotonic() >= ends_at):
                return
            time.sleep(dice.uniform(*plan.calm_seconds))
            self.counts[f"harms: {kind}"] += 1
            if kind in ("relay", "coordinator", "daemon"):
                self.team.kill(kind)
                continue
            agent = dice.choice(MODEL_AGENTS if kind == "refused" else AGENTS)
            with getattr(self.team, kind)(agent) as harm:
                self._witnesses.clear()
                self._harm = harm
                time.sleep(dice.uniform(*plan.harm_seconds))
                until(lambda harm=harm: len(self._witnesses) == 2 or not harm.holds() or has_failed(), 120)
                self._harm = None

    def _watch_health(self, project):
        """Run `health` again and again. One counts if a harm held both before and after it."""
        while not self._finished.wait(0.5):
            harm = self._harm
            held_before = harm is not None and harm.holds()
            health = project.json("health", expect=None)
            self.counts["health checks"] += 1
            self.counts["health checks that were OK"] += bool(health.get("ok"))
            if not (held_before and harm.holds() and self._harm is harm and "peers" in health):
                continue
            self._witnesses.add(project)
            self.counts[f"health checks of an agent that was {harm.kind}"] += 1
            states = [peer["state"] for peer in health.get("peers", ()) if peer["role"] == harm.agent]
            if health["ok"] or not states or set(states) & set(_SAYS_OK):
                self.false_oks.append((project.path.name, harm.kind, harm.agent, health.get("ok"), states))

    def _are_all_agents_ok(self):
        """A `health` that never said OK would pass the other checks."""
        peers = self.team.host.json("health", expect=None).get("peers", ())
        return {peer["role"] for peer in peers if peer["state"] in _SAYS_OK} >= set(AGENTS)

    def _tasks(self):
        with self.team.host.api() as bridge:
            return [bridge.tasks.get(task_id) for task_id in self.jobs]

    def _unsettled(self):
        """Return the tasks that are neither complete nor named by an alert."""
        unfinished = [task for task in self._tasks() if task.state not in ("complete", "closed")]
        if any(task.state != "blocked" for task in unfinished):
            return unfinished
        findings = self.team.host.json("health", expect=None).get("findings", ())
        alerts = " ".join(finding["text"] for finding in findings if finding["condition"] == "task_failed")
        return [task for task in unfinished if names.short(task.id) not in alerts]

    def _check_endings(self):
        try:
            until(lambda: not self._unsettled() or time.sleep(1), 300)
        except AssertionError:
            raise AssertionError([(task.id, task.state, task.note) for task in self._unsettled()]) from None
        for task in self._tasks():
            is_complete = task.state != "blocked"
            assert not is_complete or f"Finished {self.jobs[task.id]} as " in task.result, task
            self.counts["tasks complete" if is_complete else "tasks in an alert"] += 1

    def _check_runs(self):
        runs = defaultdict(list)
        for agent in AGENTS:
            for run in self.team.runs(agent):
                runs[run.request.partition(" ")[0]].append(run)
        answers = Counter(asked.job for asked in self.model.asked if asked.is_answered)
        for task in self._tasks():
            asked = sum(move.event in _MOVES_THAT_ASK_FOR_A_RUN for move in task.history)
            own = runs[task.id]
            assert sum(run.has_begun for run in own) <= _MOST_TRIES, f"{task.id} was tried too often: {own}"
            assert len(own) <= asked, f"{task.id} ran {len(own)} times, and its history asks for {asked}"
            assert answers[self.jobs[task.id]] <= len(own), f"the model answered {task.id} more often than it ran"
            assert sum(run.status == "done" for run in own) <= 1, f"{task.id} was done twice: {own}"
            self.counts.update(f"runs {run.status}" for run in own)
