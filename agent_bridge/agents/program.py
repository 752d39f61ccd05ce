"""The user's own Python program as an agent's background process: starting it, and what it knows of that inside."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, logs, processes, programs
from agent_bridge.system.context import Context

from . import environment, team_entry
from .log import AgentLog
from .profile import Profile
from .team_entry import TeamEntry

# This variable tells a program the name of the agent that it was started to be.
_STARTED_AS = "AGENT_BRIDGE_PROGRAM"
_START_SECONDS = 90
_STEP_SECONDS = 0.02
_LAST_WORDS_CHARACTERS = 200
_DETACHED_FLAGS = 0
if sys.platform == "win32":
    _DETACHED_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP


def start(profile: Profile, peer_dir: PeerDir, entry: TeamEntry, seconds: float = _START_SECONDS) -> None:
    """Run an agent's program, and return once it serves. The caller must be inside `process.alone()`."""
    env = _environment(profile, peer_dir)
    profile.process.update(pid=0, error=None)
    _rotate(profile.process.log)
    output = AgentLog(profile.process.log)
    output.tail(1)
    child = _spawn(profile, entry, env)
    deadline = time.monotonic() + seconds
    while True:
        # The exit is read first, so that a program that served and then ended does not count as failed.
        exit_code = child.poll()
        if profile.process.read().get("pid"):
            processes.reap_later(child)
            return
        if exit_code is not None or time.monotonic() > deadline:
            break
        time.sleep(_STEP_SECONDS)
    if exit_code is None:
        _end_tree(child.pid)
        child.wait()
    outcome = f"did not serve it within {seconds:g} s" if exit_code is None else f"exited with {exit_code}"
    cause = f"The program of {profile.name} {outcome}{_last_words(output, env)}."
    fix = f'It has to call Agent("{profile.name}").serve(). See its output: agent-bridge agent logs {profile.name}'
    raise BridgeError("agent_failed", cause, fix)


def started_as(context: Context) -> str | None:
    """Return the name of the agent that this program was started to be, unless its user has started it."""
    return context.env.get(_STARTED_AS) or None


def port_of(profile: Profile, chosen: int | None) -> int | None:
    """Return the port that the project's file gives a program's agent, or else the one that the program chose."""
    entry = team_entry.current(profile)
    if entry is None or entry.port is None:
        return chosen
    # An endpoint keeps its port across restarts, also if any port was asked for.
    return entry.port or profile.status().port or 0


def log_to_output() -> None:
    """Have this program's output, which is the agent's log, say what any other agent's log does."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("agent_bridge").setLevel(logging.INFO)


def _environment(profile: Profile, peer_dir: PeerDir) -> dict[str, str]:
    return profile.context.child_env() | {
        _STARTED_AS: profile.name,
        "AGENT_BRIDGE_DIR": str(peer_dir.state_dir.path),
        "AGENT_BRIDGE_AS": peer_dir.state.owner or "",
        "PYTHONUNBUFFERED": "1",
    }


def _spawn(profile: Profile, entry: TeamEntry, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    log = files.open_private(profile.process.log, os.O_WRONLY | os.O_APPEND)
    try:
        program = programs.find(entry.program[0], env) or entry.program[0]
        prepared = programs.prepare([program, *entry.program[1:]], env)
        return subprocess.Popen(
            prepared,
            shell=isinstance(prepared, str),
            cwd=entry.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=_DETACHED_FLAGS,
        )
    except (OSError, ValueError) as error:
        # Windows does not say which file it could not find.
        where = getattr(error, "filename", None) or entry.program[0]
        cause = f"The program of {profile.name} cannot be run ({where}: {getattr(error, 'strerror', error)})."
        raise BridgeError("agent_failed", cause, "Check PATH and `program`, and run: agent-bridge up") from None
    finally:
        os.close(log)


def _rotate(log: Path) -> None:
    if log.exists() and log.stat().st_size > logs.LOG_BYTES:
        files.move(log, log.with_name(f"{log.name}.1"))


def _last_words(output: AgentLog, env: Mapping[str, str]) -> str:
    """Return the last line that the program printed, as the end of a sentence."""
    lines = [line.strip() for line in output.new_lines() if line.strip()]
    if not lines:
        return ""
    return (
        f", after printing {wording.quote(wording.cut(environment.masked(lines[-1], env, ''), _LAST_WORDS_CHARACTERS))}"
    )


def _end_tree(pid: int) -> None:
    children = processes.children_of(pid)
    if born := processes.birth(pid):
        processes.end_if_same(pid, born)
    for child in children:
        _end_tree(child)
