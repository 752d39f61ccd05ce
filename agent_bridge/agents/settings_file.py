"""An agent's `agent.toml`: the text that a new one starts with, what it may hold, and reading and editing it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import tomlkit
from pydantic import AfterValidator, field_validator, model_validator

from agent_bridge.config import input_files, toml_file
from agent_bridge.config.toml_file import BadValue, Span, Table, TextItem, Texts
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from .profile import MemorySettings, Settings
from .runners import RUNNERS, Writes, choices, in_words, using, writing
from .urls import is_http_url

_ERROR_CODE = "bad_profile"
_DESCRIPTION_CHARACTERS = 300
_MOST_CONVERSATIONS = 32
_MEMORY_PROVIDERS = ("sqlite", "postgres")
_SHORT_PEER_ID_CHARACTERS = len(names.short("peer_" + "0" * 26))
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
# How to set each key that a runner may require.
_HOW_TO_SET = {
    "model": "Give --model.",
    "command": 'Give --command "PROGRAM ARGS".',
    "base_url": "Give --base-url.",
    "api_key_env": "Give --api-key-env.",
}

_TEMPLATE = f"""\
# It is read again for each request. Keep API keys out of it: they come from the environment or a .env file.

# {in_words(choices(), "or")}; or none, for an agent that has only methods.
runner = ""
model = ""
# What `discover` shows.
description = ""
# Roles or peer ids that it serves besides the peer that brought it in, or "*" for every peer.
# A role means the peers that have it when you add it, and any that join with a code that names it.
allow = []
# With false, {in_words(writing(Writes.IF_ALLOWED))} may change things. \
This does not hold back {in_words(writing(Writes.ALWAYS), "or")}.
read_only = true
timeout = "15m"
# A conversation that has been idle this long starts afresh.
session_idle = "4h"
# The folder that it works in, in place of its own workspace. If it may write, each task gets a git worktree of it.
cwd = ""
# How many conversations it takes at once.
concurrency = 1
# It starts no more runs on a day on which it has spent this much. With 0 there is no limit.
daily_usd = 0
daily_tokens = 0
# The methods of Python agents that its model may call, such as "risk:risk.validate", or "risk:*" for all of a peer's.
methods = []

# For {in_words(using("command"))}: the program and its arguments. \
With plain, it gets the request alone: no instructions, memory or history.
command = []
plain = false
# For {in_words(using("args"))}: more arguments.
args = []
# For {in_words(using("base_url"))}, where the model's name does not pick the right ones.
base_url = ""
api_key_env = ""

[memory]
# sqlite, or postgres, whose URL is in the variable that url_env names.
provider = "sqlite"
url_env = "AGENT_BRIDGE_MEMORY_URL"
"""
DEFAULTS = tomllib.loads(_TEMPLATE)


def _allowed_peer(typed: str) -> str:
    if typed == "*":
        return typed
    peer = toml_file.role_or_peer(typed)
    # A few characters of an id would let in whoever makes keys until they match.
    if peer.startswith("peer_") and len(peer) < _SHORT_PEER_ID_CHARACTERS:
        raise BadValue("must give a peer id as `status` shows it, or longer")
    return peer


def _variable_name(name: str) -> str:
    if name and not _VARIABLE_NAME.fullmatch(name):
        raise BadValue("must be the name of a variable, not its value")
    return name


def _allowed_method(typed: str) -> str:
    peer, _, method = typed.partition(":")
    if not (peer and method):
        raise BadValue('must hold PEER:METHOD, such as "risk:risk.validate"')
    return f"{toml_file.role_or_peer(peer)}:{method}"


class _MemoryTable(Table):
    provider: str
    url_env: Annotated[str, AfterValidator(_variable_name)]

    @field_validator("provider")
    @classmethod
    def _check_provider(cls, provider: str) -> str:
        if provider not in _MEMORY_PROVIDERS:
            raise BadValue(f"must be {in_words(_MEMORY_PROVIDERS, 'or')}")
        return provider


class AgentToml(Table):
    """The model of the file, once the keys that it leaves out have been filled in."""

    runner: str
    model: str
    description: str
    allow: list[Annotated[TextItem, AfterValidator(_allowed_peer)]]
    read_only: bool
    timeout: Span
    session_idle: Span
    command: Texts
    plain: bool
    args: Texts
    base_url: str
    api_key_env: str
    cwd: str
    concurrency: Annotated[int, toml_file.between(1, _MOST_CONVERSATIONS)]
    daily_usd: Annotated[float, toml_file.between(0, 1_000_000), toml_file.if_wrong_type("must be a number")]
    daily_tokens: Annotated[int, toml_file.between(0, 10**12)]
    methods: list[Annotated[TextItem, AfterValidator(_allowed_method)]]
    memory: _MemoryTable

    @field_validator("runner")
    @classmethod
    def _check_runner(cls, name: str) -> str:
        if name not in RUNNERS:
            raise BadValue(f"must be one of {', '.join(RUNNERS)}")
        return name

    @field_validator("description")
    @classmethod
    def _shorten_to_one_line(cls, description: str) -> str:
        return wording.cut(" ".join(description.split()), _DESCRIPTION_CHARACTERS)

    @field_validator("base_url")
    @classmethod
    def _check_base_url(cls, url: str) -> str:
        if url and ("@" in url or not is_http_url(url)):
            raise BadValue("must be a URL with no password in it, such as http://127.0.0.1:8080/v1")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _check_variable_name(cls, name: str) -> str:
        if name and not _VARIABLE_NAME.fullmatch(name):
            raise BadValue("must be the name of a variable, not the key")
        return name

    @model_validator(mode="after")
    def _check_what_the_runner_requires(self) -> Self:
        for key in RUNNERS[self.runner].requires:
            if not getattr(self, key):
                raise BadValue("is needed by that runner", self.how_to_set(key), key=key)
        return self

    def how_to_set(self, key: str) -> str:
        return _HOW_TO_SET.get(key, "Set it in agent.toml.")


def read(context: Context, path: Path) -> Settings:
    """Return the checked settings in a file. A key that it leaves out has the value that a new file gives it."""
    checked = toml_file.read(context, path, AgentToml, DEFAULTS, code=_ERROR_CODE)
    fields = checked.record_fields()
    fields["memory"] = MemorySettings(**checked.memory.record_fields())
    return Settings(**fields)


def as_written(context: Context, path: Path) -> dict[str, Any]:
    """Return a file's values as TOML has them, with the defaults for the keys that it leaves out. Raises if wrong."""
    read(context, path)
    return toml_file.with_defaults(tomlkit.parse(input_files.text_from_file(context, path)).unwrap(), DEFAULTS)


def blank() -> str:
    """Return the text that a new file starts with."""
    return _TEMPLATE


def edited(context: Context, path: Path, changes: Mapping[str, Any], add_allow: Sequence[str]) -> str:
    """Return the text that the file would have after these changes, once it is checked. Its comments are kept."""
    text = input_files.text_from_file(context, path) if path.exists() else _TEMPLATE
    try:
        document = tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError as error:
        # tomlkit calls the end of the file a NUL character.
        reason = str(error).replace(r"character: '\x00'", "end of the file")
        raise BridgeError(_ERROR_CODE, f"{path} is not valid TOML: {reason}.", "Correct it.") from None
    for key, value in changes.items():
        table = document.get(key)
        if isinstance(value, Mapping) and isinstance(table, dict):
            table.update(value)
        else:
            document[key] = value
    for peer in add_allow:
        allowed = document.setdefault("allow", [])
        # An `allow` that is not a list is left for the check below to report.
        if isinstance(allowed, list) and peer not in allowed:
            allowed.append(peer)
    values = toml_file.with_defaults(document.unwrap(), DEFAULTS)
    toml_file.validate(values, AgentToml, place="the agent's settings", code=_ERROR_CODE)
    return tomlkit.dumps(document)
