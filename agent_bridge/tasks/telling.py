"""What this peer's agent is told of a task. The receiver decides, so a move that is ignored wakes nobody."""

from collections.abc import Iterable
from itertools import pairwise

from agent_bridge.client import plain, threads
from agent_bridge.client.folder import Home
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock

from .lifecycle import State, Step
from .store import IS_OPEN, Store

_ASSIGNING = {"create": "task_assigned", "assign": "task_assigned", "route": "task_route", "hand_off": "task_route"}
_TYPES = {"route": "delegated", "hand_off": "hand_off", "breach": "sla_alert", "hold": "info"}
# The name that a step's text has in the message.
_TEXTS = {"complete": "result", "comment": "comment", "breach": "missed"}


def refusal_event(event_id: str) -> str:
    return f"refused {event_id}"


class Teller:
    def __init__(self, home: Home, store: Store) -> None:
        self._home, self._store, self._roster, self._me = home, store, home.roster(), home.peer_id

    def tell_of(self, changed: Iterable[str]) -> None:
        released: dict[str, None] = {}
        for task in filter(None, map(self._store.get, changed)):
            self._tell_steps(task)
            released |= dict.fromkeys([task.id, *self._store.dependents(task.id)])
        for task in filter(None, map(self._store.get, released)):
            self._offer(task)
            self._tell_of_cancelled_links(task)

    def _tell_of_cancelled_links(self, task: State) -> None:
        for other in self._store.cancelled_links(task) if self._is_source(task) else ():
            line = self._home.command(f"task link {names.short(task.id)} --after {names.short(other)} --remove")
            text = (
                f"{names.short(task.id)} waits for {names.short(other)}, which is cancelled. Cancel it too, or: {line}"
            )
            self._home.journal.add_notice(f"stranded {task.id} {other}", "task_orphaned", text, wakes=True)

    def _is_source(self, task: State) -> bool:
        source = self._roster.members[task.source]
        return self._me == (task.source if source.gone is None else self._roster.host)

    def tell_of_departure(self, member: Member) -> None:
        who = plain.marked(member.role)
        for task in filter(self._is_source, self._store.select(f"{IS_OPEN} AND assignee = ?", member.id)):
            line = self._home.command(f"task assign {names.short(task.id)} --to PEER")
            text = f"{who} has gone, and had {names.short(task.id)}. Unless a coordinator hands it on: {line}"
            self._home.journal.add_notice(f"orphan {task.id} {member.id}", "task_orphaned", text, wakes=True)

    def _tell_steps(self, task: State) -> None:
        sql = "SELECT id, message FROM task_events WHERE task = ? AND message IS NOT NULL"
        direct = {row[0]: row[1] for row in self._store.db.rows(sql, task.id)}
        first, given, held_before = task.steps[0], _assignment(task), False
        is_confirmed = self._store.is_confirmed(task.id)
        for before, step in pairwise((first._replace(assignee=None), *task.steps)):
            if step.refused and step.by == self._me:
                text = f"Your {step.verb} of {names.short(task.id)} came too late: {step.refused}."
                self._home.journal.add_notice(refusal_event(step.event), "task_refused", text, wakes=True)
            elif is_confirmed and step.event in direct and not (step.refused or self._roster.members[step.by].kicked):
                show = self._how_to_show(task, before, step)
                # The reason may change, and the source has been woken for the first.
                show = "log" if show and step.verb == "hold" and held_before else show
                # As a reply, an outcome can be claimed by `task wait`.
                is_outcome = step.verb in ("complete", "cancel", "block") and task.source == self._me
                if show:
                    self._tell(task, before, step, show, direct.get(first.event) if is_outcome else None)
            # Here too, so that after an absence the task comes before what was said of it.
            if step is given:
                self._offer(task)
            held_before = held_before or (step.verb == "hold" and not step.refused)

    def _how_to_show(self, task: State, before: Step, step: Step) -> str | None:
        me = self._me
        is_source, is_assignee, was_assignee = self._is_source(task), me == step.assignee, me == before.assignee
        if step.by != me:
            if was_assignee and (not is_assignee or step.verb in ("breach", "block", "unblock", "cancel")):
                return "wake"
            if is_source and step.verb in ("complete", "block", "hold", "cancel"):
                return "wake"
            if (is_source and step.verb in ("route", "hand_off")) or (
                (is_source or is_assignee) and step.verb in ("comment", "update")
            ):
                return "quiet"
        return "log" if is_source or is_assignee or step.by == me or self._roster.members[me].observer else None

    def _tell(self, task: State, before: Step, step: Step, show: str, reply_to: str | None) -> None:
        loses_it = self._me == before.assignee and self._me != step.assignee
        kind = "hand_off" if loses_it else _TYPES.get(step.verb, f"task_{step.verb}")
        body: dict[str, object] = {"task": names.short(task.id), "title": task.title, "state": step.state}
        # A kicked peer's words are shown to no agent.
        if self._roster.members[task.source].kicked:
            del body["title"]
        if step.assignee and step.assignee != before.assignee:
            body["to"] = plain.label(self._roster, step.assignee)
        if step.text:
            body[_TEXTS.get(step.verb, "why")] = step.text
        if self._me == before.assignee and (loses_it or step.verb in ("cancel", "block")) and step.by != self._me:
            body["stop"] = True
        other = step.assignee if step.assignee not in (None, step.by) else task.source
        self._add(step.event, Content(kind, dump(body).decode(), step.at, reply_to=reply_to), step.by, other, show)

    def _offer(self, task: State) -> None:
        """Wake the assignee once there is nothing left to wait for."""
        if task.assignee != self._me or task.state not in ("in_transit", "acknowledged"):
            return
        if not self._store.is_confirmed(task.id):
            return
        given = _assignment(task)
        db, event = self._store.db, f"offer {given.event}"
        if self._store.waiting_for(task):
            db.insert("task_waits", task=task.id)
            return
        has_waited = db.run("DELETE FROM task_waits WHERE task = ?", task.id)
        is_offered = self._home.journal.state_of(self._home.journal.derived_id(event))
        is_new = task.state == "in_transit" and given.by != self._me and not is_offered
        if not (is_new or has_waited) or self._roster.members[task.source].kicked:
            return
        body = {
            "task": names.short(task.id),
            "title": task.title,
            "body": task.body or None,
            "priority": task.priority,
            "due": task.due and f"{clock.to_datetime(task.due):%Y-%m-%dT%H:%MZ}",
            "source": plain.label(self._roster, task.source) if given.by != task.source else None,
        }
        content = Content(_ASSIGNING[given.verb] if is_new else "task_ready", dump(body).decode(), clock.now_ms())
        self._add(event if is_new else f"{event} {self._store.last_change()}", content, given.by, self._me, "wake")

    def _add(self, event: str, content: Content, sender: str, to: str | None, show: str) -> None:
        if self._home.journal.add_derived(event, content, sender, to or sender, show) and show == "wake":
            # Whatever final reports have said, there is more to listen for.
            threads.end_rest(self._home.journal)


def _assignment(task: State) -> Step:
    return next(step for step in reversed(task.steps) if step.verb in _ASSIGNING and not step.refused)
