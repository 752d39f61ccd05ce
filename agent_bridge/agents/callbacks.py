"""Posting a delegated task's outcome to a URL. That stays in the caller's journal: no peer sees or sets it."""

import hashlib
import hmac
import json
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from agent_bridge.client import transport
from agent_bridge.client.caller import OWN_NAME
from agent_bridge.client.claims import Claim
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.protocol.errors import BridgeError, SavedForLater, Unreachable
from agent_bridge.system import clock, files, sandbox
from agent_bridge.system.background import Background
from agent_bridge.system.database import Database
from agent_bridge.tasks.lifecycle import DONE, State
from agent_bridge.tasks.records import Task
from agent_bridge.tasks.store import Store

from .profile import check_url

log = logging.getLogger("agent_bridge.callbacks")

MIGRATIONS = (
    """
    CREATE TABLE callbacks (
        task TEXT PRIMARY KEY, url TEXT NOT NULL, tries INTEGER NOT NULL, next_at INTEGER NOT NULL
    )
    """,
)
# From a second, doubling: about nine hours in all.
_TRIES = 16
_POST_SECONDS = 15
_TICK_SECONDS = 0.25


def secret_path(home: Home) -> Path:
    return home.path / "callback-secret.json"


def around(home: Home, url: str | None, create: Callable[[], Task]) -> Task:
    """Create the task, and see to its callback."""
    if url is None:
        return create()
    if os.environ.get(OWN_NAME) or sandbox.is_present():
        # A runner acts on what peers write, and a sandbox would end the process that does the posting.
        raise BridgeError(
            "callback_refused", "A callback cannot be set by an agent's runner or in a sandbox.", "Leave it out."
        )
    if not check_url(url):
        raise BridgeError("bad_url", "The callback is not a URL.", "Give one such as http://127.0.0.1:9000/done.")
    try:
        task = create()
    except SavedForLater as saved:
        _expect(home, saved.id, url)
        raise
    _expect(home, task.id, url)
    return task


def resume(home: Home) -> None:
    """Start the process that posts them, if any is owed. It ends once none is."""
    process = Background(home.path, "callbacks")
    if process.card.exists() and not (home.ended or sandbox.is_present()):
        with process.alone():
            if _table(home).value("SELECT 1 FROM callbacks LIMIT 1") and not process.pid():
                process.start("agent_bridge.agents.callbacks", [str(home.folder.path), home.peer_id])


def _expect(home: Home, task_id: str, url: str) -> None:
    chosen = os.environ.get("AGENT_BRIDGE_CALLBACK_SECRET")
    if chosen or not files.read_json(secret_path(home)).get("secret"):
        files.write_json(secret_path(home), {"secret": chosen or os.urandom(32).hex()})
    _table(home).insert("callbacks", task=task_id, url=url, tries=0, next_at=0)
    Background(home.path, "callbacks").update()
    resume(home)


def _table(home: Home) -> Database:
    home.journal.db.migrate("callbacks", MIGRATIONS)
    return home.journal.db


def _post(home: Home, task: State, url: str) -> bool:
    members, sent_at = home.roster().members, str(clock.now_ms() // 1000)
    outcome = {
        "taskId": task.id,
        "from": members[task.source].role,
        "to": task.assignee and members[task.assignee].role,
        "success": task.state in DONE,
        "state": task.state,
        "content": [{"type": "text", "text": task.result if task.state in DONE else task.note}],
        "sessionId": task.id,
    }
    data, secret = json.dumps(outcome).encode(), str(files.read_json(secret_path(home)).get("secret"))
    signature = hmac.new(secret.encode(), f"{sent_at}.".encode() + data, hashlib.sha256).hexdigest()
    try:
        with transport.post(
            url, data, {"x-agent-bridge-signature": f"t={sent_at},v1={signature}"}, _POST_SECONDS
        ) as reply:
            log.info("%s: HTTP %d", task.id, reply[0])
            return 200 <= reply[0] < 300
    except Unreachable as error:
        log.info("%s: %s", task.id, error.message)
        return False


def _serve(home: Home, process: Background) -> None:
    db, store = _table(home), Store(home)
    due = "SELECT task, url, tries FROM callbacks LEFT JOIN tasks ON id = task WHERE next_at <= ?"
    due += " AND (id IS NULL OR state IN (?, ?, ?, ?))"
    with process.held(), Claim(Courier(home)) as claim:
        process.ready()
        while True:
            home.require_folder()
            for task_id, url, tries in db.rows(due, clock.now_ms(), *DONE, "cancelled", "blocked"):
                task = store.get(task_id)
                if task and not _post(home, task, url):
                    if tries + 1 < _TRIES:
                        sql = "UPDATE callbacks SET tries = tries + 1, next_at = ? WHERE task = ?"
                        db.run(sql, clock.now_ms() + 1000 * 2**tries, task_id)
                        continue
                    text = f"The callback for {task_id} failed {_TRIES} times, and is given up."
                    home.journal.add_notice(f"callback {task_id}", "undelivered", text, wakes=True)
                db.run("DELETE FROM callbacks WHERE task = ?", task_id)
            # Under the lock that `resume` takes, so that one that is being added is not missed.
            if not db.value("SELECT 1 FROM callbacks LIMIT 1"):
                with process.alone():
                    if not db.value("SELECT 1 FROM callbacks LIMIT 1"):
                        process.update(pid=0)
                        return
            if home.ended and not db.value("SELECT max(tries) FROM callbacks"):
                return
            if not home.ended:
                claim.until(lambda: None, 0)
            time.sleep(_TICK_SECONDS)


if __name__ == "__main__":
    _home = Home(Folder(Path(sys.argv[1])), sys.argv[2])
    _process = Background(_home.path, "callbacks")
    _process.run(lambda: _serve(_home, _process))
