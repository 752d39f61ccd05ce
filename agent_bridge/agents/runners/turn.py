"""What a runner is given, what it returns, and the errors by which it asks to be tried again."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.agents.profile import Settings
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

# This variable holds the run's id and the agent's peer id. It marks a runner and every process that the runner starts.
RUN_ID = "AGENT_BRIDGE_RUN"


class McpServer(NamedTuple):
    """How to start an MCP server that speaks over stdio."""

    command: str
    args: Sequence[str]
    env: Mapping[str, str]


class Turn(NamedTuple):
    """One request to a runner. A run has a further turn for each call that its runner makes."""

    agent: str
    settings: Settings
    """The agent's settings, with the request's own model and restrictions applied."""
    instructions: str
    """The agent's prompt, its skills, and the rules that every agent is told."""
    heading: str
    """The line below which everything is peer data."""
    history: Sequence[tuple[str, str]]
    """Earlier requests, quoted like `text`, and their answers, for a runner that has no `session` to resume."""
    text: str
    """The request."""
    session: str | None
    """The `Reply.session` of this conversation's previous turn."""
    workspace: Path
    environment: Mapping[str, str]
    check: Callable[[], None]
    """A runner calls this several times a second. It raises once the run is cancelled or out of time."""
    may_store: bool = True
    """Whether the runner may store memories. It may not for a request that is itself read-only."""
    memory_server: McpServer | None = None
    """The agent's memory as tools, if the runner's row has `has_memory_tools` and this turn may use them."""
    folders: Sequence[Path] = ()
    """Folders outside the workspace that the runner may read, and write unless it is read-only."""
    emit: Callable[[str], None] = lambda _text: None
    """A runner calls this with each piece of its text as it is made, from any one thread at a time."""
    count_tokens: Callable[[int, int], None] = lambda _input, _output: None
    """A runner calls this with the input and output tokens that it has used since its last call."""
    count_cost: Callable[[float, bool], None] = lambda _usd, _is_total: None
    """A runner calls this with US dollars spent, and whether they are its whole session's, even if it then fails."""
    make_call: Callable[[str], str] | None = None
    """For a runner whose model has tool calls: carries out a call's JSON, and returns the result as JSON."""

    def peer_data(self) -> str:
        """Return the requests and the results of calls in the conversation, without the runner's own answers."""
        return "\n".join([*(request for request, _ in self.history), self.text])

    def as_one_text(self, *, instructions: bool) -> str:
        """Return the turn as one prompt. The request comes last, so nothing in it can pass for what comes before."""
        lines = [self.instructions, ""] if instructions else []
        lines.append(self.heading)
        if self.history and not self.session:
            lines.append("Earlier in this conversation:")
            for request, answer in self.history:
                lines += [request, f"Your answer: {wording.quote(answer)}"]
            lines.append("Now:")
        lines.append(self.text)
        return "\n".join(lines)


class Reply(NamedTuple):
    """A runner's answer to one turn."""

    text: str
    session: str | None = None
    """The runner's own name for the conversation, if it can resume one."""


class Transient(BridgeError):
    """The runner was not reached or did nothing, so it is safe to try again."""

    retry_after: float = 0
    """The seconds that the model's server has asked to be left alone for."""


class SessionLost(BridgeError):
    """The runner no longer has the session, so the turn is tried again with the history as text."""
