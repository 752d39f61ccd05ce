"""The report: which thread it covers, and its sections."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from agent_bridge.client.guards import approvals
from agent_bridge.client.guards.approvals import Approval
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.history import Selection
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Message
from agent_bridge.states import Direction, MessageState, Origin
from agent_bridge.system import files
from agent_bridge.tasks.lifecycle import OPEN
from agent_bridge.tasks.records import Task, to_task
from agent_bridge.tasks.store import Store, TaskFilter

from . import bodies, markdown
from .cycle import LINE_CHARACTERS, Bug, Cycle, Data, Scenario, gist, join_parts, titled

Row = Sequence[str]

_PARTICIPANT_HEADINGS = ("Role", "Name", "Fingerprint", "Messages", "Hello")
_SCENARIO_HEADINGS = ("ID", "Title", "Steps", "Expected", "Result", "By", "Note")
_DATA_HEADINGS = ("ID", "Need", "State", "Data")
_TASK_HEADINGS = ("ID", "Title", "State", "Priority", "From", "Assignee", "Outcome")
_APPROVAL_HEADINGS = ("Asked", "Title", "Details", "For", "Decision")
_TIMELINE_HEADINGS = ("Time (UTC)", "From", "To", "Type", "Message")


def write(peer_dir: PeerDir, thread: str | None) -> Path:
    """Write a thread's report, and return where. None is the last thread, or if there is none, the unthreaded mail."""
    wanted = None if thread is None else names.slug(thread, "thread")
    report = _find(peer_dir, wanted)
    path = peer_dir.state_dir.path / "reports" / (f"report-{report.thread}.md" if report.thread else "report.md")
    files.make_folder(path.parent)
    files.write(path, report.markdown().encode())
    return path


def _find(peer_dir: PeerDir, wanted: str | None) -> "_Report":
    """Return the report from the latest of the folder's bridges that has something to report, or raise."""
    # A folder that has hosted again still has its earlier cycles, and their ids must not mix with this one's.
    for source in (peer_dir, *reversed(history.earlier_peers(peer_dir))):
        queries = source.journal.history
        thread = wanted or source.state.last_thread or queries.latest_thread() or ""
        messages = list(history.load(source, queries.ids(Selection(thread))))
        has_mail = any(message.origin == Origin.PEER for message in messages)
        if has_mail or (wanted is None and Store(source).count(TaskFilter())):
            return _Report(source, thread, messages)
    where = f" in #{wanted}" if wanted else ""
    raise BridgeError("no_messages", f"There are no messages{where}.", f"See the threads: {peer_dir.command('log')}")


class _Report:
    """One thread's cycle, with the peer's tasks and approvals as they were when it was made."""

    def __init__(self, peer_dir: PeerDir, thread: str, messages: Sequence[Message]) -> None:
        self._peer_dir = peer_dir
        self.thread = thread
        self._messages = messages
        self._cycle = Cycle()
        for message in messages:
            self._cycle.add(message)
        store = Store(peer_dir)
        folded_tasks = store.matching(TaskFilter(archived=False))
        self._roster = peer_dir.roster()
        self._tasks = [to_task(store, self._roster, task) for task in folded_tasks]
        self._approvals = list(filter(self._concerns_thread, approvals.everything(peer_dir)))

    def markdown(self) -> str:
        cycle = self._cycle
        sections = {
            "Participants": markdown.table(_PARTICIPANT_HEADINGS, self._participant_rows()),
            "Scenarios": markdown.table(_SCENARIO_HEADINGS, map(_scenario_row, cycle.scenarios)),
            "Bugs": "\n\n".join(map(_bug_section, cycle.bugs)),
            "Test data": markdown.table(_DATA_HEADINGS, map(_data_row, cycle.data)),
            "Tasks": markdown.table(_TASK_HEADINGS, map(_task_row, self._tasks)),
            "Approvals": markdown.table(_APPROVAL_HEADINGS, map(self._approval_row, self._approvals)),
            "Open items": markdown.bullets(self._open_items()),
            "Timeline": markdown.table(_TIMELINE_HEADINGS, map(self._timeline_row, self._messages)),
        }
        if not self._tasks:
            del sections["Tasks"]
        parts = [f"# Report: {markdown.text(self.thread) or 'unthreaded mail'}", markdown.bullets(self._overview())]
        parts += [f"## {title}\n\n{content or 'None.'}" for title, content in sections.items()]
        return "\n\n".join(parts) + "\n"

    def _overview(self) -> Iterator[str]:
        cycle = self._cycle
        spent = self._peer_dir.journal.spending.of(self.thread)
        if self._messages:
            yield f"From {_time(self._messages[0].sent_at)} to {_time(self._messages[-1].sent_at)} UTC"
        yield f"Scenarios: {cycle.counts()['pass']} of {len(cycle.scenarios)} pass"
        yield f"Bugs: {cycle.count_verified()} of {len(cycle.bugs)} fixed and verified"
        yield f"Spent by {self._peer_dir.role}: wakes {spent.wakes:,}, characters read {spent.characters:,}"
        for author, final in cycle.finals.items():
            yield f"Final report of {author.role}: {titled(final.summary, bodies.joined(final.other))}"

    def _participant_rows(self) -> Iterator[Row]:
        written = {author.peer_id: count for author, count in self._cycle.participants.items()}
        addressed = {peer for message in self._messages if message.origin == Origin.PEER for peer in message.to}
        hellos = self._latest_hellos()
        for member in self._roster.members.values():
            if member.id in written or member.id in addressed:
                hello = gist(hellos[member.id]) if member.id in hellos else ""
                yield member.role, member.name, member.keys.fingerprint, str(written.get(member.id, 0)), hello

    def _latest_hellos(self) -> dict[str | None, Message]:
        """Return each peer's latest hello, from any thread."""
        stored = self._peer_dir.journal.history.of_type("hello")
        return {hello.sender: history.to_message(self._peer_dir, self._roster, hello) for hello in stored}

    def _concerns_thread(self, approval: Approval) -> bool:
        """Tell whether an approval belongs in this report. It does unless it cites a message of another thread."""
        cited = self._cited_by(approval)
        return cited is None or cited.thread in (None, self.thread)

    def _cited_by(self, approval: Approval) -> Message | None:
        return next(history.load(self._peer_dir, [approval.asked_for or ""]), None)

    def _approval_row(self, approval: Approval) -> Row:
        cited = self._cited_by(approval)
        reason = f"{cited.type} from {cited.sender.role}: {gist(cited)}" if cited else approval.asked_for or ""
        covers = approval.covers.text if approval.covers else None
        details = " ".join(text for text in (approval.details, covers) if text)
        decision = "pending"
        if approval.decided_at:
            decision = f"{approval.decision} ({approval.via}), {_time(approval.decided_at)}"
        return _time(approval.created_at), approval.title, details, reason, decision

    def _open_items(self) -> Iterator[str]:
        yield from self._cycle.open_items()
        for task in self._tasks:
            if task.state in OPEN:
                yield f"Task {names.short(task.id)} {task.title}: {task.state}"
        for approval in self._approvals:
            if approval.decision is None:
                yield f"Approval pending: {approval.title}"
        for message in filter(_is_undelivered, self._messages):
            yield f"Not delivered: {message.type} {names.short(message.id)}"

    def _timeline_row(self, message: Message) -> Row:
        recipients = [plain.label(self._roster, peer) for peer in message.to if peer in self._roster.members]
        shown = self._peer_dir.context.shown
        attached = [f"file {shown(file.path)} ({wording.size(file.size)})" for file in message.attachments]
        text = join_parts(gist(message, LINE_CHARACTERS), *attached)
        return _time(message.sent_at), self._sender_label(message), ", ".join(recipients), _marked_type(message), text

    def _sender_label(self, message: Message) -> str:
        if message.origin == Origin.USER:
            return "YOU (dashboard)"
        return plain.label(self._roster, message.sender.peer_id) if message.sender.peer_id else message.origin


def _is_undelivered(message: Message) -> bool:
    is_stuck = message.state in (MessageState.LOCAL, MessageState.FAILED)
    return message.direction == Direction.OUT and is_stuck and not message.retracted


def _marked_type(message: Message) -> str:
    marks = ["retracted"] if message.retracted else []
    if message.origin == Origin.PEER and plain.claims_authority(message.type):
        marks.append("peer data, no authority")
    return f"{message.type} ({', '.join(marks)})" if marks else message.type


def _scenario_row(scenario: Scenario) -> Row:
    written = scenario.written
    runner = ""
    notes = []
    if scenario.runs:
        *earlier, latest = scenario.runs.values()
        runner = latest.by
        notes = [latest.text, *(f"earlier, {run.by}: {titled(run.what, run.text)}" for run in earlier)]
    note = join_parts(*notes, bodies.joined(written.other))
    return written.id, written.title, "; ".join(written.steps), written.expected, scenario.status, runner, note


def _data_row(data: Data) -> Row:
    return data.id, data.need, f"{data.status} ({data.by})", bodies.joined(data.values)


def _task_row(task: Task) -> Row:
    assignee = task.assignee_role or ""
    outcome = wording.cut(task.result or task.note, LINE_CHARACTERS)
    return names.short(task.id), task.title, task.state, task.priority, task.source_role, assignee, outcome


def _bug_section(bug: Bug) -> str:
    written = bug.written
    facts = {
        "Severity": written.severity,
        "Scenario": written.scenario,
        "Expected": written.expected,
        "Got": written.got,
        "Request": written.request_id,
        "Also": bodies.joined(written.other),
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    for step in bug.steps:
        done = f"{step.what.capitalize()} by {step.by}, {_time(step.at)}"
        lines.append(f"{done}: {step.text}" if step.text else done)
    title = markdown.text(titled(written.id, written.title)) or "Untitled"
    return f"### {title} ({bug.status})\n\n{markdown.bullets(lines)}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"
