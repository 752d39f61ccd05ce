"""What the person does on the page. Each action takes the fields that were posted, and is what a command would do."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from agent_bridge.api.approvals import Channel, Decision
from agent_bridge.api.grants import Kind
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, SavedForLater, malformed
from agent_bridge.states import ReportFormat
from agent_bridge.tasks.records import Task

from . import references
from .views import View


class Actions:
    """Acts as one peer's user. The server calls it from any of its threads."""

    def __init__(self, peer: LocalPeer) -> None:
        self._peer = peer

    def by_route(self) -> dict[str, Callable[[Fields], View]]:
        return {
            "decide": self.decide,
            "note": self.note,
            "resume": self.resume,
            "grant": self.grant,
            "revoke": self.revoke,
            "pause": self.pause,
            "unpause": self.unpause,
            "invite": self.invite,
            "kick": self.kick,
            "create-task": self.create_task,
            "move-task": self.move_task,
            "check": self.check,
            "dismiss": self.dismiss,
            "fetch": self.fetch,
            "report": self.report,
        }

    def decide(self, fields: Fields) -> View:
        decision = fields.text("decision")
        if decision not in tuple(Decision):
            raise malformed("a decision is approved or declined")
        approval = self._peer.approvals.resolve(fields.text("id"), Decision(decision), Channel.DASHBOARD)
        return {"decision": approval.decision, "via": approval.via}

    def note(self, fields: Fields) -> View:
        note_id = self._peer.write_note(fields.text("text"), fields.optional_text("thread"), fields.text("key"))
        return {"id": note_id}

    def resume(self, fields: Fields) -> View:
        resumed = self._peer.resume_thread(fields.text("thread"))
        return _said("The thread is resumed." if resumed else "That thread was not paused.") | {"resumed": resumed}

    def grant(self, fields: Fields) -> View:
        kind = fields.text("kind")
        if kind not in tuple(Kind):
            raise malformed("there is no such kind of grant")
        folder = (fields.optional_text("folder") or "").strip()
        start = Path() if folder.startswith("~") else self._peer.project_root
        path = start / folder if folder else None
        made = self._peer.grants.make(
            fields.text("peer"), Kind(kind), folder=path, duration=_span(fields, "for"), via="dashboard"
        )
        if not made.settled:
            return {"said": made.grant.text}
        waiting = "1 request that was" if len(made.settled) == 1 else f"{len(made.settled)} requests that were"
        return {"said": f"{made.grant.text} It has approved {waiting} waiting."}

    def revoke(self, fields: Fields) -> View:
        self._peer.grants.revoke(fields.text("id"))
        return {"said": "The grant is revoked."}

    def pause(self, fields: Fields) -> View:
        self._peer.waking.pause(_span(fields, "for"))
        return _said("Your agent is paused. Its mail is kept.", *self._peer.waking.report_presence())

    def unpause(self, _: Fields) -> View:
        self._peer.waking.unpause()
        return _said("Your agent is no longer paused.", *self._peer.waking.report_presence())

    def invite(self, fields: Fields) -> View:
        invitation = self._peer.invite(fields.optional_text("role") or None)
        reach = " It works on this machine only." if invitation.local_only else ""
        said = _said(
            f"Give the other side this line. It is good for one use, for 15 minutes.{reach}", *invitation.warnings
        )
        return said | {"line": invitation.connect, "link": invitation.link, "text": invitation.text}

    def kick(self, fields: Fields) -> View:
        return _said(f"{self._peer.kick(fields.text('peer')).role} is out of the bridge.")

    def create_task(self, fields: Fields) -> View:
        return self._moved(
            lambda: self._peer.tasks.create(
                fields.text("title"),
                fields.optional_text("body") or "",
                to=fields.optional_text("to") or None,
                priority=fields.optional_text("priority") or "medium",
                due=_span(fields, "due"),
                board=fields.optional_text("board") or "main",
            )
        )

    def move_task(self, fields: Fields) -> View:
        tasks = self._peer.tasks
        task = fields.text("id")
        text = fields.optional_text("text") or ""
        moves = {
            "assign": lambda: tasks.assign(task, fields.text("to")),
            "unblock": lambda: tasks.unblock(task, text),
            "cancel": lambda: tasks.cancel(task, text),
        }
        if fields.text("move") not in moves:
            raise malformed("there is no such move")
        return self._moved(moves[fields.text("move")], self._peer.board.get(task))

    def check(self, _: Fields) -> View:
        report = self._peer.health()
        return _said("Checked just now: no alert." if report.ok else "Checked just now: see the alerts.")

    def dismiss(self, fields: Fields) -> View:
        self._peer.coordinator.dismiss(fields.text("key"))
        return _said("The alert is dismissed. Health lists it for as long as it stands.")

    def fetch(self, fields: Fields) -> View:
        self._peer.request_file(fields.text("id"), fields.integer("number"))
        return {}

    def report(self, fields: Fields) -> View:
        form = fields.text("format")
        if form not in (ReportFormat.MARKDOWN, ReportFormat.JSON, ReportFormat.JUNIT):
            raise malformed("there is no such format")
        path, _ = self._peer.write_report(fields.optional_text("thread"), ReportFormat(form), is_masked=True)
        return {"name": path.name, "text": Path(path).read_text(encoding="utf-8")}

    def _tell_own_agent(self, before: Task | None, task: Task) -> None:
        """The board takes the person's move for the agent's own, and so would not wake it.

        The note has the user's authority, so it holds the task's id and none of its words, which may be a peer's.
        """
        me = self._peer.peer_id
        short = names.short(task.id)
        if task.assignee == me and task.state != "cancelled":
            caveat = " This approves nothing in it." if before else ""
            when = " once you are told that it is ready" if task.waiting_for else ""
            text = f"{short} is yours to work on{when}.{caveat} See: {self._peer.command(f'task show {short}')}"
        elif before and before.assignee == me:
            text = f"Stop working on {short}: I have {'cancelled' if task.state == 'cancelled' else 'reassigned'} it."
        else:
            return
        self._peer.write_note(text, None, f"{task.id} {len(task.history)}")

    def _moved(self, move: Callable[[], Task], before: Task | None = None) -> View:
        try:
            task = move()
        except SavedForLater as saved:
            self._tell_own_agent(before, self._peer.board.get(saved.id))
            return _said("The relay cannot be reached. This is saved, and goes by itself.") | {"id": saved.id}
        self._tell_own_agent(before, task)
        is_cancelled = task.state == "cancelled"
        holder = f", with {task.assignee_role}" if task.assignee_role and not is_cancelled else ""
        said = f"{names.short(task.id)} is {task.state.replace('_', ' ')}{holder}."
        cautions = self._peer.tasks.cautions(None if is_cancelled else task)
        return _said(said, *cautions) | {"id": task.id, "references": references.named_in(self._peer, said)}


def _said(*sentences: str) -> View:
    return {"said": wording.escape(" ".join(sentences))}


def _span(fields: Fields, key: str) -> timedelta | None:
    typed = fields.optional_text(key)
    if not typed:
        return None
    milliseconds = wording.read_span(typed)
    if not milliseconds:
        raise BridgeError("usage", "A time is a number and a unit.", "Such as 30m, 4h or 2d.")
    return timedelta(milliseconds=milliseconds)
