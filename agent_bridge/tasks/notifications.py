"""What this peer's agent is told of a task. The receiver decides, so a move that is ignored wakes nobody."""

from collections.abc import Iterable
from itertools import pairwise

from agent_bridge.client.mailbox import cycles
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import Visibility
from agent_bridge.presentation import plain
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock

from .coordinator import pending_retry
from .lifecycle import OPEN, FoldedTask, Step, TaskState
from .store import Store, TaskFilter

# The type of the message that offers a task to its assignee, for each verb that assigns one.
_OFFER_TYPES = {"create": "task_assigned", "assign": "task_assigned", "route": "task_route", "hand_off": "task_route"}
# The type of the message that tells of a step. For any other verb, it is `task_VERB`.
_STEP_TYPES = {"route": "delegated", "hand_off": "hand_off", "breach": "sla_alert", "hold": "info"}
# The key that a step's text has in that message. For any other verb, it is `why`.
_TEXT_KEYS = {"complete": "result", "comment": "comment", "breach": "missed"}


def refusal_notice_key(event_id: str) -> str:
    """Return the key of the notice that one of this peer's events came too late."""
    return f"refused {event_id}"


class Notifier:
    """Writes the messages that tell this peer's agent about tasks.

    Each has a key, so telling of the same thing twice adds nothing. A notifier lasts for one pass of the projection,
    and only that pass's thread may call it.
    """

    def __init__(self, peer_dir: PeerDir, store: Store) -> None:
        self._peer_dir = peer_dir
        self._messages = peer_dir.journal.messages
        self._store = store
        self._roster = peer_dir.roster()
        self._me = peer_dir.peer_id

    def notify_of_changes(self, task_ids: Iterable[str]) -> None:
        """Tell of the new steps of these tasks, and of what follows for the tasks that wait for them."""
        affected: list[str] = []
        for task in filter(None, map(self._store.get, task_ids)):
            self._notify_of_steps(task)
            affected += [task.id, *self._store.dependents(task.id)]
        for task in filter(None, map(self._store.get, dict.fromkeys(affected))):
            self._offer(task)
            if self._is_source(task):
                self._notify_of_cancelled_links(task)

    def notify_of_departure(self, member: Member) -> None:
        """Tell of this peer's tasks whose assignee has gone."""
        for task in self._store.matching(TaskFilter(OPEN, assignees=[member.id])):
            if self._is_source(task):
                short = names.short(task.id)
                line = self._peer_dir.command(f"task assign {short} --to PEER")
                text = (
                    f"{plain.marked(member.role)} has gone, and had {short}. Unless a coordinator hands it on: {line}"
                )
                self._messages.add_notice(f"orphan {task.id} {member.id}", "task_orphaned", text, wakes=True)

    def _notify_of_cancelled_links(self, task: FoldedTask) -> None:
        short = names.short(task.id)
        for other in self._store.cancelled_links(task):
            line = self._peer_dir.command(f"task link {short} --after {names.short(other)} --remove")
            text = f"{short} waits for {names.short(other)}, which is cancelled. Cancel it too, or: {line}"
            self._messages.add_notice(f"stranded {task.id} {other}", "task_orphaned", text, wakes=True)

    def _is_source(self, task: FoldedTask) -> bool:
        """Tell whether this peer is the task's source, or as the host has inherited it from one that has gone."""
        has_gone = self._roster.members[task.source].gone is not None
        return self._me == (self._roster.host if has_gone else task.source)

    # Steps.

    def _notify_of_steps(self, task: FoldedTask) -> None:
        # Only the steps that came straight from their authors are news. The others are from before this peer joined.
        message_ids = self._store.log.messages_of_task(task.id)
        is_confirmed = self._store.is_confirmed(task.id)
        create = task.steps[0]
        assignment = _assignment(task)
        for before, step in pairwise((create._replace(assignee=None), *task.steps)):
            if step.refused:
                self._notify_of_refusal(task, step)
            elif is_confirmed and step.event in message_ids and not self._roster.members[step.by].kicked:
                self._notify_of_step(task, before, step, message_ids.get(create.event))
            # The offer is made in its place among the steps, so that after an absence it precedes what was said of it.
            if step is assignment:
                self._offer(task)

    def _notify_of_refusal(self, task: FoldedTask, step: Step) -> None:
        if step.by == self._me:
            text = f"Your {step.verb} of {names.short(task.id)} came too late: {step.refused}."
            self._messages.add_notice(refusal_notice_key(step.event), "task_refused", text, wakes=True)

    def _notify_of_step(self, task: FoldedTask, before: Step, step: Step, create_message: str | None) -> None:
        visibility = self._visibility(task, before, step)
        if visibility is None:
            return
        loses_task = self._me == before.assignee and self._me != step.assignee
        kind = "hand_off" if loses_task else _STEP_TYPES.get(step.verb, f"task_{step.verb}")
        # An outcome is a reply to the task's first message, so that `task wait` can claim it.
        is_outcome = step.verb in ("complete", "cancel", "block") and task.source == self._me
        reply_to = create_message if is_outcome else None
        content = Content(kind, self._step_body(task, before, step), step.at, step.thread or task.thread, reply_to)
        recipient = step.assignee if step.assignee and step.assignee != step.by else task.source
        self._add(step.event, content, step.by, recipient, visibility)

    def _visibility(self, task: FoldedTask, before: Step, step: Step) -> Visibility | None:
        """Return how a step reaches this peer's agent, or None if it is of no concern to it."""
        if step.by == self._me:
            return Visibility.LOG
        is_source = self._is_source(task)
        is_assignee = self._me == step.assignee
        was_assignee = self._me == before.assignee
        if was_assignee and (not is_assignee or step.verb in ("breach", "block", "unblock", "cancel")):
            return Visibility.WAKE
        is_first_hold = step.verb == "hold" and step is _first_hold(task)
        if is_source and (step.verb in ("complete", "block", "cancel") or is_first_hold):
            return Visibility.WAKE
        if is_source and step.verb in ("route", "hand_off"):
            return Visibility.QUIET
        if is_source or is_assignee:
            return Visibility.QUIET if step.verb in ("comment", "update") else Visibility.LOG
        return Visibility.LOG if self._roster.members[self._me].observer else None

    def _step_body(self, task: FoldedTask, before: Step, step: Step) -> str:
        body: dict[str, object] = {"task": names.short(task.id), "title": task.title, "state": step.state}
        # A kicked peer's words are shown to no agent.
        if self._roster.members[task.source].kicked:
            del body["title"]
        if step.assignee and step.assignee != before.assignee:
            body["to"] = plain.label(self._roster, step.assignee)
        if step.text:
            body[_TEXT_KEYS.get(step.verb, "why")] = step.text
        body["files"] = _short(step.files)
        if step is task.last_step("block") and pending_retry.is_pending(self._peer_dir, task):
            body["next"] = "The coordinator retries it, or else alerts you. Do not create it again."
        ends_work = step.assignee != before.assignee or step.verb in ("cancel", "block")
        if ends_work and self._me == before.assignee and step.by != self._me:
            body["stop"] = True
        return dump(body).decode()

    # Offers.

    def _offer(self, task: FoldedTask) -> None:
        """Wake this peer's agent for a task that is assigned to it, once there is nothing left to wait for."""
        if task.assignee != self._me or task.state not in (TaskState.IN_TRANSIT, TaskState.ACKNOWLEDGED):
            return
        if not self._store.is_confirmed(task.id):
            return
        if self._store.waiting_for(task):
            self._store.mark_waiting(task.id)
            return
        has_waited = self._store.clear_waiting(task.id)
        if self._roster.members[task.source].kicked:
            return
        assignment = _assignment(task)
        key = f"offer {assignment.event}"
        is_offered = self._messages.state_of(self._messages.derived_id(key)) is not None
        if task.state is TaskState.IN_TRANSIT and assignment.by != self._me and not is_offered:
            self._add_offer(key, _OFFER_TYPES[assignment.verb], task, assignment)
        elif has_waited:
            # A task may wait, and be ready again, any number of times.
            self._add_offer(f"{key} {self._store.last_change()}", "task_ready", task, assignment)

    def _add_offer(self, key: str, kind: str, task: FoldedTask, assignment: Step) -> None:
        body = {
            "task": names.short(task.id),
            "title": task.title,
            "body": task.body or None,
            "files": _short(task.steps[0].files),
            "priority": task.priority,
            "due": task.due and f"{clock.to_datetime(task.due):%Y-%m-%dT%H:%MZ}",
            "source": plain.label(self._roster, task.source) if assignment.by != task.source else None,
        }
        content = Content(kind, dump(body).decode(), clock.now_ms(), task.thread)
        self._add(key, content, assignment.by, self._me, Visibility.WAKE)

    def _add(self, key: str, content: Content, sender: str, recipient: str, visibility: Visibility) -> None:
        is_new = self._messages.add_derived(key, content, sender, recipient, visibility)
        if is_new and visibility is Visibility.WAKE:
            # Whatever final reports have said, there is more to listen for.
            cycles.end_rest(self._peer_dir.journal)


def _short(message_id: str | None) -> str | None:
    return message_id and names.short(message_id)


def _assignment(task: FoldedTask) -> Step:
    """Return the step that gave a task to its present assignee, or else its `create`."""
    return task.last_step(*_OFFER_TYPES) or task.steps[0]


def _first_hold(task: FoldedTask) -> Step | None:
    """Return the step in which a coordinator first said that it could not route a task. Later ones wake nobody."""
    return next((step for step in task.steps if step.verb == "hold" and not step.refused), None)
