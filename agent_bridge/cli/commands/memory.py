"""An agent's private memory."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument

from agent_bridge.agents.records import Memory
from agent_bridge.cli.history_text import AgentArgument, AgentOption, Most
from agent_bridge.cli.hub_arguments import read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError

Words = Annotated[list[str], Argument(metavar="[AGENT] TEXT", help="The agent's name may come first.")]

# A longer number might not fit in SQLite's integers.
_MOST_ID_DIGITS = 18


def store(call: Invocation, words: Words, agent: AgentOption = None) -> None:
    """Store one fact."""
    name, text = _agent_and_text(call, words, agent)
    stored = call.project.agents().remember(name, read_prompt(call, text))
    call.output.show(fields_of(stored), [f"stored {stored.id}"])


def search(call: Invocation, words: Words, agent: AgentOption = None, n: Most = 10) -> None:
    """Find the facts that best match any of the words."""
    name, text = _agent_and_text(call, words, agent)
    _show(call, call.project.agents().recall(name, text, n=n))


def list_memories(call: Invocation, named: AgentArgument = None, agent: AgentOption = None, n: Most = 20) -> None:
    """List the newest facts."""
    _show(call, call.project.agents().recall(agent or named or call.peer, n=n))


def forget(
    call: Invocation,
    words: Annotated[list[str], Argument(metavar="[AGENT] ID", help="The agent, and the memory's id.")],
    agent: AgentOption = None,
) -> None:
    """Delete one fact."""
    name, digits = _agent_and_text(call, words, agent)
    if not (digits.isascii() and digits.isdigit() and len(digits) <= _MOST_ID_DIGITS):
        raise BridgeError("usage", "A memory's id is a number.", "See the ids: agent-bridge memory list")
    call.project.agents().forget(name, int(digits))
    call.output.show({"forgotten": int(digits)}, ["Forgotten."])


def _agent_and_text(call: Invocation, words: Sequence[str], agent: str | None) -> tuple[str | None, str]:
    """Return the agent that is meant, and the rest of the words. Without `--agent`, the first word may name it."""
    first, *rest = words
    if not agent and rest and first in call.project.agents().names():
        return first, " ".join(rest)
    return agent or call.peer, " ".join(words)


def _show(call: Invocation, memories: Sequence[Memory]) -> None:
    lines = [f"{one.id} {wording.quote(one.text)} · from {plain.marked(one.writer_role)}" for one in memories]
    call.output.show({"memories": memories}, lines or ["Nothing."])


SUBCOMMANDS = {"store": store, "search": search, "list": list_memories, "forget": forget}
