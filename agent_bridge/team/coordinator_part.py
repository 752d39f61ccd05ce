"""`[coordinator]` set against the project's coordinator.

`up` copies the table to a rules file in the user's data folder, and has the state folder name that file. So a running
coordinator never sees an edit of `agent-bridge.toml`, and nothing here has to know the keys of its rules.
"""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import tomlkit

from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import input_files
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.tasks.coordinator import control, rules_location
from agent_bridge.tasks.coordinator.rules import EXAMPLE
from agent_bridge.tasks.handler import MAILBOXES

from . import applied, file
from .file import CoordinatorSpec
from .location import FILE_NAME
from .part import Action, Change, differences, flattened

_HEADER = f"# `agent-bridge up` wrote this from [coordinator] in {FILE_NAME}. Edit that, and run `up` again.\n"


class CoordinatorPart:
    """The coordinator. One that was started by hand, and that the file has never had, is left alone."""

    name = "coordinator"

    def __init__(self, state_dir: StateDir, owner: PeerDir | None, wanted: CoordinatorSpec | None) -> None:
        self._state_dir = state_dir
        self._owner = owner
        self._wanted = wanted
        self._last = applied.read(owner, Kind.COORDINATOR)
        self._rules_path = rules_location.path(state_dir)
        self.port_to_take: int | None = None
        self.port_to_free: int | None = None
        self.changes = self._compare()
        unused = [path for path in {state_dir.path / "coordinator.toml", self._rules_path} if self._is_unused(path)]
        self.warnings = [
            f"{state_dir.context.shown(path)} is not used: {FILE_NAME} has [coordinator]. Remove one of them."
            for path in sorted(unused)
        ]

    def check(self) -> None:
        """All that could be wrong with the rules has been found when the file was read."""

    def settle(self, owner: PeerDir) -> None:
        self._owner = owner
        copy = applied.path_of(owner, Kind.COORDINATOR, "toml")
        if self._wanted is None:
            if self._last is not None:
                control.retire(MAILBOXES, owner)
            if self._is_a_copy(self._rules_path):
                rules_location.forget(self._state_dir)
            files.remove(copy)
            applied.write(owner, Kind.COORDINATOR, None)
            return
        text = (_HEADER + tomlkit.dumps(self._wanted.table)).encode()
        files.make_folder(copy.parent, parents=True)
        if not copy.exists() or copy.read_bytes() != text:
            files.write(copy, text)
        if self._rules_path != copy:
            rules_location.remember(self._state_dir, copy)
        applied.write(owner, Kind.COORDINATOR, _as_json(self._wanted.table))

    def is_to_be_started(self) -> bool:
        return self._wanted is not None and not is_wanted(self._owner)

    def start(self, owner: PeerDir) -> None:
        with closing(MAILBOXES.open(owner)) as mailbox:
            control.start(mailbox, None, None)

    def _compare(self) -> list[Change]:
        if self._wanted is None:
            return [] if self._last is None else [Change(name=self.name, action=Action.REMOVED)]
        wanted = _as_json(self._wanted.table)
        if self._last is None and not is_wanted(self._owner):
            return [Change(name=self.name, action=Action.ADDED, new=wanted)]
        try:
            if rules_location.load(self._state_dir) == self._wanted.rules:
                return []
            current = _as_json(current_table(self._state_dir))
        except BridgeError:
            return [Change(name=self.name, action=Action.CHANGED, key="rules", was_by_hand=True)]
        return list(differences(self.name, _by_key(current), _by_key(wanted), _by_key(self._last or {})))

    def _is_unused(self, path: Path) -> bool:
        return self._wanted is not None and files.exists(path) and not self._is_a_copy(path)

    def _is_a_copy(self, path: Path) -> bool:
        return path.parent == applied.directory(self._state_dir.context)


def is_wanted(owner: PeerDir | None) -> bool:
    """Tell whether the project's coordinator runs, or would be started again."""
    coordinator = control.in_same_folder(owner) if owner else None
    if coordinator is None:
        return False
    record = process_records.find(coordinator.context, coordinator.peer_id, Kind.COORDINATOR)
    return bool(record or control.process_of(coordinator).pid())


def current_table(state_dir: StateDir) -> dict[str, Any]:
    """Return the rules that apply now, as they are written. Raises if they are wrong."""
    context = state_dir.context
    rules = rules_location.load(state_dir)
    path = rules_location.path(state_dir)
    if path.exists():
        return file.parsed(input_files.text_from_file(context, path))
    # The example applies. Most of it spells out the defaults, which a table may leave out.
    table = file.parsed(EXAMPLE.read_text(encoding="utf-8"))
    for key in list(table):
        without = {other: value for other, value in table.items() if other != key}
        with suppress(BridgeError):
            if file.rules_of(context, without) == rules:
                table = without
    return table


def _by_key(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a table's values by dotted key. Its sections are numbered, as in `rule[2].to`."""
    flat = {}
    for key, value in flattened(table).items():
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            for number, section in enumerate(value, 1):
                flat.update(flattened(section, f"{key}[{number}]."))
        else:
            flat[key] = value
    return flat


def _as_json(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a table with text in place of TOML's dates and times."""
    return dict(json.loads(json.dumps(table, default=str)))
