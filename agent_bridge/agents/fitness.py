"""Deciding whether a running agent can work, from its settings, keys, folder, budget, breaker and latest runs.

Only the agent's own process can, since no other knows the environment that it was started with. It leaves the answer
in its folder for the commands on its machine, and `SelfReporter` tells its peers.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Reason
from agent_bridge.system import clock

from . import breaker, budget, condition, environment, instructions
from .profile import Profile, Settings
from .records import BreakerState, Run, RunStatus
from .runners import readiness
from .store import Store
from .workplace.workplace import cwd_of

FAILED_RUNS = 3
NOT_MODELS = ("command", "none")
_LONGEST_REST_MS = 10 * limits.MINUTE_MS
# A run that ends so has tried its model's server several times, so one is evidence enough.
_UNREACHABLE = "runner_unreachable"
_TIMEOUT = "run_timeout"
# Runs hold whole prompts and answers, so no more are read than it takes.
_RUNS_READ = (4, 32, 256)


class Fitness(NamedTuple):
    settings: Settings | None
    """None if they cannot be read."""
    fault: Reason | None = None
    problem: str | None = None
    """The fault in words, with what to do. It may name a path, so it never leaves this machine."""
    trial_at: int | None = None
    """For failing runs: when it will have rested, in milliseconds."""
    last_error: str | None = None
    """For failing runs: the code of the latest failure, unless a run has succeeded since."""

    def wants_trial(self, now: int) -> bool:
        return self.trial_at is not None and now >= self.trial_at


def assess(profile: Profile, store: Store, project: Path) -> Fitness:
    """Return the first thing that keeps the agent from working, if anything does."""
    try:
        settings = profile.settings()
    except BridgeError as error:
        return Fitness(None, Reason.BAD_SETTINGS, str(error))
    try:
        variables = environment.load(profile, project, settings.api_key_env)
        instructions.for_agent(profile)
    except BridgeError as error:
        return Fitness(settings, Reason.BAD_SETTINGS, str(error))
    if problem := readiness.problem(settings, variables):
        return Fitness(settings, Reason.RUNNER_NOT_READY, problem)
    try:
        cwd_of(profile, settings, project)
    except (BridgeError, OSError) as error:
        return Fitness(settings, Reason.NO_FOLDER, str(error))
    try:
        if refusal := budget.refusal(store, settings):
            return Fitness(settings, Reason.BUDGET_SPENT, str(refusal))
        return _by_runs(profile, store, settings)
    except BridgeError as error:
        return Fitness(settings, Reason.BAD_DATABASE, str(error))


def _by_runs(profile: Profile, store: Store, settings: Settings) -> Fitness:
    status = profile.status()
    failures = _latest_failures(store)
    is_failing = len(failures) >= FAILED_RUNS or (bool(failures) and failures[0].error == _UNREACHABLE)
    if not is_failing and status.breaker is BreakerState.CLOSED:
        return _after_few_failures(profile, settings, failures)
    breaker_admits_at = (status.rests_until or 0) if status.breaker is BreakerState.OPEN else 0
    trial_at = max(breaker_admits_at, _rested_at(profile, failures))
    return Fitness(settings, Reason.RUNS_FAILING, condition.FAILING, trial_at, _last_error(failures))


def _after_few_failures(profile: Profile, settings: Settings, failures: list[Run]) -> Fitness:
    """A model's error may be a refused key, so one leaves the agent in doubt. A program's may be its answer."""
    if not failures or _last_error(failures) == _TIMEOUT or settings.runner in NOT_MODELS:
        return Fitness(settings)
    problem = f"Its last run failed. See why with: agent-bridge runs show {failures[0].id}"
    return Fitness(settings, Reason.LAST_RUN_FAILED, problem, _rested_at(profile, failures), _last_error(failures))


def _last_error(failures: list[Run]) -> str | None:
    """A run that timed out without a word was not too long a job: its model never answered."""
    if not failures:
        return None
    return _UNREACHABLE if failures[0].error == _TIMEOUT and not failures[0].output else failures[0].error


def _latest_failures(store: Store) -> list[Run]:
    """Return the runs that the runner has failed since it last succeeded, the newest first."""
    failures: list[Run] = []
    for most in _RUNS_READ:
        runs = store.runs.latest(most, status=None, caller=None, since_ms=0)
        failures = []
        # A run with no session is a method's, or was refused before it came to the runner.
        for run in (run for run in runs if run.session):
            if run.status == RunStatus.DONE:
                return failures
            if breaker.runner_succeeded(RunStatus(run.status), run.error) is False:
                failures.append(run)
        if len(runs) < most:
            break
    return failures


def _rested_at(profile: Profile, failures: list[Run]) -> int:
    """Return when the runner is worth another try. The longer it has been failing, the longer it rests."""
    if not failures:
        return 0
    failed_at = clock.to_ms(failures[0].started_at) + round(1000 * (failures[0].seconds or 0))
    with suppress(OSError):
        if failed_at < profile.file.stat().st_mtime * 1000 <= clock.now_ms():
            # The edit may have mended it.
            return 0
    failing_for = failed_at - clock.to_ms(failures[-1].started_at)
    return failed_at + min(max(1000 * breaker.REST_SECONDS, failing_for // 4), _LONGEST_REST_MS)
