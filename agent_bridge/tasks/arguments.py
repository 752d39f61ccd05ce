"""Checking what a caller gives to `Tasks`, and turning the names in it into ids."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from agent_bridge.client.guards import secrets
from agent_bridge.client.mailbox import addressing
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from .appointment import is_appointed
from .events import LIST_ITEMS, PRIORITIES, TITLE_CHARACTERS
from .lifecycle import OPEN, FoldedTask, TaskState
from .store import Store

Due = datetime | timedelta


def details(
    peer_dir: PeerDir,
    *,
    title: str | None,
    body: str | None,
    priority: str | None,
    tags: Iterable[str] | None,
    due: Due | None,
    board: str | None,
) -> dict[str, object]:
    """Return the fields of a `create` or an `update`. What was not given stays None."""
    one_line = None if title is None else _title(title)
    typed_tags = None if tags is None else _several(tags)
    secrets.refuse_in_labels(peer_dir, [board, *(typed_tags or ())])
    due_at = None if due is None else _due_at(due)
    return {
        "title": one_line,
        "body": body,
        "priority": None if priority is None else checked_priority(priority),
        "tags": None if typed_tags is None else _tags(typed_tags),
        "due": due_at,
        "board": None if board is None else names.slug(board, "board"),
    }


def checked_priority(typed: str) -> str:
    return _one_of(typed, PRIORITIES, "priority")


def states(typed: str) -> tuple[TaskState, ...]:
    """Return the one state with this name, or all those that `open` stands for."""
    name = _one_of(typed, ("open", *TaskState), "state")
    return OPEN if name == "open" else (TaskState(name),)


def task(peer_dir: PeerDir, store: Store, prefix: str) -> FoldedTask:
    """Return the task with an id, or with any start of one that no other task has."""
    start = "task_" + prefix.strip().lower().removeprefix("task_")
    found = store.with_id_prefix(start, most=2) if re.fullmatch(r"task_[0-9a-z]+", start) else []
    if len(found) > 1:
        raise BridgeError("ambiguous_task", f"Several ids start with {start}.", "Give more of it.")
    if not found:
        raise BridgeError("unknown_task", "No task has that id.", f"See the ids: {peer_dir.command('task list')}")
    return found[0]


def tasks(peer_dir: PeerDir, store: Store, prefixes: Iterable[str]) -> list[FoldedTask]:
    return [task(peer_dir, store, prefix) for prefix in _several(prefixes)]


def prerequisites(peer_dir: PeerDir, store: Store, prefixes: Iterable[str]) -> tuple[str, ...]:
    """Return the ids of the tasks that another is to wait for. Raises if one of them is cancelled."""
    found = tasks(peer_dir, store, prefixes)
    for one in found:
        if one.state is TaskState.CANCELLED:
            raise BridgeError("task_refused", f"{names.short(one.id)} is cancelled.", "Leave it out of --after.")
    return tuple(dict.fromkeys(one.id for one in found))


def assignee(peer_dir: PeerDir, wanted: str) -> str:
    """Return the id of the one peer with a role or an id. It is this peer only if no other fits."""
    try:
        found = addressing.find(peer_dir, peer_dir.roster(), wanted)
    except BridgeError:
        if peer_dir.peer_id in peers_past_or_present(peer_dir, wanted):
            return peer_dir.peer_id
        raise
    if len(found) > 1:
        ids = ", ".join(names.short(member.id) for member in found)
        raise BridgeError("ambiguous_peer", "A task has one assignee, and several have that role.", f"Name one: {ids}")
    if is_appointed(peer_dir, found[0]):
        raise BridgeError("bad_assignee", "A coordinator does no tasks.", "Leave out --to, and it routes the task.")
    return found[0].id


def peers_past_or_present(peer_dir: PeerDir, wanted: str) -> list[str]:
    """Return the ids of the peers with a role or an id, including this one and those that have gone."""
    roster = peer_dir.roster()
    key = wanted.lower()
    with suppress(BridgeError):
        key = names.slug(wanted, "role")
    is_id = key.startswith("peer_")
    found = [
        member for member in roster.members.values() if member.role == key or (is_id and member.id.startswith(key))
    ]
    return [member.id for member in found or addressing.find(peer_dir, roster, wanted)]


def _title(typed: str) -> str:
    title = " ".join(typed.split())
    if not 0 < len(title) <= TITLE_CHARACTERS:
        raise BridgeError("bad_title", f"A title is 1 to {TITLE_CHARACTERS} characters.", "Put the rest in the body.")
    return title


def _tags(typed: Iterable[str]) -> tuple[str, ...]:
    slugs = [names.slug(tag, "tag") for tag in typed if tag]
    return tuple(dict.fromkeys(slugs))


def _due_at(due: Due) -> int:
    """Return a due time in milliseconds. An empty span gives zero, which takes a due time away."""
    if not due:
        return 0
    if not isinstance(due, datetime | timedelta):
        raise BridgeError("bad_due", "due must be a datetime or a timedelta.", "Such as timedelta(hours=4).")
    now = clock.now_ms()
    due_at = 0
    if isinstance(due, timedelta):
        due_at = now + due // timedelta(milliseconds=1)
    else:
        # Some dates are too early or too late for the system to place in the local time zone.
        with suppress(ValueError, OverflowError, OSError):
            due_at = clock.to_ms(due if due.tzinfo else due.astimezone())
    if not now - limits.MINUTE_MS < due_at <= limits.LATEST_MS:
        raise BridgeError("bad_due", "The due time is in the past, or too far ahead.", "Give one such as 4h or 2d.")
    return due_at


def _several(given: Iterable[str]) -> list[str]:
    """Return a list of tags or ids. A bare string is one of them, and not one for each character."""
    items = [given] if isinstance(given, str) else list(given)
    if len(items) > LIST_ITEMS:
        raise BridgeError("too_many", f"The limit is {LIST_ITEMS} tags or links at a time.", "Give fewer.")
    return items


def _one_of(typed: str, choices: Sequence[str], what: str) -> str:
    word = typed.strip().lower().replace("-", "_")
    if word not in choices:
        raise BridgeError(f"bad_{what}", f"There is no such {what}.", f"Use one of: {', '.join(choices)}.")
    return word
