"""Schedules: when they are due, and what a coordinator that is started anew for each pass makes of them."""

import time
from datetime import datetime

import pytest

from agent_bridge import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.coordinator import rules_file, timetable
from agent_bridge.tasks.coordinator.announcements import Kind
from agent_bridge.tasks.coordinator.cycle import CoordinatorCycle
from agent_bridge.tasks.coordinator.rules import Schedule
from tests.agents.conftest import Fleet
from tests.support import needs
from tests.support.projects import until

from .helpers import HOUR, MINUTE, Clocked

HOURLY = Schedule("tour", "guard", "Look around.", every=HOUR)
START = "[[schedule]]\nname = 'tour'\nto = 'guard'\nprompt = 'Look.'\n"


def at(text):
    return clock.to_ms(datetime.fromisoformat(text))


@pytest.fixture
def in_paris(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@needs.posix
@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("0 9 * * 1-5", "2027-01-01T09:00+01:00", ["2027-01-04T09:00+01:00", "2027-01-05T09:00+01:00"]),
        ("30 2 * * *", "2027-03-27T12:00+01:00", ["2027-03-28T03:30+02:00", "2027-03-29T02:30+02:00"]),
        ("30 2 * * *", "2027-10-30T12:00+02:00", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
    ],
)
def test_a_cron_time_is_local_and_is_due_once_also_when_the_clocks_change(in_paris, cron, start, expected):
    schedule = HOURLY._replace(every=None, cron=cron)
    first, second = map(at, expected)
    assert timetable.next_after(schedule, at(start)) == first
    for moment in (first, first + 1, first + 45 * MINUTE, first + HOUR, second - 1):
        assert (timetable.latest_until(schedule, moment), timetable.next_after(schedule, moment)) == (first, second)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (START, "schedule[1].every is missing"),
        (START + "every = '1h'\ncron = '* * * * *'", "schedule[1].cron cannot go with every"),
        (START + "every = '0.1s'", "must be a second or more"),
        (START + "cron = '0 25 * * *'", "is not a cron expression (bad hour)"),
        (START + "cron = '0 0 30 2 *'", "is not a cron expression"),
        (START + "cron = '@daily'", "does not have 5 fields"),
        (START.replace("'tour'", "'A tour'") + "every = '1h'", "schedule[1].name must be a short name"),
        (START.replace("'Look.'", "' '") + "every = '1h'", "schedule[1].prompt must have"),
        ((START + "every = '1h'\n") * 2, "schedule has two with the name tour"),
        ("[schedule]\nname = 'tour'", "must be written as [[schedule]]"),
        ("[retry]\non = ['fire']", "retry.on has 'fire', and the kinds of failure are"),
        ("[retry]\ntimes = -1", "retry.times must be from 0"),
        ("[meaning]\nthreshold = 2", "meaning.threshold must be from 0 to 1"),
        ("[meaning]\nthreshold = nan", "meaning.threshold must be from 0 to 1"),
    ],
)
def test_a_bad_schedule_or_retry_rule_is_refused_with_its_key(tmp_path, text, complaint):
    (path := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(BridgeError) as refusal:
        rules_file.read(PROCESS, path)
    assert complaint in str(refusal.value)


def scheduled(project, code=None):
    coordinator = Clocked(project, code)
    coordinator.rules = coordinator.rules._replace(schedules=(HOURLY,), retry=coordinator.rules.retry._replace(times=0))
    return coordinator


def finding(project, condition):
    findings = project.json("coordinator", "status")["findings"]
    return next(one["text"] for one in findings if one["condition"] == condition and one["alert"])


@pytest.mark.slow
def test_a_schedule_runs_once_for_each_due_time_and_one_that_is_missed_or_fails_is_an_alert(backend):
    fleet = Fleet(backend)
    workspace = fleet.add("guard", "sys.exit(1) if os.path.exists('down') else print(given)").path / "workspace"
    coordinator = scheduled(backend)
    tasks = backend.api().tasks
    due = timetable.next_after(HOURLY, clock.now_ms() + MINUTE)

    def run_at(moment, runs):
        """Make a pass that is killed before it sends, and then passes until the run has ended."""
        coordinator.work(moment, send=False)
        until(lambda: coordinator.work(moment) is not None and len(fleet.statuses("guard")) == runs)
        until(lambda: tasks.list(board="schedules")[0].state in ("complete", "closed", "blocked"))
        found = coordinator.work(moment)
        assert len(tasks.list(board="schedules")) == 1 and len(fleet.statuses("guard")) == runs
        return [condition for condition in found if condition.startswith("schedule")]

    assert coordinator.work(due - MINUTE) == [] and coordinator.work(due - 1) == [] and tasks.list() == []
    backend.run("discover")
    assert run_at(due, 1) == []
    (run,) = fleet.agents.runs("guard")
    assert run.caller_role == "coordinator" and "coordinator wrote" in run.answer, "it is not the owner's word"

    assert run_at(due + 5 * HOUR + 1, 2) == ["schedule_missed"]
    assert "was left out" in finding(backend, "schedule_missed")
    assert run_at(due + 6 * HOUR, 3) == []
    assert run_at(due + 2 * HOUR, 3) == [], "the clock has been set back"

    (workspace / "down").touch()
    assert run_at(due + 7 * HOUR, 4) == ["schedule_failed"]
    assert "runner_failed" in finding(backend, "schedule_failed")
    (workspace / "down").unlink()
    assert run_at(due + 8 * HOUR, 5) == []

    fleet.agents.stop("guard")
    until(lambda: "schedule_missed" in coordinator.work(due + 9 * HOUR + 2 * MINUTE))
    assert finding(backend, "schedule_missed").endswith("and guard is offline.")
    coordinator.rules = coordinator.rules._replace(schedules=())
    assert "schedule_missed" not in coordinator.work(due + 9 * HOUR + 3 * MINUTE)


@pytest.mark.slow
def test_another_machines_coordinator_prompts_only_an_agent_that_allows_it(backend, mobile):
    fleet = Fleet(backend)
    fleet.add("guard", "time.sleep(60)")
    coordinator = scheduled(mobile, backend.api().invite("coordinator", observer=True).code)
    due = timetable.next_after(HOURLY, clock.now_ms())
    backend.run("discover")
    coordinator.work(due - 1)
    assert coordinator.work(due + 2 * MINUTE) == ["schedule_missed"] and fleet.statuses("guard") == []
    assert "agent update guard --add-allow coordinator" in finding(backend, "schedule_missed")

    backend.run("agent", "update", "guard", "--add-allow", "coordinator")
    backend.run("discover")
    coordinator.work(due + 3 * MINUTE)
    until(lambda: fleet.statuses("guard") == ["running"])
    coordinator.work(due + 3 * HOUR)
    assert "has not ended" in finding(backend, "schedule_missed") and len(backend.api().tasks.list()) == 1

    mailbox = mobile.mailbox_of("coordinator")
    CoordinatorCycle(mailbox, coordinator.rules).announce_state(Kind.OFFLINE, clock.now_ms() - 3 * HOUR)
    mailbox.engine.sync()
    mailbox.close()
    (alert,) = [one for one in backend.api().health().findings if one.alert]
    assert alert.condition == "schedule_missed" and alert.text.endswith("and the coordinator is stopped.")
