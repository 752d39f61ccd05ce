"""Finding the URL of an agent's PostgreSQL, which no file of settings may hold."""

import os

from agent_bridge.agents import environment
from agent_bridge.agents.profile import Profile
from agent_bridge.protocol.errors import BridgeError


def find(profile: Profile, variable: str) -> str:
    """Return the URL that the agent uses. A command uses the same one, so a runner's commands need not be given it."""
    own = profile.context.env.get(variable, "").strip()
    pid = profile.process.pid()
    is_running_elsewhere = pid is not None and pid != os.getpid()
    first = _in_process(pid, variable) if pid and is_running_elsewhere else own
    url = first or _in_files(profile, variable) or own
    if not url:
        cause = f"The memory of {profile.name} needs PostgreSQL's URL in {variable}, which is not set."
        raise BridgeError("memory_unavailable", cause, "Set it, or put it in a .env in the agent's profile.")
    return url


def of_agent(profile: Profile, variable: str) -> str:
    """Return the URL that is in the running agent's environment or in a `.env` that it reads, if there is one."""
    pid = profile.process.pid()
    return (_in_process(pid, variable) if pid else "") or _in_files(profile, variable)


def _in_files(profile: Profile, variable: str) -> str:
    state_folder = profile.status().state_folder
    return environment.from_files(profile, state_folder and state_folder.parent, variable) or ""


def _in_process(pid: int, variable: str) -> str:
    from agent_bridge.system import processes  # psutil takes memory in each of a hundred idle agents.

    return (processes.environment_of(pid, processes.birth(pid)) or {}).get(variable, "").strip()
