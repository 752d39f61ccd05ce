"""`Bridge.tasks`: every operation on tasks. Looking works offline, and a move made offline goes later."""

import builtins
import re
import statistics
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from agent_bridge.client import addressing, overview, plain, tuning, wording
from agent_bridge.client.claims import Claim
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Home
from agent_bridge.client.guards import secrets
from agent_bridge.client.watch import TICK_SECONDS
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.errors import BridgeError, TimedOut, Unreachable
from agent_bridge.system import clock

from . import follow, moves
from .appointment import is_appointed
from .events import BOARD, LIST_ITEMS, PRIORITIES, TITLE_CHARACTERS
from .lifecycle import DEFAULT_BOARD, DONE, OPEN, STATES, State
from .records import Task, to_task
from .store import IS_OPEN, Store


class Tasks:
    """A task is named by its id, or any start of it that no other has. A peer is named by its role or id."""

    def __init__(self, courier: Courier, hops: int | None = None) -> None:
        self._hops = tuning.hops() if hops is None else hops
        self._courier, self._home, self._store = courier, courier.home, Store(courier.home)
        self._outage: Unreachable | None = None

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
    ) -> Task:
        """Without `to`, it waits for a coordinator to route it, or for `assign`."""
        details = _details(self._home, title, body, priority, tags, due, board)
        self._sync()
        details["hops"] = self._hops or None
        return self._make("create", None, due, **details, to=to and self._assignee(to), after=self._earlier(after))

    def ack(self, task: str) -> Task:
        return self._make("ack", self._fresh(task))

    def start(self, task: str) -> Task:
        return self._make("start", self._fresh(task))

    def complete(self, task: str, result: str = "") -> Task:
        return self._make("complete", self._fresh(task), text=result)

    def close(self, task: str) -> Task:
        """One that a coordinator has closed for this peer counts as done."""
        found = self._fresh(task)
        try:
            return self._make("close", found)
        except BridgeError as error:
            now = self._find(found.id)
            closer = next((step.by for step in now.steps if step.verb == "close" and not step.refused), now.source)
            if error.code != "task_refused" or now.source != self._home.peer_id or closer == now.source:
                raise
            return self._record(now)

    def block(self, task: str, reason: str = "") -> Task:
        return self._make("block", self._fresh(task), text=reason)

    def unblock(self, task: str, note: str = "") -> Task:
        return self._make("unblock", self._fresh(task), text=note)

    def cancel(self, task: str, reason: str = "") -> Task:
        return self._make("cancel", self._fresh(task), text=reason)

    def archive(self, task: str) -> Task:
        return self._make("archive", self._fresh(task))

    def comment(self, task: str, text: str) -> Task:
        if not text.strip():
            raise BridgeError("usage", "The comment is empty.", "Give its text.")
        return self._make("comment", self._fresh(task), text=text)

    def assign(self, task: str, to: str) -> Task:
        return self._make("assign", self._fresh(task), to=self._assignee(to))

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
        """What is None stays. `due=timedelta(0)` takes the due time away."""
        details = _details(self._home, title, body, priority, tags, due, board)
        if all(value is None for value in details.values()):
            raise BridgeError(
                "usage", "There is nothing to change.", "Give a title, body, priority, tag, due or board."
            )
        return self._make("update", self._fresh(task), due, **details)

    def link(self, task: str, after: Iterable[str], *, remove: bool = False) -> Task:
        """Make it wait for other tasks, or with `remove`, no longer."""
        found = self._fresh(task)
        others = tuple(self._find(one).id for one in _several(after)) if remove else self._earlier(after)
        if not others:
            raise BridgeError("usage", "No task is named for it to wait for.", "Give --after TASK.")
        return self._make("unlink" if remove else "link", found, after=others)

    def get(self, task: str) -> Task:
        self._look()
        return self._record(self._find(task))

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
        """The open ones by priority and age, then the rest, newest first. `state` may also be `open`."""
        self._look()
        where = {"archived = ?": archived, "board = ?": board and names.slug(board, "board")}
        where["priority = ?"] = priority and _one_of(priority, PRIORITIES, "priority")
        where["instr(tags, ?)"] = tag and f" {names.slug(tag, 'tag')} "
        if state:
            wanted = _one_of(state, ("open", *STATES), "state")
            where["instr(?, ' ' || state || ' ')"] = f" {' '.join(OPEN) if wanted == 'open' else wanted} "
        if assignee:
            where["instr(?, assignee)"] = " ".join(self._ever(assignee))
        given = {condition: value for condition, value in where.items() if value not in (None, "")}
        most = -1 if n is None else min(n, 2**62)
        return list(map(self._record, self._store.select(" AND ".join(given), *given.values(), most=most)))

    def boards(self, new: str | None = None) -> dict[str, dict[str, int]]:
        """How many tasks each has in each state. `new` first makes an empty one; so does naming it in a task."""
        secrets.refuse_in_labels(self._home, [new])
        self._sync() if new else self._look()
        db = self._store.db
        named = db.column(f"SELECT task FROM task_events WHERE task GLOB '{BOARD}*'")
        found: dict[str, dict[str, int]] = {name.removeprefix(BOARD): {} for name in named}
        for board, state, count in db.rows("SELECT board, state, count(*) FROM tasks WHERE NOT archived GROUP BY 1, 2"):
            found.setdefault(board, {})[state] = count
        if new and (name := names.slug(new, "board")) not in found:
            moves.make(self._courier, self._outage, "board", None, {"board": name})
            found[name] = {}
        return dict(sorted(found.items()))

    def stats(self, board: str | None = None) -> dict[str, Any]:
        """Counts, and the median time from creation to completion of the last 1,000."""
        self._look()
        store, roster = self._store, self._home.roster()
        on_board, name = "ifnull(?, board) = board", board and names.slug(board, "board")
        states, held = store.tally("state", on_board, name), store.tally("assignee", f"{on_board} AND {IS_OPEN}", name)
        done = store.select(f"{on_board} AND state IN {DONE}", name, most=1000)
        spans = [s.at - t.created_at for t in done for s in t.steps if s.verb == "complete" and not s.refused]
        return {
            "total": states.total(),
            "open": held.total(),
            "states": {state: states[state] for state in STATES if states[state]},
            "open_by_priority": dict(store.tally("priority", f"{on_board} AND {IS_OPEN}", name)),
            "open_by_assignee": {plain.label(roster, peer): count for peer, count in held.items() if peer},
            "median_seconds_to_complete": round(statistics.median(spans) / 1000, 1) if spans else None,
        }

    def wait(self, task: str, timeout: float = 21_600, *, until_taken: bool = False) -> Task:
        """Block until it is complete, closed, cancelled, or blocked by another peer, and keep that from the listener.

        With `until_taken`, it is enough that the assignee has made any move.
        """
        self._look()
        found, journal = self._find(task), self._home.journal
        created = self._store.db.value("SELECT message FROM task_events WHERE id = ?", found.steps[0].event)

        def has_ended(now: State) -> bool:
            blockers = [step.by for step in now.steps if step.verb == "block" and not step.refused]
            if now.state == "blocked":
                return blockers[-1] != self._home.peer_id
            return now.state not in (OPEN[:2] if until_taken else OPEN)

        with Claim(self._courier) as claim:
            journal.db.run("UPDATE messages SET claim = ? WHERE id = ? AND direction = 'out'", claim.token, created)
            ended = claim.until(lambda: next(filter(has_ended, [self._find(found.id)]), None), timeout, TICK_SECONDS)
            if not ended:
                now, again = self._find(found.id), self._home.command(f"task wait {names.short(found.id)}")
                cause = f"{names.short(now.id)} is still {now.state} after {wording.span(timeout * 1000)}."
                raise TimedOut("timeout", cause, f"This is normal. Wait again: {again}")
            if not until_taken:
                journal.mark_read(journal.db.column("SELECT id FROM messages WHERE reply_to = ? AND derived", created))
        return self._record(ended)

    def watch(
        self, timeout: float = 21_600, *, since: int | None = None, check: Callable[[], None] = lambda: None
    ) -> tuple[builtins.list[Task], int]:
        """Block until tasks change. Returns them, and what to pass as `since` so as to miss nothing.

        `check` is called as it waits, and may raise to give up.
        """
        store = self._store
        if since is None:
            self._look()
        mark = store.last_change() if since is None else min(since, 2**62)

        def changed() -> tuple[builtins.list[Task], int] | None:
            with store.db.transaction():
                found = store.select("changed > ?", mark, order="changed")
                return (list(map(self._record, found)), store.last_change()) if found else None

        with Claim(self._courier, check) as claim:
            if not (news := claim.until(lambda: store.last_change() > mark and changed(), timeout, TICK_SECONDS)):
                raise TimedOut("timeout", f"No task changed in {wording.span(timeout * 1000)}.", "This is normal.")
        return news

    def cautions(self, task: Task | None = None) -> builtins.list[str]:
        """After a call: that the board may be out of date, or that this task's assignee will not hear of it yet."""
        courier, roster = self._courier, self._home.roster()
        found = [f"The board may be out of date. {courier.failure}"] if courier.failure else []
        if task and task.assignee and task.assignee != self._home.peer_id:
            peer = overview.peer(courier, roster.members[task.assignee])
            found += [] if peer.listening else [f"{plain.label(roster, peer.peer_id)} is {plain.presence(peer)}."]
        return found

    def _look(self) -> None:
        self._courier.try_sync()
        follow(self._home)

    def _sync(self) -> None:
        self._home.require_membership()
        self._outage = None
        try:
            self._courier.sync(presence=True)
        except Unreachable as error:
            self._outage = error
        follow(self._home)

    def _fresh(self, task: str) -> State:
        self._sync()
        return self._find(task)

    def _make(
        self, verb: str, task: State | None, asked_due: datetime | timedelta | None = None, /, **fields: object
    ) -> Task:
        given = {name: value for name, value in fields.items() if value != "" or (verb, name) == ("update", "body")}
        due_in = asked_due // timedelta(milliseconds=1) if isinstance(asked_due, timedelta) else None
        if due_in:
            # Only now has the relay been asked, and so is its clock known.
            given["due"] = clock.bounded(self._home.journal.now_for_peers() + due_in)
        task_id = moves.make(self._courier, self._outage, verb, task and task.id, given, due_in)
        return self._record(self._find(task_id))

    def _record(self, task: State) -> Task:
        return to_task(self._store, self._home.roster(), task)

    def _find(self, prefix: str) -> State:
        start, found = "task_" + prefix.strip().lower().removeprefix("task_"), []
        if re.fullmatch(r"task_[0-9a-z]+", start):
            found = self._store.select("id >= ? AND id < ?", start, start + "~", most=2, order="id")
        if len(found) > 1:
            raise BridgeError("ambiguous_task", f"Several ids start with {start}.", "Give more of it.")
        if not found:
            raise BridgeError("unknown_task", "No task has that id.", f"See the ids: {self._home.command('task list')}")
        return found[0]

    def _earlier(self, after: Iterable[str]) -> tuple[str, ...]:
        tasks = list(map(self._find, _several(after)))
        for task in (task for task in tasks if task.state == "cancelled"):
            raise BridgeError("task_refused", f"{names.short(task.id)} is cancelled.", "Leave it out of --after.")
        return tuple(dict.fromkeys(task.id for task in tasks))

    def _assignee(self, wanted: str) -> str:
        home, roster = self._home, self._home.roster()
        try:
            found = addressing.find(home, roster, wanted)
        except BridgeError:
            if home.peer_id not in self._ever(wanted):
                raise
            return home.peer_id
        if len(found) > 1:
            ids = ", ".join(names.short(member.id) for member in found)
            raise BridgeError(
                "ambiguous_peer", "A task has one assignee, and several have that role.", f"Name one: {ids}"
            )
        if is_appointed(self._home, found[0]):
            raise BridgeError("bad_assignee", "A coordinator does no tasks.", "Leave out --to, and it routes the task.")
        return found[0].id

    def _ever(self, wanted: str) -> builtins.list[str]:
        key, members = wanted.lower(), self._home.roster().members.values()
        with suppress(BridgeError):
            key = names.slug(wanted, "role")
        found = [m.id for m in members if m.role == key or (key.startswith("peer_") and m.id.startswith(key))]
        return found or [member.id for member in addressing.find(self._home, self._home.roster(), wanted)]


def _details(
    home: Home,
    title: str | None,
    body: str | None,
    priority: str | None,
    tags: Iterable[str] | None,
    due: datetime | timedelta | None,
    board: str | None,
) -> dict[str, object]:
    title = title and " ".join(title.split())
    if title is not None and not 0 < len(title) <= TITLE_CHARACTERS:
        raise BridgeError("bad_title", f"A title is 1 to {TITLE_CHARACTERS} characters.", "Put the rest in the body.")
    tags = None if tags is None else _several(tags)
    secrets.refuse_in_labels(home, [board, *(tags or ())])
    due_at = None
    if isinstance(due, timedelta):
        due_at = clock.now_ms() + due // timedelta(milliseconds=1) if due else 0
    elif due:
        with suppress(ValueError, OverflowError, OSError):
            due_at = clock.to_ms(due if due.tzinfo else due.astimezone())
    if due and not clock.now_ms() - limits.MINUTE_MS < (due_at or 0) <= limits.LATEST_MS:
        raise BridgeError("bad_due", "The due time is in the past, or too far ahead.", "Give one such as 4h or 2d.")
    return {
        "title": title,
        "body": body,
        "priority": None if priority is None else _one_of(priority, PRIORITIES, "priority"),
        "tags": None if tags is None else tuple(dict.fromkeys(names.slug(t, "tag") for t in tags if t)),
        "due": due_at,
        "board": None if board is None else names.slug(board, "board"),
    }


def _several(given: Iterable[str]) -> list[str]:
    items = [given] if isinstance(given, str) else list(given)
    if len(items) > LIST_ITEMS:
        raise BridgeError("too_many", f"The limit is {LIST_ITEMS} tags or links at a time.", "Give fewer.")
    return items


def _one_of(typed: str, choices: tuple[str, ...], what: str) -> str:
    if (word := typed.strip().lower().replace("-", "_")) not in choices:
        raise BridgeError(f"bad_{what}", f"There is no such {what}.", f"Use one of: {', '.join(choices)}.")
    return word
