"""The processes of a run. Each object stands for one job, through all the processes that do it in turn."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from agent_bridge.system import channel_server
from tests.support.postgres import Postgres
from tests.support.projects import PROGRAM
from tests.support.team import TeamRelay

from . import logs
from .plan import Kind

_REPOSITORY = Path(__file__).parents[2]
# Starts a relay that keeps ids and nonces for seconds, and prunes as much more often. `patch` fails on a wrong name.
_HURRIED = """
import sys
from unittest.mock import patch
del sys.argv[0]
patch("agent_bridge.protocol.limits.RECEIPT_LIFE_MS", 1000 * {seconds}).start()
patch("agent_bridge.relay.replays.RECORD_LIFE_MS", 1000 * {seconds}).start()
patch("agent_bridge.relay.upkeep._PRUNE_SECONDS", {seconds} / 10).start()
import agent_bridge.__main__
"""


class Job:
    """Adds up the CPU time of its processes. A subclass has `pid`, `_start` and `_kill`."""

    def __init__(self, kind, number, log):
        self.kind = kind
        self.name = f"{kind} {number}"
        self.log = log
        self.kills = 0
        self._cpu_of_the_killed = 0.0

    def is_ready(self):
        return True

    def has_ended(self):
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def cpu_seconds(self):
        """Return the time used so far, with that of children, such as commands and the database's backends."""
        process = psutil.Process(self.pid)
        seconds = self._cpu_of_the_killed
        for member in (process, *process.children()):
            with suppress(psutil.NoSuchProcess):
                times = member.cpu_times()
                seconds += times.user + times.system + times.children_user + times.children_system
        return seconds

    def kill_and_restart(self):
        self._cpu_of_the_killed = self.cpu_seconds()
        self._kill()
        self.kills += 1
        self._start()


class PeerJob(Job):
    """A process of one peer, in a process group of its own, so that a sender's command dies with the sender."""

    def __init__(self, kind, peer, project, line, cwd):
        super().__init__(kind, peer, project.path / f"{kind}.err")
        self._project = project
        self._line = [*map(str, line)]
        self._cwd = cwd
        self._start()
        project.world.closers.append(self.stop)

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        if self._process.returncode is None:
            self._kill()

    def _start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            env = self._project.world.env
            self._process = subprocess.Popen(self._line, cwd=self._cwd, env=env, process_group=0, **streams)

    def _kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()


class Daemon(PeerJob):
    def __init__(self, peer, project):
        super().__init__(Kind.DAEMON, peer, project, [PROGRAM, "up", "--foreground"], project.path)

    def stop(self):
        super().stop()
        channel_server.remove_leftovers(self._project.state)

    def is_ready(self):
        return self._project.daemon.process.pid() == self.pid


class Worker(PeerJob):
    """A sender or a reader."""

    def __init__(self, kind, peer, project, tally):
        line = [sys.executable, "-m", f"{__package__}.{kind}", project.path, peer, tally.peers]
        super().__init__(kind, peer, project, line, _REPOSITORY)
        self._peer = peer
        self._tally = tally

    def is_ready(self):
        if self.kind is Kind.READER:
            return (self._project.path / logs.HANDED).exists()
        return self._tally.sender_pids[self._peer] == self.pid


class Relay(Job):
    def __init__(self, number, world, database_url, id_seconds):
        self._relay = TeamRelay(world, database_url, prefix=[sys.executable, "-c", _HURRIED.format(seconds=id_seconds)])
        super().__init__(Kind.RELAY, number, self._relay.log)
        self.address = self._relay.address
        self._sends_of_the_killed = 0

    @property
    def pid(self):
        return self._relay.process.pid

    def sends(self):
        """Return how many messages it has accepted, by its own metrics. A few just before each kill are missed."""
        return self._sends_of_the_killed + int(self._relay.metric('requests_total{operation="send",outcome="ok"'))

    def _start(self):
        self._relay.start()

    def _kill(self):
        self._sends_of_the_killed = self.sends()
        self._relay.kill()
        self._relay.process.stdout.close()


class Database(Job):
    """PostgreSQL with its default settings, so with fsync and autovacuum on."""

    def __init__(self, world):
        super().__init__(Kind.DATABASE, 0, world.root / "database.log")
        self._cluster = Postgres(log=self.log)
        world.closers.append(self._cluster.close)
        self.url = self._cluster.new_database()

    @property
    def pid(self):
        return self._cluster.pid

    def tables(self):
        """Return the rows and the bytes of each of the relay's tables, by name. The bytes include its indexes."""
        import psycopg  # It is optional, and pytest imports this module where it is missing too.

        sizes = (
            "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables WHERE schemaname = 'agent_bridge'"
        )
        with psycopg.connect(self.url, connect_timeout=30, options="-c statement_timeout=60s") as connection:
            return {
                name: (connection.execute(f"SELECT count(*) FROM agent_bridge.{name}").fetchone()[0], size)
                for name, size in connection.execute(sizes).fetchall()
            }

    def dump(self, path):
        """Save what it holds, if it still answers, since its own folder is deleted at the end."""
        with suppress(subprocess.TimeoutExpired):
            self._cluster.tool("pg_dump", "--file", path, self.url, check=False, timeout=60)

    def _start(self):
        self._cluster.start()

    def _kill(self):
        self._cluster.crash()
