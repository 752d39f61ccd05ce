"""The table of runners. Checks on `agent.toml`, its comments, the command's help and the MCP schemas come from it."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from agent_bridge.agents.profile import Settings


class Writes(Enum):
    """Whether a runner can change anything on this machine."""

    NEVER = auto()
    IF_ALLOWED = auto()
    """It obeys the setting `read_only`."""
    ALWAYS = auto()
    """It has no way to enforce `read_only`."""


class Runner(NamedTuple):
    """What the rest of the program knows about a runner, without loading its module."""

    name: str
    """The value of `runner` in `agent.toml`, and the name of the module in this package that has its `run`."""
    writes: Writes
    uses: tuple[str, ...] = ()
    """The keys of `agent.toml` that it reads, of those that only some runners do.

    The others are allowed and ignored, so that an agent can change its runner and change back.
    """
    requires: tuple[str, ...] = ()
    """The keys that must not be empty."""
    has_memory_tools: bool = False
    """It can call MCP tools, so each turn has the server of the agent's memory in `Turn.memory_server`."""
    program: str = ""
    """The program that it needs on the agent's PATH, unless that is the first word of `command`."""
    extra: str = ""
    """The extra of this package that it needs."""
    never_reports: tuple[str, ...] = ()
    """`cost`, `tokens` or both: what a daily budget cannot count."""
    is_embedded: bool = False
    """Its agent lives in the user's own Python program, so no command creates or starts one."""


_COST = ("cost",)
_SPENDING = ("cost", "tokens")
_ROWS = (
    Runner("claude", Writes.IF_ALLOWED, uses=("model", "args"), has_memory_tools=True, program="claude"),
    Runner(
        "codex", Writes.IF_ALLOWED, uses=("model", "args"), has_memory_tools=True, program="codex", never_reports=_COST
    ),
    Runner("gemini", Writes.IF_ALLOWED, uses=("model", "args"), program="gemini", extra="acp", never_reports=_COST),
    Runner("opencode", Writes.IF_ALLOWED, uses=("model", "args"), program="opencode", extra="acp"),
    Runner("hermes", Writes.IF_ALLOWED, uses=("model", "args"), program="hermes", never_reports=_SPENDING),
    Runner("openai", Writes.NEVER, uses=("model", "base_url", "api_key_env"), requires=("model",)),
    # The protocol lets a client refuse what a program asks for, but not what it does without asking.
    Runner("acp", Writes.ALWAYS, uses=("model", "command"), requires=("command",), extra="acp"),
    Runner("command", Writes.ALWAYS, uses=("command", "plain"), requires=("command",), never_reports=_SPENDING),
    Runner("none", Writes.NEVER, is_embedded=True),
)
RUNNERS = {runner.name: runner for runner in _ROWS}


def choices() -> tuple[str, ...]:
    """Return the names of the runners that a command or an MCP tool may give an agent."""
    return tuple(name for name in RUNNERS if not is_embedded(name))


def is_embedded(name: str) -> bool:
    """Return whether an agent with this runner lives in the user's own program. An unknown runner's does not."""
    return name in RUNNERS and RUNNERS[name].is_embedded


def can_be_read_only(name: str) -> bool:
    """Return whether the setting `read_only` keeps this runner from changing things."""
    return name not in RUNNERS or RUNNERS[name].writes is not Writes.ALWAYS


def is_plain(settings: Settings) -> bool:
    """Return whether the runner gets the request alone, with no instructions, memory or history."""
    return settings.plain and "plain" in RUNNERS[settings.runner].uses


def using(key: str) -> list[str]:
    """Return the names of the runners that read this key of `agent.toml`."""
    return [runner.name for runner in RUNNERS.values() if key in runner.uses]


def writing(writes: Writes) -> list[str]:
    """Return the names of the runners that can change things in this way."""
    return [runner.name for runner in RUNNERS.values() if runner.writes is writes]


def help_for(key: str, meaning: str) -> str:
    """Return the help for the flag that sets a key, such as `For the openai runner: the endpoint.`"""
    names = using(key)
    noun = "runner" if len(names) == 1 else "runners"
    return f"For the {in_words(names)} {noun}: {meaning}"


def in_words(names: Sequence[str], conjunction: str = "and") -> str:
    """Return names as a sentence lists them: `a, b and c`."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
