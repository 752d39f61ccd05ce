"""The programs and services that do an agent's thinking, behind one interface: a `Turn` in, a `Reply` out.

`table.py` has a row for each runner, and the module with the runner's name has its `run` function.
`docs/extending.md` shows how to add one.
"""

from collections.abc import Callable
from importlib import import_module

from . import memory_tools
from .table import RUNNERS, Writes, can_be_read_only, choices, help_for, in_words, is_embedded, is_plain, using, writing
from .turn import RUN_ID, Reply, SessionLost, Transient, Turn

__all__ = [
    "RUNNERS",
    "RUN_ID",
    "Reply",
    "SessionLost",
    "Transient",
    "Turn",
    "Writes",
    "can_be_read_only",
    "choices",
    "help_for",
    "in_words",
    "is_embedded",
    "is_plain",
    "run",
    "using",
    "writing",
]


def run(turn: Turn) -> Reply:
    """Give a turn to the runner that its settings name, and return the reply."""
    runner = RUNNERS[turn.settings.runner]
    if runner.has_memory_tools:
        turn = turn._replace(memory_server=memory_tools.server_for(turn))
    # Only the module that this agent uses is loaded, since a hundred agents may be running.
    module = import_module(f"{__name__}.{runner.name}")
    run_turn: Callable[[Turn], Reply] = module.run
    return run_turn(turn)
