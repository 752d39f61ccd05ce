"""One `[agents.NAME]` set against the project's agent of that name."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from agent_bridge.agents import launcher, settings_file, team_entry
from agent_bridge.agents import profile as profiles
from agent_bridge.agents.owner import Owner
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.settings_file import DEFAULTS
from agent_bridge.agents.team_entry import TeamEntry
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config import input_files
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

from . import agent_state
from .agent_state import digest
from .file import AgentSpec
from .part import Action, Change, differences, flattened, port_wanted

# Status files record this module's name. Importing it would load the HTTP server.
_WITH_ENDPOINT = "agent_bridge.gateways.rpc.serving"
# What a key holds in an agent that nobody has changed. A runner is there only to make the defaults valid.
_UNTOUCHED = agent_state.compared(DEFAULTS | {"runner": "none"})


class AgentPart:
    """An agent that is in the file.

    The file decides all of its settings and its prompt. For a program's agent it decides only those that it gives,
    since the program may set the others. It decides the skills that it lists or has listed.
    """

    def __init__(self, owner: Owner, spec: AgentSpec) -> None:
        self._owner = owner
        self._spec = spec
        self._folder = owner.state_dir.context.cwd
        self.profile = profiles.own(owner.state_dir.context, spec.name)
        self.name = f"agent {spec.name}"
        self._last = team_entry.last(self.profile) or TeamEntry(is_removed=True)
        self._exists = self.profile.file.exists()
        self._settings = self._current_settings()
        self._port = agent_state.port_of(self.profile) if self._exists else None
        self._wanted = self._wanted_values()
        self._differences = list(self._compare()) if self._exists else []
        self.changes = self._as_shown()
        changed = {str(change.key).partition(".")[0] for change in self._differences}
        self._must_stop = bool(changed & {"port", "program"})
        self.port_to_take = spec.port if not self._exists or "port" in changed else None
        self.port_to_free = self.profile.status().port if self._must_stop and self.profile.process.pid() else None

    @property
    def launch(self) -> Sequence[str]:
        """How `launcher` is to start it."""
        spec = self._spec
        return () if spec.port is None or spec.program else (_WITH_ENDPOINT, str(spec.port))

    def check(self) -> None:
        """All that could be wrong with an agent's table has been found when the file was read."""

    def settle(self, owner: PeerDir) -> None:
        if not self._exists:
            with self._owner.creating(self._spec.name) as self.profile:
                self._store(set(self._wanted))
            return
        if self._must_stop:
            launcher.stop([self.profile])
        if self._settings is None:
            profiles.write_through_link(self.profile.file, settings_file.blank())
        if not self._owner.has(self.profile):
            self.profile.process.update(folder=str(self._owner.state_dir.path))
        self._store(set(self._wanted) if self._settings is None else {str(change.key) for change in self._differences})

    def is_to_be_started(self) -> bool:
        return agent_state.record_of(self.profile) is None

    # Comparing.

    def _current_settings(self) -> dict[str, Any] | None:
        """Return the agent's settings as they are written, or None if it has none that can be read."""
        with suppress(BridgeError):
            return settings_file.as_written(self.profile.context, self.profile.file)
        return None

    def _wanted_values(self) -> dict[str, Any]:
        """Return the value of each key that the file decides, in the form in which they are compared."""
        spec = self._spec
        wanted = agent_state.compared(spec.settings)
        if spec.program and self._settings is not None:
            decided = {*self._given(), *self._last.given}
            wanted = {key: value for key, value in wanted.items() if key in decided}
        if (
            spec.prompt is not None
            or not spec.program
            or "prompt" in self._last.sources
            or "prompt" in self._last.given
        ):
            wanted["prompt"] = digest(spec.prompt or "")
        wanted |= {key: None for key in self._last.sources if key.startswith("skills.")}
        wanted |= {f"skills.{name}": digest(text) for name, text in spec.skills.items()}
        wanted["port"] = port_wanted(spec.port, self._port)
        wanted["program"] = list(spec.program) or None
        if spec.program:
            wanted["program.folder"] = str(self._folder)
            wanted |= agent_state.program_digests(self._folder, spec.program)
        return wanted

    def _current_values(self) -> dict[str, Any]:
        current = agent_state.compared(self._settings) if self._settings is not None else {}
        with suppress(BridgeError):
            current["prompt"] = digest(self.profile.prompt())
        for name, path in self.profile.skill_files().items():
            with suppress(BridgeError):
                current[f"skills.{name}"] = digest(input_files.text_from_file(self.profile.context, path))
        current["port"] = self._port
        current |= {key: value for key, value in self._last.values.items() if key.partition(".")[0] == "program"}
        return current

    def _compare(self) -> list[Change]:
        current = self._current_values()
        wanted = self._wanted
        if self._settings is None:
            wanted = {key: value for key, value in wanted.items() if key not in _UNTOUCHED}
        applied = _UNTOUCHED | dict(self._last.values)
        applied["port"] = port_wanted(self._last.port, self._port)
        return list(differences(self.name, {key: current.get(key) for key in wanted}, wanted, applied))

    def _as_shown(self) -> list[Change]:
        """Return the changes with their values as they are written. A text or a file is only named."""
        added = Change(name=self.name, action=Action.ADDED, new=self._spec.table)
        if not self._exists:
            return [added]
        shown = []
        if self._last.is_removed and not agent_state.is_wanted(self.profile):
            shown.append(added)
        if self._settings is None:
            shown.append(Change(name=self.name, action=Action.CHANGED, key="agent.toml", was_by_hand=True))
        old = flattened(self._settings or {})
        new = flattened(self._spec.settings)
        is_other_program = any(change.key == "program" for change in self._differences)
        for change in self._differences:
            key = str(change.key)
            if key in new:
                shown.append(dataclasses.replace(change, old=old[key], new=new[key]))
            elif key in ("port", "program"):
                shown.append(change)
            elif not (is_other_program and key.startswith("program.")):
                shown.append(dataclasses.replace(change, old=None, new=None))
        return shown

    def _given(self) -> list[str]:
        return [key for key in flattened(self._spec.table) if key in _UNTOUCHED or key == "prompt"]

    # Storing.

    def _store(self, keys: set[str]) -> None:
        """Write these keys, and then the entry that says that they are the file's."""
        spec = self._spec
        profile = self.profile
        settings = _nested({key: value for key, value in flattened(spec.settings).items() if key in keys})
        prompt = (spec.prompt or "") if "prompt" in keys else None
        if settings or prompt is not None:
            # Applying the file again is not a choice of whoever has taken an allowed role since.
            self._owner.configure(profile, settings, prompt, chooses_again=False)
        if "description" in keys and (peer_dir := profile.peer_dir()):
            peer_dir.state.description = profile.settings().description
        for key in keys:
            if key.startswith("skills."):
                _write_skill(profile, key.removeprefix("skills."), spec.skills)
        if "program" in keys and not spec.program:
            profile.process.update(embedded=False)
        values = {key: value for key, value in self._wanted.items() if value is not None}
        entry = TeamEntry(values, tuple(self._given()), spec.program, str(self._folder), spec.port, spec.sources)
        if entry != self._last:
            team_entry.write(profile, entry)


class RemovedAgentPart:
    """An agent that has been taken out of the file. It is stopped, and keeps its profile and its memory."""

    def __init__(self, profile: Profile, entry: TeamEntry) -> None:
        self._profile = profile
        self._entry = entry
        self.name = f"agent {profile.name}"
        self.changes = [Change(name=self.name, action=Action.REMOVED)]
        self.port_to_take: int | None = None
        self.port_to_free = profile.status().port if profile.process.pid() else None

    def check(self) -> None:
        """An agent can always be stopped."""

    def settle(self, owner: PeerDir) -> None:
        launcher.stop([self._profile])
        team_entry.write(self._profile, self._entry._replace(is_removed=True))

    def is_to_be_started(self) -> bool:
        return False


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of `agent.toml`, whose tables are one deep, from their dotted names."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        table, dot, inner = key.partition(".")
        if dot:
            nested.setdefault(table, {})[inner] = value
        else:
            nested[key] = value
    return nested


def _write_skill(profile: Profile, name: str, skills: Mapping[str, str]) -> None:
    path = profile.skill_files().get(name) or profile.path / "skills" / f"{name}.md"
    if name in skills:
        files.make_folder(path.parent)
        files.write(path, skills[name].encode())
    else:
        files.remove(path)
