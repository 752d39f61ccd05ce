"""An agent's private memory."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated

from typer import Argument, Option

from agent_bridge.agents.records import Memory
from agent_bridge.api.agents import secret_cautions
from agent_bridge.cli.history_text import AgentArgument, AgentOption, Most
from agent_bridge.cli.hub_arguments import read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError

Words = Annotated[list[str], Argument(metavar="[AGENT] TEXT", help="The agent's name may come first.")]

# A longer number might not fit in SQLite's integers.
_MOST_ID_DIGITS = 18
_LIKE_A_NAME = re.compile(r"[a-z][a-z0-9_-]*")
_NEEDS_URL = "The agent needs the URL too: in its profile's .env, or in the environment that it is started in."


def store(
    call: Invocation,
    words: Words,
    agent: AgentOption = None,
    replaces: Annotated[int | None, Option(metavar="ID", help="The fact that this corrects, which is deleted.")] = None,
) -> None:
    """Store one fact."""
    name, text = _agent_and_text(call, words, agent)
    agents = call.project.agents()
    if not agent and len(words) == 1 and text in agents.names():
        fix = f'Add the fact: agent-bridge memory store {text} "TEXT"'
        raise BridgeError("usage", f"{text} is an agent's name, and no fact follows it.", fix)
    stored = agents.remember(name, read_prompt(call, text), replaces=replaces)
    line = f"stored {stored.id}" if replaces is None else f"stored {stored.id} in place of {replaces}"
    _show(call, name, fields_of(stored), [line], warnings=secret_cautions(stored))


def search(call: Invocation, words: Words, agent: AgentOption = None, n: Most = 10) -> None:
    """Find the facts that match best, by meaning and by words."""
    name, text = _agent_and_text(call, words, agent)
    found = call.project.agents().search_memory(name, text, n=n)
    fields = {"memories": found.memories, "searched_by": found.searched_by}
    _show(call, name, fields, _lines(found.memories), found.note)


def list_memories(call: Invocation, named: AgentArgument = None, agent: AgentOption = None, n: Most = 20) -> None:
    """List the newest facts."""
    name = agent or named or call.peer
    memories = call.project.agents().recall(name, n=n)
    _show(call, name, {"memories": memories}, _lines(memories))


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


def index(call: Invocation, named: AgentArgument = None, agent: AgentOption = None) -> None:
    """Fetch the embedding model now, and make every fact searchable by meaning."""
    with call.output.spinner("Indexing"):
        count = call.project.agents().index_memory(agent or named or call.peer)
    call.output.show({"indexed": count}, [f"Indexed {count:,} more. Every fact can be found by meaning."])


def move(
    call: Invocation,
    to: Annotated[str, Option(metavar="postgres|sqlite", help="The provider that is to hold it.")],
    named: AgentArgument = None,
    agent: AgentOption = None,
    discard: Annotated[bool, Option("--discard", help="Give up the facts in a PostgreSQL that is gone.")] = False,
) -> None:
    """Move an agent's memory to another provider, with its ids, writers and dates."""
    agents = call.project.agents()
    name = agent or named or call.peer
    with call.output.spinner("Moving"):
        count = agents.move_memory(name, to, discard=discard)
    note = _NEEDS_URL if to == "postgres" and not agents.has_memory_url(name) else None
    call.output.show({"provider": to, "moved": count}, [f"Moved {count:,}. The memory is in {to}."], note=note)


def _agent_and_text(call: Invocation, words: Sequence[str], agent: str | None) -> tuple[str | None, str]:
    """Return the agent that is meant, and the rest of the words. Without `--agent`, the first word may name it."""
    first, *rest = words
    if not agent and rest:
        names = call.project.agents().names()
        if first in names:
            return first, " ".join(rest)
        if _is_one_text(rest) and (_LIKE_A_NAME.fullmatch(first) or first.lower() in names):
            fix = (
                f"The agents are: {', '.join(names) or 'none'}. If that word is part of the text, quote it all as one."
            )
            raise BridgeError("unknown_agent", f"No agent is called {first}.", fix)
    return agent or call.peer, " ".join(words)


def _is_one_text(words: Sequence[str]) -> bool:
    """Tell whether the words are one quoted text, or the dash for stdin, so that a word before them is a name."""
    return len(words) == 1 and (words[0] == "-" or len(words[0].split()) > 1)


def _lines(memories: Sequence[Memory]) -> list[str]:
    lines = []
    for memory in memories:
        facts = [f"from {plain.marked(memory.writer_role)}", f"{memory.stored_at:%Y-%m-%d}"]
        if memory.replaces is not None:
            facts.append(f"replaces {memory.replaces}")
        if memory.matched_by:
            facts.append(f"by {' and '.join(memory.matched_by)}")
        lines.append(" · ".join([f"{memory.id} {wording.quote(memory.text)}", *facts]))
    return lines or ["Nothing."]


def _show(
    call: Invocation,
    agent: str | None,
    fields: Mapping[str, object],
    lines: Sequence[str],
    note: str | None = None,
    warnings: Sequence[str] = (),
) -> None:
    cautions = [*warnings, *call.project.agents().memory_cautions(agent)]
    call.output.show({**fields, "warnings": cautions} if cautions else fields, lines, cautions, note)


SUBCOMMANDS = {"store": store, "search": search, "list": list_memories, "forget": forget, "index": index, "move": move}
