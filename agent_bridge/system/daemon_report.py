"""What a running daemon has seen go wrong, in a file that `ps`, `status` and `doctor` read."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError

from . import files, locks
from .restarts import CRASH_LOOP_FAILURES


class Trouble(NamedTuple):
    """One process's failures."""

    name: str
    log: str
    failures: int
    """How often in a row it has failed to start, or has ended soon after its start."""
    restarts: int
    problem: str | None
    """Why its last start failed. None if it started and then ended."""
    is_running: bool

    @property
    def is_crash_loop(self) -> bool:
        return self.failures >= CRASH_LOOP_FAILURES

    def warning(self) -> str:
        if self.is_running and not self.problem:
            return f"The {self.name} has only just started again, after a crash loop of {self.failures} failures."
        if not self.is_crash_loop:
            return f"The {self.name} could not be started again. {self.problem}"
        reason = self.problem or f"See its log: {self.log}"
        return f"The {self.name} is in a crash loop, with {self.failures} failures in a row. {reason}"


class Report(NamedTuple):
    troubles: Mapping[str, Trouble] = {}
    """By the keys of their records."""
    sync_problem: str | None = None
    """Why some peer's mail is not moving."""
    failure: str | None = None
    """What keeps the daemon from part of its own work."""

    def warnings(self) -> list[str]:
        found = [trouble.warning() for trouble in self.troubles.values() if trouble.is_crash_loop or trouble.problem]
        return [*found, f"The daemon is failing. {self.failure}"] if self.failure else found


def write(state_folder: Path, report: Report) -> None:
    with suppress(BridgeError):
        files.write_json(_path(state_folder), report._asdict(), durable=False)


def read(state_folder: Path) -> Report:
    """Return the report, which is empty unless the daemon that wrote it still runs."""
    if not locks.is_held(_path(state_folder).with_name("daemon.lock")):
        return Report()
    stored = files.read_json(_path(state_folder))
    try:
        troubles = {key: Trouble(*fields) for key, fields in stored["troubles"].items()}
        return Report(troubles, stored["sync_problem"], stored["failure"])
    except (AttributeError, KeyError, TypeError):
        return Report()


def _path(state_folder: Path) -> Path:
    return state_folder / "daemon" / "report.json"
