"""Whether a runner has what it needs, as far as that can be told without running it."""

import shutil
from collections.abc import Mapping

from agent_bridge.agents.profile import Settings

_PROGRAMS = ("claude", "codex", "hermes")


def problem(settings: Settings, environment: Mapping[str, str]) -> str | None:
    """Return what the runner lacks and how to supply it, or None. `environment` is the one that its runs get."""
    program = settings.runner if settings.runner in _PROGRAMS else None
    if program and not shutil.which(program, path=environment.get("PATH")):
        return f"Its program, {program}, is not on its PATH. Install it, and start the agent again."
    return None
