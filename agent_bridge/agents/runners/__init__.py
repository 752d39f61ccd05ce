"""The programs and services that do an agent's thinking, behind one interface: a `Turn` in, a `Reply` out."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from agent_bridge.agents.profile import Settings
from agent_bridge.client import wording
from agent_bridge.protocol.errors import BridgeError

# In a runner's environment, and so in that of every process that it starts: the run's id and the agent's peer id.
RUN_ID = "AGENT_BRIDGE_RUN"


class Turn(NamedTuple):
    agent: str
    settings: Settings
    """With the request's own model and restrictions."""
    instructions: str
    heading: str
    """The line below which everything is peer data."""
    history: Sequence[tuple[str, str]]
    """Earlier requests, quoted like `text`, and their answers, for a runner that has no `session` to resume."""
    text: str
    session: str | None
    workspace: Path
    environment: Mapping[str, str]
    check: Callable[[], None]
    """To be called several times a second. It raises once the run is cancelled or out of time."""
    may_store: bool = True
    """Not for a request that is itself read-only."""

    def as_one_text(self, *, instructions: bool) -> str:
        """The request comes last, so nothing in it can pass for what comes before."""
        earlier = [f"{a}\nYour answer: {wording.quote(b)}" for a, b in self.history]
        parts = [self.instructions] * instructions
        below = ["Earlier in this conversation:", *earlier, "Now:"] if earlier and not self.session else []
        parts.append("\n".join([self.heading, *below, self.text]))
        return "\n\n".join(parts)


class Reply(NamedTuple):
    text: str
    session: str | None = None
    cost: float | None = None
    cost_is_total: bool = False
    """It covers the session so far."""


class Transient(BridgeError):
    """The runner was not reached or did nothing, so it is safe to try again."""


class SessionLost(BridgeError):
    """The runner no longer has the session."""


def run(turn: Turn) -> Reply:
    """Only the module that an agent uses is loaded, since a hundred agents may be running."""
    if turn.settings.runner == "none":
        raise BridgeError(
            "no_runner", f"{turn.agent} has only methods, and takes no prompts.", "Use `agent-bridge call`."
        )
    module = "openai" if turn.settings.runner == "openai" else "programs"
    runner: Callable[[Turn], Reply] = getattr(import_module(f"{__name__}.{module}"), turn.settings.runner)
    return runner(turn)
