"""Owing a delegated task's outcome to a URL. The URL stays in the caller's journal: no peer sees or sets it.

The folder's daemon does the posting. Where none runs, `callback_poster.py` does, for as long as a callback is owed.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.agents.urls import is_http_url
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config.caller import own_agent
from agent_bridge.protocol.errors import BridgeError, SavedForLater
from agent_bridge.system import files, sandbox
from agent_bridge.system.background import Background

from .store import CallbackStore

if TYPE_CHECKING:
    from agent_bridge.tasks.records import Task

_POSTER = "agent_bridge.agents.hub.callback_poster"


def process_of(peer_dir: PeerDir) -> Background:
    return Background(peer_dir.path, "callbacks", peer_dir.context)


def secret_path(peer_dir: PeerDir) -> Path:
    """Return the file with the secret that signs this peer's callbacks."""
    return peer_dir.path / "callback-secret.json"


def create_task(peer_dir: PeerDir, url: str, create: Callable[[], "Task"]) -> "Task":
    """Call `create`, and have the outcome of the task that it makes posted to a URL."""
    if own_agent(peer_dir.context) or sandbox.is_present(peer_dir.context.env):
        # A runner acts on what peers write, and a sandbox would end the process that does the posting.
        cause = "A callback cannot be set by an agent's runner or in a sandbox."
        raise BridgeError("callback_refused", cause, "Leave it out.")
    if not is_http_url(url):
        raise BridgeError("bad_url", "The callback is not a URL.", "Give one such as http://127.0.0.1:9000/done.")
    try:
        task = create()
    except SavedForLater as saved:
        _owe(peer_dir, saved.id, url)
        raise
    _owe(peer_dir, task.id, url)
    return task


def are_owed(peer_dir: PeerDir) -> bool:
    """Tell whether any callback is yet to be posted. Once the peer has ended, no other task of its ever will."""
    if not process_of(peer_dir).status_file.exists():
        return False
    store = CallbackStore(peer_dir.journal)
    return store.has_retries() if peer_dir.state.is_drained else not store.is_empty()


def resume(peer_dir: PeerDir) -> None:
    """Start the process that posts callbacks, if any is owed and neither that nor the daemon is running."""
    process = process_of(peer_dir)
    if not process.status_file.exists() or peer_dir.ended or sandbox.is_present(peer_dir.context.env):
        return
    if peer_dir.has_daemon():
        return
    with process.alone():
        if not CallbackStore(peer_dir.journal).is_empty() and not process.pid():
            process.start(_POSTER, [str(peer_dir.state_dir.path), peer_dir.peer_id])


def _owe(peer_dir: PeerDir, task_id: str, url: str) -> None:
    chosen = peer_dir.context.env.get("AGENT_BRIDGE_CALLBACK_SECRET")
    if chosen or not files.read_json(secret_path(peer_dir)).get("secret"):
        files.write_json(secret_path(peer_dir), {"secret": chosen or os.urandom(32).hex()})
    CallbackStore(peer_dir.journal).add(task_id, url)
    # That the status file exists is how later commands know to look for callbacks.
    process_of(peer_dir).update()
    resume(peer_dir)
