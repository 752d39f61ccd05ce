"""Posting delegated tasks' outcomes, in a thread of the daemon, or where none runs, as a process of its own."""

import hmac
import json
import logging
import sys
import threading
import time

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.client.sync.http import posts
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.system import backoff, clock, files, locks
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.coordinator import pending_retry
from agent_bridge.tasks.handler import MAILBOXES
from agent_bridge.tasks.lifecycle import DONE, FoldedTask, TaskState
from agent_bridge.tasks.store import Store

from . import callbacks
from .store import Callback, CallbackStore

log = logging.getLogger("agent_bridge.callbacks")

_HAS_OUTCOME = (*DONE, TaskState.CANCELLED, TaskState.BLOCKED)
# With these, the first pause is about a second, and the tries take about nine hours in all.
_TRIES = 16
_FIRST_PAUSE_SECONDS = 4 / 3
_LONGEST_PAUSE_SECONDS = 8 * 3600
_POST_SECONDS = 15
_TICK_SECONDS = 0.25
_DAEMON_TICK_SECONDS = 0.5


class CallbackPoster:
    """Posts one peer's callbacks as their tasks end. Only one thread may call it."""

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._process = callbacks.process_of(peer_dir)
        self._owed = CallbackStore(peer_dir.journal)
        self._tasks = Store(peer_dir)

    def post_while_owed(self, stopped: threading.Event) -> None:
        """Post for the daemon, which fetches the mail. A poster's process that was running first is left to it."""
        lock = locks.Lock(self._process.lock)
        if not lock.acquire():
            return
        try:
            # The pid of a process that has ended would seem to be the lock's holder.
            self._process.update(pid=0)
            while not stopped.is_set():
                # This is read before the posts, so that a task that ended just before its bridge did is not missed.
                is_last_round = not callbacks.are_owed(self._peer_dir)
                self._post_those_due()
                if is_last_round:
                    return
                stopped.wait(_DAEMON_TICK_SECONDS)
        finally:
            lock.release()

    def run(self) -> None:
        """Be the poster's process, until no callback is owed."""
        peer_dir = self._peer_dir
        with self._process.held(), MAILBOXES.open(peer_dir).claim() as claim:
            self._process.ready()
            while True:
                peer_dir.require_folder()
                self._post_those_due()
                if self._retire_if_idle():
                    return
                if not peer_dir.ended:
                    claim.keep_fetching()
                elif not self._owed.has_retries():
                    # No other task will ever end.
                    return
                time.sleep(_TICK_SECONDS)

    def _post_those_due(self) -> None:
        for callback in self._owed.not_postponed(clock.now_ms()):
            task = self._tasks.get(callback.task_id)
            if task and (task.state not in _HAS_OUTCOME or pending_retry.is_pending(self._peer_dir, task)):
                continue
            if task is None or self._post(task, callback.url):
                self._owed.remove(callback.task_id)
            else:
                self._postpone_or_give_up(callback)

    def _postpone_or_give_up(self, callback: Callback) -> None:
        task_id = callback.task_id
        failures = callback.failures + 1
        if failures < _TRIES:
            pause = backoff.pause_after(failures, first=_FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS)
            self._owed.postpone(task_id, clock.now_ms() + round(pause * 1000))
            return
        text = f"The callback for {task_id} failed {_TRIES} times, and is given up."
        self._peer_dir.journal.messages.add_notice(f"callback {task_id}", "undelivered", text, wakes=True)
        self._owed.remove(task_id)

    def _retire_if_idle(self) -> bool:
        """Say in the status file that this process is ending if nothing is owed, and return whether it did."""
        if not self._owed.is_empty():
            return False
        # `callbacks.resume` takes the same lock, so a callback that is being added is not missed.
        with self._process.alone():
            if not self._owed.is_empty():
                return False
            self._process.update(pid=0)
            return True

    def _post(self, task: FoldedTask, url: str) -> bool:
        """Post a task's outcome, and return whether the server took it."""
        data = json.dumps(self._outcome_of(task)).encode()
        headers = {"x-agent-bridge-signature": self._signature(data)}
        try:
            with posts.post(url, data, headers, _POST_SECONDS) as (status, _):
                log.info("%s: HTTP %d", task.id, status)
                return 200 <= status < 300
        except Unreachable as error:
            log.info("%s: %s", task.id, error.message)
            return False

    def _outcome_of(self, task: FoldedTask) -> dict[str, object]:
        members = self._peer_dir.roster().members
        is_success = task.state in DONE
        return {
            "taskId": task.id,
            "from": members[task.source].role,
            "to": members[task.assignee].role if task.assignee else None,
            "success": is_success,
            "state": task.state,
            "content": [{"type": "text", "text": task.result if is_success else task.note}],
            "sessionId": task.id,
        }

    def _signature(self, data: bytes) -> str:
        secret = str(files.read_json(callbacks.secret_path(self._peer_dir)).get("secret"))
        sent_at = clock.now_ms() // 1000
        digest = hmac.digest(secret.encode(), f"{sent_at}.".encode() + data, "sha256")
        return f"t={sent_at},v1={digest.hex()}"


def main() -> None:
    state_folder, peer_id = sys.argv[1:3]
    peer_dir = PeerDir(StateDir(state_folder, PROCESS), peer_id)
    callbacks.process_of(peer_dir).run(lambda: CallbackPoster(peer_dir).run())


if __name__ == "__main__":
    main()
