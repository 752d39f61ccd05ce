"""Making a move: check it against the board, sign it, send it, and say whether it stood."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.mailbox import cycles
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config.caller import Caller
from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.errors import BridgeError, SavedForLater, Unreachable
from agent_bridge.states import MessageState
from agent_bridge.system import clock

from . import appointment, events, lifecycle, notifications, sharing
from .events import Event
from .lifecycle import FoldedTask, TaskState
from .projection import Projection
from .store import Store

# The assignee's next move in each state.
_NEXT_VERBS = {
    TaskState.IN_TRANSIT: "ack",
    TaskState.ACKNOWLEDGED: "start",
    TaskState.PROCESSING: "complete",
    TaskState.BLOCKED: "unblock",
}


class _Rehearsed(Exception):
    """It rolls back a move that nothing has refused."""


class Request(NamedTuple):
    """A move as it was asked for."""

    verb: str
    task_id: str | None
    fields: Mapping[str, object]
    """The event's other fields."""
    due_in: int | None = None
    """The milliseconds until the due time, if that was given as a span."""

    def digest(self) -> str:
        """Return a value that is the same for a repeat. A due time that was given as a span counts as that span."""
        asked = {**self.fields, "due": None, "due_in": self.due_in} if self.due_in else self.fields
        # A repeat's files, if they went again, are in another message.
        asked = {**asked, "files": None}
        return crypto.digest("task-move", self.verb, self.task_id or "", dump(dict(sorted(asked.items())))).hex()


def record(outbox: Outbox, verb: str, task_id: str | None, at: int, **fields: object) -> Event:
    """Put a move in the outbox and on this peer's board, both or neither. Raises if the board or a guard refuses it."""
    peer_dir = outbox.peer_dir
    store = Store(peer_dir)
    roster = peer_dir.roster()
    written = [value for name, value in fields.items() if isinstance(value, str) and name not in ("to", "files")]
    for text in written:
        body.check(text)
    with peer_dir.journal.transaction():
        head = {"verb": verb, "task": task_id, "at": at, **_place_in_history(store, task_id)}
        signed = events.sign(peer_dir.identity, roster, head | fields)
        is_self_appointed = appointment.is_self_appointed(peer_dir, roster.members[peer_dir.peer_id])
        event = events.read(signed)._replace(self_appointed=is_self_appointed)
        task = store.get(event.task)
        if task:
            _check(peer_dir, store, task, event)
        assignee = event.to or (task.assignee if task else None)
        set_to_work = [assignee] if assignee and events.gives_work(verb, fields) else []
        sharing.post(outbox, signed, written=written, gives_work_to=set_to_work)
        Projection(outbox).run()
    return event


def rehearse(outbox: Outbox, request: Request) -> None:
    """Raise what the board or a guard here would say to a move, and keep nothing of it."""
    with suppress(_Rehearsed), outbox.peer_dir.journal.transaction():
        record(outbox, request.verb, request.task_id, clock.now_ms(), **request.fields)
        raise _Rehearsed


def make(mailbox: Mailbox, request: Request, outage: Unreachable | None) -> str:
    """Make a move, and return the task's id once the relay has put it in order.

    `outage` is why the caller's own sync has just failed, if it has. The relay is then not waited for a second time.
    Raises `SavedForLater` if the relay cannot be reached.
    """
    peer_dir = mailbox.peer_dir
    peer_dir.require_membership()
    log = Store(peer_dir).log
    if events.gives_work(request.verb, request.fields) and peer_dir.caller is Caller.UNPROMPTED_AGENT:
        # A coordinator may yet route the task to one of the user's agents, which then declines it.
        request = request._replace(fields={**request.fields, "unprompted": True})
    # An agent that hears of an outage tends to try again, and that must not make the move twice.
    repeated = log.unsent_for_request(request.digest())
    event = repeated or record(mailbox.outbox, request.verb, request.task_id, clock.now_ms(), **request.fields)
    cycles.end_rest(peer_dir.journal)
    message_id = log.message_of(event.id)
    outage = outage or _send(mailbox, message_id)
    if outage and message_id and peer_dir.journal.messages.state_of(message_id) is MessageState.LOCAL:
        log.set_request(event.id, request.digest())
        raise _saved_for_later(outage, event, is_repeat=repeated is not None)
    _require_accepted(peer_dir, event)
    return event.task


def _place_in_history(store: Store, task_id: str | None) -> dict[str, object]:
    earlier = events.in_order(store.events(task_id)) if task_id else []
    if earlier:
        return {"previous": earlier[-1].id}
    # The nonce tells apart two tasks that are created alike in one millisecond.
    return {"nonce": os.urandom(6).hex()}


def _check(peer_dir: PeerDir, store: Store, task: FoldedTask, event: Event) -> None:
    short = names.short(task.id)
    if why := lifecycle.refusal(task, event, peer_dir.roster()):
        raise _refused(peer_dir, task, event.verb, why)
    if event.verb in ("ack", "start") and not store.is_confirmed(task.id):
        cause = f"Neither its source nor the host has confirmed {short}, so it may be out of date."
        raise BridgeError("task_waiting", cause, "Leave it. If it still stands, you will be woken when they do.")
    waiting_for = store.waiting_for(task) if event.verb == "start" else []
    if waiting_for:
        cause = f"{short} waits for {', '.join(map(names.short, waiting_for))}."
        raise BridgeError("task_waiting", cause, "You will be woken when it is ready.")
    if event.verb == "link" and any(store.reaches(after, task.id) for after in event.after):
        fix = f"Take a link away first: {peer_dir.command('task link ID --after ID --remove')}"
        raise BridgeError("task_cycle", f"{short} would wait for itself, in a cycle.", fix)


def _send(mailbox: Mailbox, message_id: str | None) -> Unreachable | None:
    """Send a move's message, and return the outage if there is one."""
    try:
        mailbox.engine.flush(until=message_id)
        # Another peer's move may have reached the relay just before this one.
        mailbox.engine.sync()
    except Unreachable as outage:
        return outage
    return None


def _require_accepted(peer_dir: PeerDir, event: Event) -> None:
    """Raise if the relay did not take an event, or if another peer's move came first and rules it out."""
    store = Store(peer_dir)
    if not store.log.is_relayed(event.id):
        peer_dir.require_membership()
        fix = f"See why: {peer_dir.command('inbox')}"
        raise BridgeError("undelivered", f"The {event.verb} did not reach the relay.", fix)
    task = store.get(event.task)
    if task is None:
        return
    why = next((step.refused for step in task.steps if step.event == event.id), None)
    if why:
        # The caller gets the error, so the notice of the same thing need not wake it.
        notice_id = peer_dir.journal.messages.derived_id(notifications.refusal_notice_key(event.id))
        peer_dir.journal.inbox.mark_read([notice_id])
        raise _refused(peer_dir, task, event.verb, why)


def _saved_for_later(outage: Unreachable, event: Event, *, is_repeat: bool) -> SavedForLater:
    saved = f"The {event.verb} of {names.short(event.task)} is saved and will go by itself; do not repeat it."
    if is_repeat:
        saved = f"This is a repeat, and is not made twice. {saved}"
    error = SavedForLater(outage.code, f"{outage.message} {saved}", outage.fix)
    error.id = event.task
    error.thread = None
    return error


def _refused(peer_dir: PeerDir, task: FoldedTask, verb: str, why: str) -> BridgeError:
    short = names.short(task.id)
    is_assignees_move = verb in _NEXT_VERBS.values()
    if is_assignees_move and task.assignee == peer_dir.peer_id and task.state in _NEXT_VERBS:
        fix = f"The next step is: {peer_dir.command(f'task {_NEXT_VERBS[task.state]} {short}')}"
    elif is_assignees_move and peer_dir.peer_id in task.assignees[:-1]:
        fix = f"Stop working on it. Leave what you have with: {peer_dir.command(f'task comment {short} TEXT')}"
    else:
        fix = f"See: {peer_dir.command(f'task show {short}')}"
    return BridgeError("task_refused", f"Cannot {verb} {short}: {why}.", fix)
