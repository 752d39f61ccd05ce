"""`Bridge.tasks`: every operation on tasks."""

import builtins
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

from agent_bridge.client.guards import secrets
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.config import env, method_call
from agent_bridge.presentation import plain, presence_text
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.states import Activity
from agent_bridge.system import clock

from . import arguments, counts, moves, result_readers, task_files, waiting
from .lifecycle import DEFAULT_BOARD, FoldedTask, TaskState
from .moves import Request
from .records import Task, to_task
from .store import Store, TaskFilter
from .task_files import FilePaths


class Tasks:
    """The bridge's task board, as one peer sees it. All its state is in the journal, so any thread may call it.

    A task is named by its id, or by any start of it that no other has. A peer is named by its role or its id.

    Each move returns the task as it is afterwards. Without the relay, a move raises `SavedForLater` and goes by itself
    when the relay is back, and reading gives the board as it was last seen.
    """

    def __init__(self, mailbox: Mailbox, hops: int | None = None) -> None:
        """`hops` is how many requests have led to the tasks that this creates. By default the environment says."""
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self._store = Store(mailbox.peer_dir)
        self._hops = env.hops(mailbox.peer_dir.context) if hops is None else hops
        self._file_warnings: list[str] = []

    def create(
        self,
        title: str,
        body: str = "",
        *,
        to: str | None = None,
        priority: str = "medium",
        after: Iterable[str] = (),
        tags: Iterable[str] = (),
        due: datetime | timedelta | None = None,
        board: str = DEFAULT_BOARD,
        thread: str | None = None,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Task:
        """Create a task. Without `to`, it waits for a coordinator to route it, or for `assign`.

        All mail about it is in `thread`. Its `files` go to its assignee and to every peer that is no service, since
        any may come to have the task. `redact` masks the secrets in them.
        """
        fields = arguments.details(
            self._peer_dir, title=title, body=body or None, priority=priority, tags=tags, due=due, board=board
        )
        outage = self._sync_before_move()
        fields["hops"] = method_call.hops(self._peer_dir.peer_id) or self._hops or None
        fields["to"] = arguments.assignee(self._peer_dir, to) if to else None
        fields["after"] = arguments.prerequisites(self._peer_dir, self._store, after)
        slug = self._thread(thread)
        people = [one.id for one in self._peer_dir.roster().present if not one.service]
        assignee = fields["to"]
        readers = [str(peer) for peer in (*people, assignee) if peer not in (None, self._peer_dir.peer_id)]
        if files := list(files):
            moves.rehearse(self._mailbox.outbox, self._request_with_due("create", None, fields, due))
        with self._files_sent(files, {"task": title}, readers, slug, redact=redact) as files_message:
            fields |= {"thread": slug, "files": files_message}
            return self._make(self._request_with_due("create", None, fields, due), outage)

    def ack(self, task: str) -> Task:
        """Say, as its assignee, that this peer has seen a task."""
        return self._move("ack", task)

    def start(self, task: str) -> Task:
        """Say, as its assignee, that this peer is working on a task that it has acknowledged."""
        return self._move("start", task)

    def complete(
        self, task: str, result: str = "", *, thread: str | None = None, files: FilePaths = (), redact: bool = False
    ) -> Task:
        """Say, as its assignee, that a task which this peer started is done.

        The result and its `files` reach the task's source in `thread`, or else in the task's own.
        """
        outage = self._sync_before_move()
        current = self._find(task)
        slug = self._thread(thread)
        # A move that the board is about to refuse, or that repeats a saved one, should send no files.
        if current.state is not TaskState.PROCESSING or current.assignee != self._peer_dir.peer_id:
            files = ()
        if files := list(files):
            moves.rehearse(self._mailbox.outbox, Request("complete", current.id, {"text": result or None}))
        readers = result_readers.of(self._store, self._peer_dir.roster(), current, self._peer_dir.peer_id) or ["*"]
        about = {"task": names.short(current.id)}
        with self._files_sent(files, about, readers, slug or current.thread, redact=redact) as files_message:
            fields = {"text": result or None, "thread": slug, "files": files_message}
            return self._make(Request("complete", current.id, fields), outage)

    def close(self, task: str) -> Task:
        """Accept a complete task, as its source. It is no error if a coordinator has closed it already."""
        try:
            return self._move("close", task)
        except BridgeError as error:
            if error.code != "task_refused":
                raise
            current = self._find(task)
            closing = current.last_step("close")
            if closing and current.source == self._peer_dir.peer_id and closing.by != current.source:
                return self._to_task(current)
            raise

    def block(self, task: str, reason: str = "") -> Task:
        """Say that a task cannot go on. Its deadlines stop."""
        return self._move("block", task, reason)

    def unblock(self, task: str, note: str = "") -> Task:
        """Put a blocked task back in the state that it was in."""
        return self._move("unblock", task, note)

    def cancel(self, task: str, reason: str = "") -> Task:
        """Call a task off, as its source. Its assignee is told to stop."""
        cancelled = self._move("cancel", task, reason)
        task_files.stop_large_ones(self._mailbox, cancelled.files_message)
        return cancelled

    def archive(self, task: str) -> Task:
        """Take a finished task off the board, as its source."""
        return self._move("archive", task)

    def comment(self, task: str, text: str) -> Task:
        """Add to a task's history. Any peer may, and it wakes nobody."""
        if not text.strip():
            raise BridgeError("usage", "The comment is empty.", "Give its text.")
        return self._move("comment", task, text)

    def assign(self, task: str, to: str) -> Task:
        """Give a task to a peer, as its source. One that had it is told to stop."""
        outage = self._sync_before_move()
        task_id = self._find(task).id
        return self._make(Request("assign", task_id, {"to": arguments.assignee(self._peer_dir, to)}), outage)

    def update(
        self,
        task: str,
        *,
        title: str | None = None,
        body: str | None = None,
        priority: str | None = None,
        tags: Iterable[str] | None = None,
        due: datetime | timedelta | None = None,
        board: str | None = None,
    ) -> Task:
        """Change an open task, as its source. What is None stays, and `due=timedelta(0)` takes the due time away."""
        fields = arguments.details(
            self._peer_dir, title=title, body=body, priority=priority, tags=tags, due=due, board=board
        )
        if all(value is None for value in fields.values()):
            fix = "Give a title, body, priority, tag, due or board."
            raise BridgeError("usage", "There is nothing to change.", fix)
        outage = self._sync_before_move()
        return self._make(self._request_with_due("update", self._find(task).id, fields, due), outage)

    def link(self, task: str, after: Iterable[str], *, remove: bool = False) -> Task:
        """Make a task wait for others, or with `remove`, no longer wait for them."""
        outage = self._sync_before_move()
        task_id = self._find(task).id
        if remove:
            others = tuple(other.id for other in arguments.tasks(self._peer_dir, self._store, after))
        else:
            others = arguments.prerequisites(self._peer_dir, self._store, after)
        if not others:
            raise BridgeError("usage", "No task is named for it to wait for.", "Give --after TASK.")
        return self._make(Request("unlink" if remove else "link", task_id, {"after": others}), outage)

    def get(self, task: str) -> Task:
        """Return a task with its history."""
        self._sync_before_read()
        return self._to_task(self._find(task))

    def list(
        self,
        *,
        board: str | None = None,
        state: str | None = None,
        assignee: str | None = None,
        priority: str | None = None,
        tag: str | None = None,
        archived: bool = False,
        n: int | None = 100,
    ) -> builtins.list[Task]:
        """Return the open tasks by priority and age, and then the rest, newest first. `state` may also be `open`."""
        self._sync_before_read()
        wanted = TaskFilter(
            board=names.slug(board, "board") if board else None,
            priority=arguments.checked_priority(priority) if priority else None,
            tag=names.slug(tag, "tag") if tag else None,
            states=arguments.states(state) if state else None,
            assignees=arguments.peers_past_or_present(self._peer_dir, assignee) if assignee else None,
            archived=archived,
        )
        return [self._to_task(task) for task in self._store.matching(wanted, n)]

    def boards(self, new: str | None = None) -> dict[str, dict[str, int]]:
        """Return how many tasks each board has in each state.

        `new` first makes an empty board. Naming a board in a task makes it too.
        """
        if new:
            self._make_board(new)
        else:
            self._sync_before_read()
        return counts.by_board(self._store)

    def stats(self, board: str | None = None) -> dict[str, Any]:
        """Return counts of the tasks, and the median time from creation to completion of the last 1,000."""
        self._sync_before_read()
        return counts.stats(self._store, self._peer_dir.roster(), names.slug(board, "board") if board else None)

    def wait(self, task: str, timeout: float = 21_600, *, until_taken: bool = False, fail_fast: bool = False) -> Task:
        """Block until a task is complete, closed, cancelled or blocked by another peer, and return it.

        The listener is not woken for that. With `until_taken`, it is enough that the assignee has made any move.
        Otherwise a failure that the coordinator is going to retry does not end the wait.

        With `fail_fast`, it raises `task_stranded` once a task that this one waits for, directly or through others, is
        cancelled or has failed for good. Without that it waits on, since someone may yet step in.
        """
        self._sync_before_read()
        found = self._find(task)
        ended = waiting.for_outcome(self._mailbox, found, timeout, until_taken=until_taken, fail_fast=fail_fast)
        return self._to_task(ended)

    def watch(
        self, timeout: float = 21_600, *, since: int | None = None, check: Callable[[], None] = lambda: None
    ) -> tuple[builtins.list[Task], int]:
        """Block until tasks change. Returns them, and what to pass as `since` next time so as to miss nothing.

        `check` is called as it waits, and may raise to give up.
        """
        if since is None:
            self._sync_before_read()
            since = self._store.last_change()
        return waiting.for_changes(self._mailbox, since, timeout, check)

    def cautions(self, task: Task | None = None) -> builtins.list[str]:
        """Return warnings about the last call: the board may be out of date, or `task`'s assignee is not listening."""
        warnings = self._file_warnings
        self._file_warnings = []
        if failure := self._mailbox.engine.last_failure:
            warnings.append(f"The board may be out of date. {failure}")
        if task and task.assignee and task.assignee != self._peer_dir.peer_id:
            roster = self._peer_dir.roster()
            peer = self._mailbox.peer(task.assignee)
            if peer.presence not in (Activity.LISTENING, Activity.WORKING):
                warnings.append(f"{plain.label(roster, peer.peer_id)}: {presence_text.of_peer(peer)}.")
        return warnings

    def _sync_before_read(self) -> None:
        self._mailbox.engine.try_sync()
        self._mailbox.engine.inbound.run_handlers()

    def _sync_before_move(self) -> Unreachable | None:
        """Bring the board up to date, and return the outage if the relay cannot be reached."""
        self._peer_dir.require_membership()
        outage = None
        try:
            self._mailbox.engine.sync(presence=True)
        except Unreachable as error:
            outage = error
        self._mailbox.engine.inbound.run_handlers()
        return outage

    def _move(self, verb: str, task: str, text: str = "") -> Task:
        outage = self._sync_before_move()
        fields = {"text": text} if text else {}
        return self._make(Request(verb, self._find(task).id, fields), outage)

    def _make(self, request: Request, outage: Unreachable | None) -> Task:
        task_id = moves.make(self._mailbox, request, outage)
        return self._to_task(self._find(task_id))

    def _thread(self, typed: str | None) -> str | None:
        secrets.refuse_in_labels(self._peer_dir, [typed])
        return names.slug(typed, "thread") if typed else None

    def _files_sent(
        self, files: FilePaths, about: dict[str, str], to: builtins.list[str], thread: str | None, *, redact: bool
    ) -> AbstractContextManager[str | None]:
        return task_files.sent_ahead(
            self._mailbox, files, about, to, thread, redact=redact, warnings=self._file_warnings
        )

    def _make_board(self, typed: str) -> None:
        secrets.refuse_in_labels(self._peer_dir, [typed])
        outage = self._sync_before_move()
        name = names.slug(typed, "board")
        if name not in counts.by_board(self._store):
            moves.make(self._mailbox, Request("board", None, {"board": name}), outage)

    def _request_with_due(
        self, verb: str, task_id: str | None, fields: Mapping[str, object], due: datetime | timedelta | None
    ) -> Request:
        """Return a request in which a due time that is a span counts from now. Sync first, for the relay's clock."""
        due_in = due // timedelta(milliseconds=1) if isinstance(due, timedelta) else None
        if due_in:
            fields = {**fields, "due": clock.bounded(self._peer_dir.journal.now_for_peers() + due_in)}
        return Request(verb, task_id, fields, due_in)

    def _find(self, prefix: str) -> FoldedTask:
        return arguments.task(self._peer_dir, self._store, prefix)

    def _to_task(self, task: FoldedTask) -> Task:
        return to_task(self._store, self._peer_dir.roster(), task)
