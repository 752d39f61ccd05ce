"""A folder's processes as `ps` and `up` print them."""

from collections.abc import Sequence
from itertools import groupby

from agent_bridge.daemon.listing import Row
from agent_bridge.presentation import wording
from agent_bridge.system.context import Context
from agent_bridge.system.process_states import ProcessState

from .output import next_step, styled

_STYLES = {ProcessState.RUNNING: "", ProcessState.DOWN: "dim", ProcessState.DEAD: "red", ProcessState.CRASH_LOOP: "red"}


def process_lines(context: Context, rows: Sequence[Row], *, with_folders: bool = False) -> list[str]:
    """Return a line for each process, in columns, and one more for each problem."""
    cells = {row: _cells(context, row) for row in rows}
    widths = [max(map(len, column)) for column in zip(*cells.values(), strict=True)]
    lines: list[str] = []
    for folder, group in groupby(rows, key=lambda row: row.folder):
        if with_folders:
            lines.append(styled(wording.escape(str(folder)), "bold"))
        for row in group:
            line = "  ".join(cell.ljust(width) for cell, width in zip(cells[row], widths, strict=True) if width)
            lines.append(styled(line.rstrip(), _STYLES.get(row.state, "yellow")))
            if row.problem:
                lines.append(f"  {wording.escape(row.problem)}")
    if not with_folders and any(
        row.state in (ProcessState.DOWN, ProcessState.DEAD) and not row.problem for row in rows
    ):
        lines.append(next_step("agent-bridge up"))
    return lines or [
        "Nothing is running." if with_folders else "Nothing is running here. For every folder: agent-bridge ps --all"
    ]


def _cells(context: Context, row: Row) -> list[str]:
    return [
        row.name,
        row.state.replace("_", " "),
        f"pid {row.pid}" if row.pid else "",
        wording.size(row.memory) if row.memory else "",
        f"port {row.port}" if row.port else "",
        f"restarts {row.restarts}" if row.restarts else "",
        wording.escape(context.shown(row.log)),
    ]
