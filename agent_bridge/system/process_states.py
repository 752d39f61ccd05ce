"""The state of a supervised process. It is pure, and `ps` and the state of a persistent agent both go by it."""

from enum import StrEnum
from typing import NamedTuple


class ProcessState(StrEnum):
    RUNNING = "running"
    SUSPENDED = "suspended"
    STARTING = "starting"
    RESTARTING = "restarting"
    """It has ended, and will be started again."""
    CRASH_LOOP = "crash_loop"
    DOWN = "down"
    """`down` has stopped it."""
    DEAD = "dead"
    """It should be running, and nothing is going to start it."""


class Absence(NamedTuple):
    """What is known of a process that its user has asked for, and that is not running."""

    is_crash_loop: bool
    is_down: bool
    is_starting: bool
    is_embedded: bool
    """It lives in the user's own program, which no daemon can start."""
    has_daemon: bool


def of_absent(absence: Absence) -> ProcessState:
    """Decide why a process is not running."""
    if absence.is_crash_loop:
        return ProcessState.CRASH_LOOP
    if absence.is_down:
        return ProcessState.DOWN
    if absence.is_starting:
        return ProcessState.STARTING
    return ProcessState.RESTARTING if absence.has_daemon and not absence.is_embedded else ProcessState.DEAD
