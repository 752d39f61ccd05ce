"""Ending a tunnel's program. What is on PATH may be a package manager's shim, with the real program as its child."""

from contextlib import suppress

import psutil

from agent_bridge.system import processes


def end(pid: int, born: float) -> None:
    """End a process and its descendants, if it is still the one that started at `born`."""
    if not pid or processes.birth(pid) != born:
        return
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    processes.end_if_same(pid, born)
