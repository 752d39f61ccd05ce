"""Whether anyone can see a Codex thread.

A thread lives on for a minute after `/quit`, `/new` or `/clear`, and no hook says so. A wake would run a turn there
that nobody sees.
"""

from agent_bridge.system import processes

from . import codex_server
from .codex_server import AppServer


def view_showing(server: AppServer, thread: str, last_view: str | None) -> str | None:
    """Return the view that shows a loaded thread, or None. It is empty for a client that has never had one."""
    view = server.view_of(thread)
    if view is None:
        return None if last_view else ""
    if not codex_server.is_view_open(view):
        return None
    rivals = [other for other in server.loaded_threads() if other != thread and _shares_view(server, other, view)]
    if not rivals:
        return view
    described = server.describe(thread)
    if described["status"]["type"] == "idle":
        server.unload_if_unwatched(thread)
        return server.view_of(thread)
    # The server will not say in any other state, so the terminal is taken to show the thread that was used last.
    is_left = any(server.describe(other)["createdAt"] >= described["updatedAt"] for other in rivals)
    return None if is_left and described["status"]["type"] != "active" else view


def has_started_afresh(pid: int, thread: str) -> bool:
    """For a Codex that runs its own threads: tell whether it has opened another, in which nothing has been said."""
    paths = processes.open_paths(pid)
    locked = {path.stem for path in paths if path.parent.name == "thread-writer-locks" and path.name[0] != "."}
    recorded = [path.stem for path in paths if path.name.startswith("rollout-")]
    return any(not any(name.endswith(other) for name in recorded) for other in locked - {thread})


def _shares_view(server: AppServer, thread: str, view: str) -> bool:
    # A subagent's thread, and the one that writes a title, are never on the screen in place of the conversation's.
    return server.describe(thread).get("threadSource") == "user" and server.view_of(thread) == view
