"""Making a move: check it against the board, sign it, send it, and say whether it stood."""

import os
from collections.abc import Mapping

from agent_bridge.client import threads
from agent_bridge.client.caller import Caller
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Home
from agent_bridge.client.guards import own_agents, secrets
from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.errors import BridgeError, SavedForLater, Unreachable
from agent_bridge.system import clock

from . import appointment, events, following, lifecycle, telling
from .events import Event
from .lifecycle import State
from .store import Store

_NEXT = {"in_transit": "ack", "acknowledged": "start", "processing": "complete", "blocked": "unblock"}


def record(home: Home, verb: str, task_id: str | None, at: int, **fields: object) -> Event:
    """Into the outbox and onto this peer's board, both or neither."""
    store, roster = Store(home), home.roster()
    with store.db.transaction():
        earlier = events.in_order(store.events(task_id)) if task_id else []
        # The nonce tells apart two tasks that are created alike in one millisecond.
        head = {"previous": earlier[-1].id} if earlier else {"nonce": os.urandom(6).hex()}
        signed = events.sign(home.identity, roster, {"verb": verb, "task": task_id, "at": at, **head, **fields})
        self_appointed = appointment.is_self_appointed(home, roster.members[home.peer_id])
        event = events.read(signed)._replace(self_appointed=self_appointed)
        if task_id and (task := store.get(task_id)):
            _check(home, store, task, event)
        following.post(home, signed)
        following.Follower(home).run()
    return event


def make(
    courier: Courier,
    outage: Unreachable | None,
    verb: str,
    task_id: str | None,
    fields: Mapping[str, object],
    due_in: int | None = None,
) -> str:
    """Make a move, and return the task's id once the relay has put it in order.

    `outage` is what the look before it met. `due_in` is the span in milliseconds, if the due time was given as one.
    """
    home, store = courier.home, Store(courier.home)
    home.require_membership()
    _screen(home, fields)
    if events.gives_work(verb, fields) and home.caller is Caller.UNPROMPTED_AGENT:
        own_agents.refuse_request(home, _assignees_after(store, task_id, fields))
        # A coordinator may yet route it to one of the user's agents, which then declines it.
        fields = {**fields, "unprompted": True}
    request = _request(verb, task_id, fields, due_in)
    repeated = _saved_before(store, request)
    event = repeated or record(home, verb, task_id, clock.now_ms(), **fields)
    threads.end_rest(home.journal)
    message = store.db.value("SELECT message FROM task_events WHERE id = ?", event.id)
    try:
        if outage:
            raise outage
        courier.flush(until=message)
        # For another peer's move that reached the relay just before this one.
        courier.sync()
    except Unreachable as error:
        if home.journal.state_of(message) == "local":
            store.db.run("UPDATE task_events SET request = ? WHERE id = ?", request, event.id)
            saved = f"The {verb} of {names.short(event.task)} is saved and will go by itself; do not repeat it."
            if repeated:
                saved = f"This is a repeat, and is not made twice. {saved}"
            later = SavedForLater(error.code, f"{error.message} {saved}", error.fix)
            later.id, later.thread = event.task, None
            raise later from None
    if not store.db.row("SELECT 1 FROM task_events WHERE id = ? AND seq", event.id):
        home.require_membership()
        raise BridgeError("undelivered", f"The {verb} did not reach the relay.", f"See why: {home.command('inbox')}")
    task = store.get(event.task)
    if task and (why := next((step.refused for step in task.steps if step.event == event.id), None)):
        home.journal.mark_read([home.journal.derived_id(telling.refusal_event(event.id))])
        raise _refused(home, task, verb, why)
    return event.task


def _check(home: Home, store: Store, task: State, event: Event) -> None:
    if why := lifecycle.refusal(task, event, home.roster()):
        raise _refused(home, task, event.verb, why)
    if event.verb in ("ack", "start") and not store.is_confirmed(task.id):
        cause = f"Neither its source nor the host has confirmed {names.short(task.id)}, so it may be out of date."
        raise BridgeError("task_waiting", cause, "Leave it. If it still stands, you will be woken when they do.")
    if event.verb == "start" and (waiting := store.waiting_for(task)):
        cause = f"{names.short(task.id)} waits for {', '.join(map(names.short, waiting))}."
        raise BridgeError("task_waiting", cause, "You will be woken when it is ready.")
    if event.verb == "link" and any(store.reaches(after, task.id) for after in event.after):
        cause = f"{names.short(task.id)} would wait for itself, in a cycle."
        raise BridgeError(
            "task_cycle", cause, f"Take a link away first: {home.command('task link ID --after ID --remove')}"
        )


def _refused(home: Home, task: State, verb: str, why: str) -> BridgeError:
    short = names.short(task.id)
    if task.assignee == home.peer_id and task.state in _NEXT and verb in _NEXT.values():
        fix = f"The next step is: {home.command(f'task {_NEXT[task.state]} {short}')}"
    elif home.peer_id in task.assignees[:-1] and verb in _NEXT.values():
        fix = f"Stop working on it. Leave what you have with: {home.command(f'task comment {short} TEXT')}"
    else:
        fix = f"See: {home.command(f'task show {short}')}"
    return BridgeError("task_refused", f"Cannot {verb} {short}: {why}.", fix)


def _assignees_after(store: Store, task_id: str | None, fields: Mapping[str, object]) -> list[str]:
    task = store.get(task_id) if task_id else None
    assignee = fields.get("to") or (task and task.assignee)
    return [str(assignee)] if assignee else []


def _screen(home: Home, fields: Mapping[str, object]) -> None:
    for text in (value for value in fields.values() if isinstance(value, str)):
        body.check(text)
        fix = "Leave it out, since every peer holds a task. Use `send` for what one peer needs."
        secrets.refuse_any(secrets.search(home, text), fix)


def _request(verb: str, task_id: str | None, fields: Mapping[str, object], due_in: int | None) -> str:
    """Return a digest of a move as it was asked for. A due time that was given as a span counts as that span."""
    asked = {**fields, "due": None, "due_in": due_in} if due_in else fields
    return crypto.digest("task-move", verb, task_id or "", dump(dict(sorted(asked.items())))).hex()


def _saved_before(store: Store, request: str) -> Event | None:
    """Return the saved, unsent move that this request repeats. An agent that hears of an outage tends to try again.

    Once another move has been made on the task, the same request is a new one: it may be undoing that move.
    """
    sql = (
        "SELECT seq, signature, payload FROM task_events AS saved INDEXED BY task_events_unsent"
        " WHERE seq IS NULL AND request = ? AND NOT EXISTS"
        " (SELECT 1 FROM task_events WHERE task = saved.task AND seq IS NULL AND rowid > saved.rowid)"
    )
    row = store.db.row(sql, request)
    return events.read(events.Signed(*row)) if row else None
