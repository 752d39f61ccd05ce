"""Whether a runner has what it needs, as far as that can be told without running it or using the network."""

import os
from collections.abc import Mapping

from agent_bridge.agents.profile import Settings
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras, programs

from . import endpoints
from .table import RUNNERS

# Run as a `command`, these write and run things whatever their flags say. Each has a runner that stops that.
_BETTER_AS_RUNNERS = ("gemini", "opencode")


def problem(settings: Settings, environment: Mapping[str, str]) -> str | None:
    """Return what the runner lacks and how to supply it, or None. `environment` is the one that its runs get."""
    runner = RUNNERS[settings.runner]
    program = settings.command[0] if "command" in runner.requires else runner.program
    if program and not programs.find(program, environment):
        if os.path.dirname(program):  # noqa: PTH120
            return f"Its program, {wording.escape(program)}, is missing or is not executable. Mend that or its command."
        return f"Its program, {wording.escape(program)}, is not on its PATH. Install it, and start the agent again."
    try:
        if runner.extra:
            extras.require(runner.extra)
        if "api_key_env" in runner.uses:
            endpoints.key_for(endpoints.endpoint(settings, environment), environment)
    except BridgeError as error:
        return str(error)
    return None


def warning(agent: str, settings: Settings) -> str | None:
    """Return a warning if the settings look read-only and are not, or None."""
    if not (settings.read_only and "command" in RUNNERS[settings.runner].requires):
        return None
    program = os.path.splitext(os.path.basename(settings.command[0]))[0].lower()  # noqa: PTH119, PTH122
    if program in _BETTER_AS_RUNNERS:
        return (
            f"{agent} is not read-only: as a command, {program} can write files and run things."
            f" Use: agent-bridge agent update {agent} --runner {program}"
        )
    if settings.runner == "acp":
        return f"{agent} is read-only only if its program asks before it acts. ACP cannot make it ask."
    return None
