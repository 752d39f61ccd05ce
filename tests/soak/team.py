"""The example's team, started from its file, with the ways to harm each of its processes."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from agent_bridge import Agents
from agent_bridge.system import files
from tests.support.projects import is_alive, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "team"
MODEL_AGENTS = ("triage", "analyst", "writer")
AGENTS = (*MODEL_AGENTS, "refunds")
# The example's waits are for a real model. Nothing else in its file is changed but the model's address.
_QUICKER = {
    'timeout = "5m"': 'timeout = "15s"',
    '\nwait = "10s"': '\nwait = "1s"',
    'longest_wait = "10m"': 'longest_wait = "8s"',
    'offline_after = "5m"': 'offline_after = "30s"',
    'every = "1h"': 'every = "1m"',
}


class StoredRun(NamedTuple):
    agent: str
    request: str
    status: str
    started_at: float
    ended_at: float | None
    has_begun: bool


class Harm(NamedTuple):
    """Something that keeps an agent from working for as long as `holds` says so."""

    kind: str
    agent: str
    holds: Callable[[], bool]


class Team:
    def __init__(self, world, model):
        self.model = model
        self.host = world.project("shop")
        shutil.copytree(EXAMPLE, self.host.path, dirs_exist_ok=True)
        team_file = self.host.path / "agent-bridge.toml"
        text = team_file.read_text()
        for old, new in (_QUICKER | {"http://127.0.0.1:8080/v1": model.url}).items():
            assert old in text, old
            text = text.replace(old, new)
        team_file.write_text(text)
        self.host.host("--local", role="owner")
        self.host.run("up")
        self.guest = world.join(self.host, "guest")
        self.profiles = {info.name: info.path for info in Agents(self.host.state).list()}
        assert sorted(self.profiles) == sorted(AGENTS)
        # Until an agent has reported to a peer, that peer cannot tell its death from a stop.
        sql = "SELECT DISTINCT sender FROM messages WHERE type = 'presence' AND direction = 'in'"
        agents = {(info.peer_id,) for info in Agents(self.host.state).list()}
        until(lambda: agents <= set(self.guest.rows(sql)), 120)

    def runs(self, agent):
        """Return an agent's runs from its database, the oldest first."""
        sql = "SELECT ?, request, status, started_at / 1000.0, ended_at / 1000.0, session NOT NULL FROM runs"
        with closing(sqlite3.connect(self.profiles[agent] / "agent.db", timeout=120)) as db:
            return [StoredRun(*row) for row in db.execute(f"{sql} ORDER BY rowid", (agent,))]

    def pid_of(self, agent):
        pid = files.read_json(self.profiles[agent] / "agent.json").get("pid")
        return pid if pid and is_alive(pid) else None

    def kill(self, name):
        """Kill the relay, the coordinator or the daemon."""
        process = psutil.Process(until(lambda: self.host.processes()[name]["pid"], 120))
        process.kill()
        until(lambda: not is_alive(process.pid))
        if name == "daemon":
            # In real use, the service manager does this.
            self.host.run("up", expect=None)

    @contextmanager
    def killed(self, agent):
        pid = until(lambda: self.pid_of(agent), 120)
        psutil.Process(pid).kill()
        until(lambda: not is_alive(pid))
        yield Harm("killed", agent, lambda: self.pid_of(agent) is None)

    @contextmanager
    def suspended(self, agent):
        process = psutil.Process(until(lambda: self.pid_of(agent), 120))
        process.suspend()
        try:
            until(lambda: process.status() == psutil.STATUS_STOPPED)
            yield Harm("suspended", agent, lambda: self.pid_of(agent) == process.pid)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.resume()

    @contextmanager
    def misconfigured(self, agent):
        path = self.profiles[agent] / "agent.toml"
        good = path.read_bytes()
        files.write(path, b"runner = oops\n")
        try:
            yield Harm("misconfigured", agent, lambda: True)
        finally:
            files.write(path, good)

    @contextmanager
    def refused(self, agent):
        """Have the model refuse the agent's key. Nobody can know that until one of its runs has met the refusal."""
        earlier = len(self.runs(agent))
        self.model.down_for.add(agent)

        def has_met_it():
            ended = [run for run in self.runs(agent) if run.ended_at]
            latest = max(ended, key=lambda run: run.ended_at, default=None)
            return latest in self.runs(agent)[earlier:] and latest.status == "failed"

        try:
            yield Harm("refused", agent, has_met_it)
        finally:
            self.model.down_for.discard(agent)
