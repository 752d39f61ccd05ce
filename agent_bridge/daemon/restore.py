"""Starting recorded processes again, and stopping them all: the one way, for the supervisor and for `up` and `down`.

Run as a program, this module restores one process for the supervisor. So that process gets the environment that it had
before, and the daemon never loads what it takes to start one.
"""

import json
import sys
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from agent_bridge.agents.hub import callbacks
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind, Record
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.hosting import supervisor
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import build, files, processes
from agent_bridge.system.build import Build
from agent_bridge.system.context import PROCESS

from .kinds import table
from .kinds.process import Process

MODULE = "agent_bridge.daemon.restore"
AT_ONCE = 4

T = TypeVar("T")


class Outcome(NamedTuple):
    """What came of restoring one process."""

    name: str
    was_started: bool = False
    warnings: Sequence[str] = ()
    problem: str | None = None
    """Why it does not run."""


def restore_all(state_dir: StateDir, kinds: Collection[Kind] = tuple(Kind)) -> list[Outcome]:
    """Start all of these kinds that should be running, also what `down` has stopped, with the caller's environment."""
    record_unrecorded(state_dir)
    return _restore_each(state_dir, [record for record in process_records.of_folder(state_dir) if record.kind in kinds])


def restore_named(state_dir: StateDir, names: Collection[str]) -> list[Outcome]:
    """Like `restore_all`, for the processes that `ps` gives these names."""
    record_unrecorded(state_dir)
    records = []
    for record in process_records.of_folder(state_dir):
        with suppress(BridgeError):
            if table.process_of(state_dir, record).name in names:
                records.append(record)
    return _restore_each(state_dir, records)


def _restore_each(state_dir: StateDir, records: Sequence[Record]) -> list[Outcome]:
    relays = [record for record in records if record.kind is Kind.RELAY]
    others = [record for record in records if record.kind is not Kind.RELAY]

    def restore_one(record: Record) -> Outcome:
        return restore(state_dir, record, is_by_user=True)

    return [*_in_parallel(restore_one, relays), *_in_parallel(restore_one, others)]


def restore(state_dir: StateDir, record: Record, *, is_by_user: bool = False) -> Outcome:
    """Start a process unless it runs as it should, or its user has stopped it meanwhile."""
    name = str(record.kind)
    try:
        process = table.process_of(state_dir, record)
        name = process.name
        with process.alone():
            current = process_records.find(state_dir.context, record.peer_id, record.kind)
            if current is None or (current.is_down and not is_by_user):
                return Outcome(name)
            record = current
            return _restore_alone(state_dir, record, process, is_by_user=is_by_user)
    except BridgeError as error:
        if error.code == "port_taken":
            error.fix = (
                f"Free it, and the daemon starts it again. Or move it: {process.command(record.options)} --port PORT"
            )
        return Outcome(name, problem=str(error))


def mark_all_down(state_dir: StateDir) -> None:
    """Record that nothing is to be started again until `up`."""
    for record in table.wanted(state_dir):
        process_records.write(state_dir, record._replace(is_down=True))


def stop_all(state_dir: StateDir) -> list[str]:
    """Stop every process of the folder but its daemon, and return the names of those that ran."""

    def stop_one(record: Record) -> str | None:
        process = table.process_of(state_dir, record)
        with process.alone():
            # A start that was under way when the records were marked has written its own since.
            if current := process_records.find(state_dir.context, record.peer_id, record.kind):
                process_records.write(state_dir, current._replace(is_down=True))
            return process.name if process.stop() else None

    # The relay goes last, so that agents can tell their callers, and the coordinator its peers.
    records = list(process_records.of_folder(state_dir))
    stopped = _in_parallel(stop_one, [record for record in records if record.kind is not Kind.RELAY])
    stopped += ["callbacks" for peer_dir in state_dir.peers() if callbacks.process_of(peer_dir).stop()]
    stopped += _in_parallel(stop_one, [record for record in records if record.kind is Kind.RELAY])
    control = Control(state_dir.path)
    if control.is_running():
        # A relay that is handing over a closed bridge's last mail has no record.
        with supervisor.setting_up(control):
            supervisor.stop(control)
        stopped.append("relay")
    return [name for name in stopped if name]


def record_unrecorded(state_dir: StateDir) -> None:
    for record in list(table.unrecorded(state_dir)):
        process = table.process_of(state_dir, record)
        # A command that is starting or stopping the process sees to its record.
        if not process.is_being_changed():
            with process.alone():
                if record in list(table.unrecorded(state_dir)):
                    process_records.write(state_dir, record)


def is_outdated(record: Record, process: Process) -> bool:
    """Tell whether a process runs, on an installation that has been upgraded since, and can be started again."""
    running = process.running()
    if running is None or record.options.get("embedded"):
        return False
    if record.build and record.pid == running.pid and record.build.is_superseded():
        return True
    return Build(running.version).is_superseded()


def lacking_variables(record: Record) -> list[str]:
    """Return the keys and tokens that the user started a process with, and that the one which runs now lacks."""
    env = processes.environment_of(record.pid, record.born) if record.variables else None
    return [name for name in record.variables if not env.get(name)] if env else []


def _restore_alone(state_dir: StateDir, record: Record, process: Process, *, is_by_user: bool) -> Outcome:
    context = state_dir.context
    if not process.is_needed():
        process_records.forget(context, record.peer_id, record.kind)
        return Outcome(process.name)
    if record.is_down:
        record = record._replace(is_down=False)
        process_records.write(state_dir, record)
    can_mend = any(context.env.get(name) for name in lacking_variables(record)) and not record.options.get("embedded")
    is_due = (can_mend or is_outdated(record, process)) and not process.is_busy()
    # One that was started before its project moved is about to notice that, and end.
    is_astray = not files.exists(Path(record.folder))
    if process.is_alive() and not (is_due or is_astray):
        return Outcome(process.name)
    warnings = process.start(record.options)
    if running := process.running():
        started = record._replace(
            pid=running.pid, born=processes.birth(running.pid), build=build.CURRENT, is_restart=not is_by_user
        )
        with suppress(BridgeError):
            process_records.write(state_dir, started)
    return Outcome(process.name, was_started=True, warnings=warnings)


def _in_parallel(work: Callable[[Record], T], records: Sequence[Record]) -> list[T]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(work, records))


def main(state_folder: str, peer_id: str, kind: str) -> None:
    try:
        outcome = restore(StateDir.find(PROCESS, state_folder), Record(peer_id, Kind(kind)))
    except BridgeError as error:
        outcome = Outcome(kind, problem=str(error))
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
