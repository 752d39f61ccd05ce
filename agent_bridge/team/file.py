"""Reading `agent-bridge.toml` and the files that it names. All of it is checked before anything is done with it."""

import json
import os
import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from agent_bridge.agents import profile as profiles
from agent_bridge.agents.settings_file import DEFAULTS
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.config import input_files, toml_file
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context
from agent_bridge.tasks.coordinator import rules_file
from agent_bridge.tasks.coordinator.rules import Rules

from .location import FILE_NAME
from .tables import AgentTable, TeamToml, with_agent_defaults

SERVICE_KEYS = {Kind.SERVE: "gateways.rpc", Kind.MCP: "gateways.mcp", Kind.DASHBOARD: "dashboard"}
_ERROR_CODE = "bad_team"


class AgentSpec(NamedTuple):
    """One agent as the file wants it."""

    name: str
    table: Mapping[str, Any]
    """As it is written."""
    settings: Mapping[str, Any]
    """Every key of `agent.toml`, with absolute paths."""
    prompt: str | None
    skills: Mapping[str, str]
    sources: Mapping[str, str]
    """The paths that are written for `prompt` and for each `skills.NAME`."""
    port: int | None
    program: tuple[str, ...]


class CoordinatorSpec(NamedTuple):
    table: Mapping[str, Any]
    rules: Rules


class Team(NamedTuple):
    """The checked contents of the file."""

    agents: Mapping[str, AgentSpec]
    services: Mapping[Kind, Mapping[str, Any]]
    """The table of each gateway and of the dashboard, with its defaults."""
    coordinator: CoordinatorSpec | None


def read(context: Context) -> Team:
    """Read the file in the context's working folder, from which its paths are taken too."""
    text = input_files.text_from_file(context, Path(FILE_NAME))
    values = parsed(text)
    checked = toml_file.validate(values, TeamToml, place=FILE_NAME, code=_ERROR_CODE)
    tables = {Kind.SERVE: checked.gateways.rpc, Kind.MCP: checked.gateways.mcp, Kind.DASHBOARD: checked.dashboard}
    team = Team(
        agents={name: _agent(context, name, values["agents"][name], table) for name, table in checked.agents.items()},
        services={kind: table.model_dump(by_alias=True) for kind, table in tables.items() if table is not None},
        coordinator=None if checked.coordinator is None else _coordinator(context, checked.coordinator),
    )
    _refuse_shared_ports(team)
    return team


def parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BridgeError(_ERROR_CODE, f"{FILE_NAME} is not valid TOML: {error}.", "Correct it.") from None


def ports(team: Team) -> dict[str, int]:
    """Return each port that the file fixes, by its dotted key."""
    named = {f"agents.{name}.port": spec.port for name, spec in team.agents.items()}
    named |= {f"{SERVICE_KEYS[kind]}.port": table["port"] for kind, table in team.services.items()}
    return {key: port for key, port in named.items() if port}


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Have an error in the block name the file and this key."""
    try:
        yield
    except BridgeError as error:
        raise BridgeError(_ERROR_CODE, f"In {FILE_NAME}, {key}: {error.message}", error.fix) from None


def rules_of(context: Context, table: Mapping[str, Any]) -> Rules:
    """Check the coordinator's table as the rules file that it will be written to."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "coordinator.toml")
        path.write_text(tomlkit.dumps(table), encoding="utf-8")
        try:
            return rules_file.read(context, path)
        except BridgeError as error:
            shown = context.shown(path)
            cause = error.message.replace(f"In {shown}, ", f"In {FILE_NAME}, coordinator.").replace(shown, FILE_NAME)
            sections = (text.replace("[[", "[[coordinator.") for text in (cause, error.fix))
            raise BridgeError(_ERROR_CODE, *sections) from None


def _coordinator(context: Context, table: Mapping[str, Any]) -> CoordinatorSpec:
    rules = rules_of(context, table)
    with at_key("coordinator"):
        _refuse_secrets(table)
    return CoordinatorSpec(table, rules)


def _agent(context: Context, name: str, written: Mapping[str, Any], table: AgentTable) -> AgentSpec:
    filled = with_agent_defaults(written)
    assert isinstance(filled, dict)
    settings = {}
    for key, value in filled.items():
        with at_key(f"agents.{name}.{key}"):
            if key in written:
                _refuse_secrets(value)
            if key in DEFAULTS:
                settings[key] = profiles.stored_value(key, value, context)
    sources = {}
    prompt = table.prompt
    if table.prompt_file is not None:
        with at_key(f"agents.{name}.prompt_file"):
            prompt = _text_of(context, _path(context, table.prompt_file))
        sources["prompt"] = table.prompt_file
    skills: dict[str, str] = {}
    with at_key(f"agents.{name}.skills"):
        for typed in table.skills:
            skill, text = _skill(context, typed)
            if skill in skills:
                raise BridgeError(_ERROR_CODE, f"Two of them are called {skill}.", "Rename one.")
            skills[skill] = text
            sources[f"skills.{skill}"] = typed
        if sum(map(len, skills.values())) > profiles.SKILL_CHARACTERS:
            cause = f"They are over the limit of {profiles.SKILL_CHARACTERS:,} characters."
            raise BridgeError(_ERROR_CODE, cause, "Move the bulk to where the agent works.")
    with at_key(f"agents.{name}.program"):
        program = _program(context, table.program)
    return AgentSpec(name, written, settings, _tidied(prompt), skills, sources, table.port, program)


def _skill(context: Context, typed: str) -> tuple[str, str]:
    """Return the name and the text of a `NAME.md`, or of a folder with a `SKILL.md`."""
    path = _path(context, typed)
    if os.path.isdir(context.absolute(path)):  # noqa: PTH112
        path /= "SKILL.md"
    text = _text_of(context, path)
    return profiles.skill_name(Path(os.path.normpath(context.absolute(path)))), _tidied(text) or ""


def _path(context: Context, typed: str) -> Path:
    try:
        return context.expand_home(typed)
    except RuntimeError:
        raise BridgeError(_ERROR_CODE, f"{typed} is in the home of a user who does not exist.", "Check it.") from None


def _text_of(context: Context, path: Path) -> str:
    text = input_files.text_from_file(context, path)
    profiles.refuse_secrets(text)
    return text


def _tidied(text: str | None) -> str | None:
    """Return a text as a profile gives it back. Git may check the same file out with either line ending."""
    return None if text is None else text.replace("\r\n", "\n").strip()


def _program(context: Context, words: list[str]) -> tuple[str, ...]:
    if not words:
        return ()
    first = words[0]
    has_folder = "/" in first or os.sep in first
    if has_folder:
        first = str(context.absolute(_path(context, first)))
    if any("\0" in word for word in words) or not shutil.which(first, path=context.env.get("PATH", os.defpath)):
        where = "" if has_folder else " on PATH"
        raise BridgeError(_ERROR_CODE, f"There is no program {words[0]!r}{where}.", "Give each word as an item.")
    script = next((word for word in words[1:] if word.endswith(".py") and not word.startswith("-")), None)
    if script and not files.exists(context.absolute(script)):
        raise BridgeError(_ERROR_CODE, f"There is no file {script}.", f"Give its path from the folder of {FILE_NAME}.")
    return (first, *words[1:])


def _refuse_secrets(value: object) -> None:
    profiles.refuse_secrets(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def _refuse_shared_ports(team: Team) -> None:
    holders: dict[int, str] = {}
    for key, port in ports(team).items():
        if holders.setdefault(port, key) != key:
            raise BridgeError(_ERROR_CODE, f"In {FILE_NAME}, {key} is the same as {holders[port]}.", "Change one.")
