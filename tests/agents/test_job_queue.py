"""When the queue starts a job. Each run is a stand-in that ends when the test says so."""

import queue
from types import SimpleNamespace

import pytest

from agent_bridge.agents import breaker, job_queue
from agent_bridge.agents.authorship import OWNER
from agent_bridge.agents.job import Job
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import RunStatus
from agent_bridge.agents.store import Store
from agent_bridge.agents.store.runs import Outcome
from agent_bridge.system.context import Context

DONE = Outcome(RunStatus.DONE, "ok")
FAILED = Outcome(RunStatus.FAILED, error="runner_failed")


class Rig:
    def __init__(self, folder, monkeypatch):
        self.profile = Profile(Context(folder, {"AGENT_BRIDGE_DATA": str(folder)}), "clerk")
        self.profile.write({"runner": "command", "command": ["true"]}, "", ())
        self.endings = {}
        self.jobs = {}
        monkeypatch.setattr(job_queue, "Execution", self._execution)
        mailbox = SimpleNamespace(peer_dir=SimpleNamespace(busy_lock=folder / "busy.lock"))
        self.queue = job_queue.JobQueue(self.profile, Store(self.profile), mailbox, lambda: None)

    def _execution(self, _profile, _store, _mailbox, job, **_):
        ending = self.endings[job.request] = queue.Queue()
        return SimpleNamespace(run=ending.get)

    def allow(self, concurrency):
        self.profile.write({"concurrency": concurrency}, None, ())

    def submit(self, *names, hops=0):
        """A name's first letter is its conversation."""
        for name in names:
            fields = {"caller": "peer", "caller_role": "r", "prompt": "", "passages": (), "writer": OWNER}
            self.jobs[name] = Job(request=name, key=name[0], hops=hops, **fields)
            self.queue.submit(self.jobs[name])

    def end(self, *names, outcome=DONE):
        for name in names:
            self.endings.pop(name).put(outcome)
            assert self.jobs[name].done.wait(30)

    @property
    def running(self):
        return sorted(name for name in self.endings if not self.jobs[name].refusal)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch)
    yield rig
    while rig.endings:
        rig.end(next(iter(rig.endings)))


def test_a_request_from_an_agent_waits_for_its_like_but_not_for_a_run_that_may_be_waiting_for_it(rig):
    rig.submit("a1")
    rig.submit("b1", "c1", hops=2)
    rig.submit("d1", hops=4)
    assert rig.running == ["a1", "b1", "d1"]
    rig.end("d1", "b1")
    assert rig.running == ["a1", "c1"]


def test_a_half_open_breaker_has_one_trial_at_a_time_and_an_older_run_is_not_one(rig, monkeypatch):
    monkeypatch.setattr(breaker, "REST_SECONDS", 0)
    rig.allow(8)
    rig.submit("old")
    rig.submit(*"abcde", hops=1)
    rig.end(*"abcde", outcome=FAILED)
    rig.submit(*"vwxyz", hops=1)
    assert rig.running == ["old", "v"], "the others wait for the trial, and are not refused"
    rig.end("old", outcome=FAILED)
    rig.end("v", "w")
    assert rig.running == ["x"]
    rig.end("x")
    assert rig.running == ["y", "z"]


@pytest.mark.parametrize("error", ["file_unavailable", "branch_in_use"])
def test_what_is_the_requests_doing_does_not_open_the_breaker(rig, error):
    for name in "abcde":
        rig.submit(name)
        rig.end(name, outcome=Outcome(RunStatus.FAILED, error=error))
    rig.submit("f")
    assert rig.running == ["f"]
