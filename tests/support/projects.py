"""Project folders in which the real command runs."""

import functools
import itertools
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from agent_bridge import Bridge
from agent_bridge.cli import thin
from agent_bridge.client.guards.screening import Cleared
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.daemon.control import DaemonControl
from agent_bridge.daemon.kinds import table
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.wire import Call
from agent_bridge.system import files, processes
from agent_bridge.system.background import Background
from agent_bridge.system.context import PROCESS, Context
from agent_bridge.tasks.handler import MAILBOXES

from . import in_process, warm

PROGRAM = shutil.which("agent-bridge", path=Path(sys.executable).parent)
# Below the ephemeral range, so that a killed relay finds its port free again.
_PORT_BLOCKS = range(10_000, 30_000, 200)
_INHERITED = (
    "LANG",
    "SYSTEMROOT",
    "LOCALAPPDATA",
    "COMSPEC",
    "PATHEXT",
    "TEMP",
    "TMP",
    "TMPDIR",
    "COVERAGE_PROCESS_START",
)
# A recipient's daemon may have fetched a message by the time that `send` reports on it.
AT_THE_RELAY = ("relayed", "delivered")


@functools.cache
def _own_ports():
    """Claim a block of ports that no other process's tests use, by holding its first one for good."""
    claim = socket.socket()
    for first in _PORT_BLOCKS:
        with suppress(OSError):
            claim.bind(("127.0.0.1", first))
            claim.detach()
            return itertools.cycle(range(first + 1, first + _PORT_BLOCKS.step))
    raise RuntimeError("no free block of ports")


def free_port():
    for port in itertools.islice(_own_ports(), _PORT_BLOCKS.step):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no free port")


def until(condition, seconds=30):
    """Returns what the condition gave. The limit is there to end a failing test, not to time anything."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"still false after {seconds} s"
        # Many conditions run a command or ask the relay, so a long wait at a fast pace would starve the other tests.
        time.sleep(min(0.3, max(0.03, waited / 10)))
    return result


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def have_ended(watched):
    """Take `psutil.Process` objects, since Windows soon gives an ended process's id to another."""
    return not any(process.is_running() and is_alive(process.pid) for process in watched)


def family(pid):
    """Return a process's id and its descendants'. On Windows a command is the grandchild of what was started."""
    return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]


def rows_in(database, sql, *values):
    """Run a statement on a peer's or an agent's database, which others may have open."""
    with closing(sqlite3.connect(database, timeout=30)) as db, db:
        # A commit would otherwise delete the rollback file, which Windows refuses while the others have it open.
        db.execute("PRAGMA journal_mode = PERSIST")
        return db.execute(sql, values).fetchall()


class Result:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, (out or b"").decode(), (err or b"").decode()
        assert "Traceback" not in self.err, self.err

    def __repr__(self):
        return f"<exit {self.code}, out {self.out[:2000]!r}, err {self.err[:2000]!r}>"

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        return self.json["error"]

    @property
    def mail(self):
        """What peers wrote, without the bridge's notices."""
        return [message for message in self.json["messages"] if message["origin"] == "peer"]

    @property
    def bodies(self):
        return [message["body"] for message in self.mail]


class _Finishing:
    def finish(self, expect=0, stdin=None):
        out, err = self.communicate(stdin, timeout=90)
        result = Result(self.returncode, out, err)
        assert expect is None or result.code == expect, result
        return result


class Running(_Finishing, subprocess.Popen):
    pass


class _RunningWarm(_Finishing, warm.Forked):
    pass


class Project:
    def __init__(self, world, path):
        self.world, self.path = world, path
        self.state = path / ".agent-bridge"
        self.control = Control(self.state)
        self.env = {}
        self.prefix = []
        self.port = None
        path.mkdir(parents=True, exist_ok=True)

    def start(self, *arguments, env=None, cwd=None, cold=False, **options):
        """Start a command. With `cold` it is this process's child, and does its own imports."""
        arguments = [*map(str, arguments)]
        variables = self.env | (env or {})
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        is_plain = not self.prefix and options.keys() == set(warm.STREAMS) and warm.are_harmless(variables)
        options |= {"cwd": cwd or self.path, "env": self.world.env | variables}
        if self.world.fork_server and is_plain and not cold:
            process = _RunningWarm(self.world.fork_server, None, arguments, **options)
        else:
            process = Running([*self.prefix, PROGRAM, *arguments], **options)
        self.world.started.append(process)
        return process

    def run(self, *arguments, expect=0, stdin=None, env=None, cwd=None, **options):
        """Run a command to its end, in this process unless it needs one of its own."""
        arguments = [*map(str, arguments)]
        variables = self.env | (env or {})
        if stdin is not None:
            options["stdin"] = subprocess.PIPE
        is_for_the_daemon = self.world.has_daemons and thin.command_in(arguments) in thin.COMMANDS
        is_special = options or self.prefix or is_for_the_daemon or not self.world.runs_in_process
        if is_special or not in_process.can_run(arguments, variables):
            return self.start(*arguments, env=env, cwd=cwd, **options).finish(expect, stdin)
        result = Result(*in_process.run(arguments, cwd or self.path, self.world.env | variables))
        assert expect is None or result.code == expect, result
        return result

    def json(self, *arguments, **options):
        return self.run("--json", *arguments, **options).json

    def fails(self, *arguments, expect=1, **options):
        error = self.run("--json", *arguments, expect=expect, **options).error
        assert error["code"] and error["message"] and error["fix"], error
        return error

    def host(self, *flags, role="backend"):
        self.port = self.port or free_port()
        return self.json("host", "--role", role, "--port", self.port, *(flags or ["--local"]))

    def connect(self, invitation, role, *flags, address=None):
        return self.json(
            "connect", address or invitation["address"], "--code", invitation["code"], "--role", role, *flags
        )

    def send(self, body, *flags, type="question", **options):
        return self.json("send", "--type", type, "--body", body, *flags, **options)

    def wait(self, *flags, timeout=30, **options):
        return self.run("wait", "--json", "--settle", 0, "--timeout", timeout, *flags, **options)

    def listen(self, *flags, plain=False, **options):
        """A `wait` that the relay knows to be listening."""
        process = self.start("wait", *([] if plain else ["--json"]), "--settle", 0, "--timeout", 60, *flags, **options)
        until(lambda: self.is_heard() or process.poll() is not None)
        return process

    def is_heard(self):
        with closing(self.mailbox) as mailbox:
            update = mailbox.engine.relay.request("sync", Call(presence=True))
            return any(p.listening and p.peer == mailbox.peer_dir.peer_id for p in update.presence)

    def api(self, peer=None):
        return Bridge.open(self.state, peer=peer)

    @property
    def mailbox(self):
        return self.mailbox_of(None)

    def mailbox_of(self, peer):
        return MAILBOXES.open(StateDir.find(PROCESS, self.state).pick(peer))

    def inject(self, content, to):
        """Send what no command would write, as another program or a hostile peer could. No guard sees it."""
        with closing(self.mailbox) as mailbox:
            message_id = mailbox.outbox.add(Cleared(content, to))
            mailbox.engine.flush(until=message_id)
            return message_id

    @property
    def peer_id(self):
        return self.api().peer_id

    def rows(self, sql, *values):
        return rows_in(self.mailbox.peer_dir.path / "journal.db", sql, *values)

    def relay_rows(self, sql, *values):
        with closing(sqlite3.connect(self.control.database, timeout=30)) as db, db:
            return db.execute(sql, values).fetchall()

    def dashboard(self):
        return self.json("dashboard", "--port", free_port())["url"]

    @property
    def daemon(self):
        return DaemonControl.of(Context(self.path, self.world.env | self.env), self.state)

    def start_daemon(self):
        self.daemon.ensure()

    def stop_daemon(self):
        if self.daemon.process.pid():
            with self.daemon.process.alone():
                self.daemon.stop()

    def processes(self):
        """Return the rows of `ps`, by name."""
        return {row["name"]: row for row in self.json("ps")["processes"]}

    def stop_supervising(self, *kinds):
        """Keep the daemon from starting these kinds of process again, for a test of what happens while one is dead."""
        if (self.state / "daemon").exists():
            state_dir = StateDir(self.state, Context(self.path, self.world.env | self.env))
            for record in table.wanted(state_dir):
                if record.kind in kinds:
                    process_records.write(state_dir, record._replace(is_down=True))

    def kill_relay(self):
        """Kill it, and leave it dead until the next `host` or `up`."""
        assert self.control.is_running()
        self.stop_supervising(Kind.RELAY)
        relay = psutil.Process(self.control.actual().pid)
        # On Windows its launcher outlives it for a moment, and keeps its folder from being deleted.
        holders = [relay, *filter(None, [relay.parent()])] if os.name == "nt" else []
        relay.kill()
        until(lambda: not self.control.is_running())
        assert not psutil.wait_procs(holders, timeout=30)[1]


class World:
    """Everything that one test starts, so that all of it can be ended."""

    def __init__(self, root, *, runs_in_process=False, has_daemons=False, fork_server=None):
        self.fork_server = fork_server
        self.runs_in_process = runs_in_process
        self.has_daemons = has_daemons
        self.root, self.projects, self.started, self.closers = root, [], [], []
        home = root / "home"
        home.mkdir()
        # No real ngrok on this PATH and no real settings in this HOME, so no test can open a real tunnel.
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.env |= {"PATH": str(Path(PROGRAM).parent), "HOME": str(home), "USERPROFILE": str(home)}
        self.env |= {"AGENT_BRIDGE_DEBUG": "1", "AGENT_BRIDGE_DATA": str(root / "data")}
        # A test of comparing by meaning switches the model on, with `embedding.switch_on`.
        self.env["AGENT_BRIDGE_EMBEDDING_MODEL"] = "off"
        # Multicast may leave only inside a network namespace, so only a test that has made one switches this on.
        self.env["AGENT_BRIDGE_MDNS"] = "off"
        if not has_daemons:
            self.env["AGENT_BRIDGE_NO_DAEMON"] = "1"

    def project(self, name):
        self.projects.append(Project(self, self.root / name))
        return self.projects[-1]

    def join(self, host, role, *, name=None, address=None, **invite):
        """Through the API, which is quicker, for tests that are not about pairing."""
        project = self.project(name or role)
        with host.api() as hosting:
            invitation = hosting.invite(**invite)
        with Bridge.connect(address or invitation.address, invitation.code, role, folder=project.state):
            if self.has_daemons:
                project.start_daemon()
            return project

    def close(self):
        # A listener would start its daemon again, and a daemon what it supervises.
        for process in self.started:
            process.kill()
        for status_file in self.root.glob("**/daemon/daemon.json") if self.has_daemons else ():
            Background(status_file.parent, "daemon", PROCESS).stop(grace=30)
        for card in self.root.glob("data/agents/*/agent.json"):
            if pid := files.read_json(card).get("pid"):
                processes.end_holder(pid, card.with_suffix(".lock"), grace=5)
        for process in self.started:
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                with suppress(OSError):
                    stream.close()
        for project in self.projects:
            for card in project.state.glob("peers/*/*.json"):
                if pid := files.read_json(card).get("pid"):
                    processes.end_holder(pid, card.with_suffix(".lock"), grace=0)
            actual = project.control.actual()
            # It may be on its way out by itself.
            with suppress(psutil.NoSuchProcess):
                if project.control.is_running() and actual.pid:
                    psutil.Process(actual.pid).kill()
            until(lambda project=project: not project.control.is_running())
            processes.end_if_same(actual.tunnel_pid, actual.tunnel_born)
        for close in reversed(self.closers):
            close()
