"""Writing `agent-bridge.toml` from what a project runs now, so that `up` then has nothing to change."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from agent_bridge.agents import launcher, settings_file, team_entry
from agent_bridge.agents import profile as profiles
from agent_bridge.agents.owner import Owner
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.team_entry import TeamEntry
from agent_bridge.config import input_files
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

from . import agent_state, applied, coordinator_part, service_part
from .agent_state import digest
from .file import SERVICE_KEYS
from .location import FILE_NAME
from .part import flattened
from .tables import DashboardTable, McpTable, RpcTable, with_agent_defaults

_HEADER = (
    "# This project's agents. `agent-bridge up` applies it, and `agent-bridge up --dry-run` shows what would change.\n"
)
# A skill that exists only in a profile is written below this folder of the project.
_SKILLS_FOLDER = "agent-skills"
_SERVICE_TABLES = (RpcTable, McpTable, DashboardTable)


@dataclass(frozen=True, kw_only=True)
class Exported:
    text: str
    files: list[Path]
    """Those that have been written."""
    warnings: list[str]


def export(owner: Owner, *, force: bool, writes: bool) -> Exported:
    """Describe a project, whose root is its context's working folder. Only `force` replaces a file that differs."""
    exporter = _Exporter(owner)
    text = _HEADER + "\n" + tomlkit.dumps(exporter.tables())
    if not writes:
        unwritten = [f"It names {path}, which is written only without --stdout." for path in exporter.skill_files]
        return Exported(text=text, files=[], warnings=exporter.warnings + unwritten)
    root = owner.state_dir.context.cwd
    contents = {root / path: content.encode() for path, content in {**exporter.skill_files, FILE_NAME: text}.items()}
    for path, content in contents.items():
        if os.path.lexists(path) and not force and not _holds(path, content):
            fix = "Give --force to replace it, comments and all, or --stdout to see what it would be."
            raise BridgeError("team_exists", f"{path} exists already.", fix)
    for path, content in contents.items():
        files.write_shared(path, content)
    return Exported(text=text, files=list(contents), warnings=exporter.warnings)


class _Exporter:
    """Collects one project's tables, with the files of skills that they need and what it has to leave out."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._context = owner.state_dir.context
        self._root = self._context.cwd
        self.skill_files: dict[str, str] = {}
        self.warnings: list[str] = []

    def tables(self) -> dict[str, Any]:
        peer_dir = self._owner.find()
        tables: dict[str, Any] = {}
        if agents := {profile.name: self._agent(profile) for profile in self._exportable()}:
            tables["agents"] = agents
        for (kind, key), model in zip(SERVICE_KEYS.items(), _SERVICE_TABLES, strict=True):
            last = applied.read(peer_dir, kind)
            table = service_part.current_table(peer_dir, kind) or last
            if table is not None:
                port = 0 if last and last["port"] == 0 else table["port"]
                group, _, name = key.rpartition(".")
                parent = tables.setdefault(group, {}) if group else tables
                parent[name] = {"port": port} | _without_defaults(
                    table | {"port": port}, model().model_dump(by_alias=True)
                )
        if coordinator_part.is_wanted(peer_dir):
            tables["coordinator"] = coordinator_part.current_table(self._owner.state_dir)
        if not tables:
            cause = " ".join(["This project runs nothing that can be exported.", *self.warnings])
            raise BridgeError("nothing_to_export", cause, "Start its agents first: agent-bridge agent start --all")
        for key, value in flattened(tables).items():
            _refuse_secret(key, value)
        return tables

    def _exportable(self) -> Iterator[Profile]:
        for profile in filter(self._owner.has, profiles.of_user(self._context)):
            if not (agent_state.is_wanted(profile) or team_entry.current(profile)):
                self.warnings.append(f"{profile.name} is left out, since it is stopped and `up` would start it.")
            elif launcher.needs_its_program(profile):
                self.warnings.append(
                    f"{profile.name} is left out, since it lives in a Python program that you start."
                    f' To have `up` do that, add [agents.{profile.name}] with program = ["python", "FILE"].'
                )
            else:
                yield profile

    def _agent(self, profile: Profile) -> dict[str, Any]:
        entry = team_entry.current(profile) or TeamEntry()
        settings = settings_file.as_written(self._context, profile.file)
        table: dict[str, Any] = {"program": list(entry.program)} if entry.program else {}
        defaults = with_agent_defaults(table)
        assert isinstance(defaults, dict)
        if entry.program:
            # The rest is the program's to set.
            given = {key.partition(".")[0] for key in entry.given}
            table |= {key: value for key, value in settings.items() if key in given}
        else:
            table |= _without_defaults(settings, defaults)
        if entry.program:
            # A program runs in the file's folder, so its arguments are stored as they are written.
            table["program"][0] = self._portable(profile, "program", entry.program[0])
        for key in ("command", "args"):
            if key in table:
                table[key] = [self._portable(profile, key, word) for word in table[key]]
        if table.get("cwd"):
            table["cwd"] = self._portable(profile, "cwd", table["cwd"])
        port = 0 if entry.port == 0 else agent_state.port_of(profile)
        if port is not None:
            table["port"] = port
        if skills := [self._skill(profile, entry, name, text) for name, text in profile.skills().items()]:
            table["skills"] = skills
        return table | self._prompt(profile, entry)

    def _prompt(self, profile: Profile, entry: TeamEntry) -> dict[str, Any]:
        prompt = profile.prompt().replace("\r\n", "\n")
        if source := self._source_of(entry, "prompt", prompt):
            return {"prompt_file": source}
        if not prompt:
            return {}
        return {"prompt": tomlkit.string(f"\n{prompt}\n", multiline=True) if "\n" in prompt else prompt}

    def _skill(self, profile: Profile, entry: TeamEntry, name: str, text: str) -> str:
        if source := self._source_of(entry, f"skills.{name}", text):
            return source
        _refuse_secret(f"agents.{profile.name}.skills", text)
        path = f"{_SKILLS_FOLDER}/{profile.name}/{name}.md"
        self.skill_files[path] = f"{text}\n"
        return path

    def _source_of(self, entry: TeamEntry, key: str, text: str) -> str | None:
        """Return the path that a text was taken from, if that file still has it."""
        source = entry.sources.get(key)
        if source is None:
            return None
        path = self._context.absolute(self._context.expand_home(source))
        with suppress(BridgeError):
            if digest(
                input_files.text_from_file(self._context, path / "SKILL.md" if path.is_dir() else path)
            ) == digest(text):
                return source
        return None

    def _portable(self, profile: Profile, key: str, word: str) -> str:
        """Return a path in the project as relative. Any other that is this machine's is kept, with a warning."""
        path = Path(word)
        if path.is_absolute() and path.is_relative_to(self._root) and files.exists(path):
            relative = path.relative_to(self._root).as_posix()
            return relative if key == "cwd" else f"./{relative}"
        if path.is_absolute() or str(self._root) in word:
            self.warnings.append(f"agents.{profile.name}.{key} has {word}, which another machine may lack.")
        return word


def _without_defaults(table: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    changed = {key: value for key, value in table.items() if value != defaults.get(key)}
    return {
        key: _without_defaults(value, defaults[key]) if isinstance(value, dict) else value
        for key, value in changed.items()
    }


def _refuse_secret(key: str, value: object) -> None:
    try:
        profiles.refuse_secrets(str(value))
    except BridgeError as error:
        raise BridgeError(error.code, f"Nothing was exported, because of {key}. {error.message}", error.fix) from None


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        return path.read_bytes() == content
    return False
