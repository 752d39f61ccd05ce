"""The report: which thread it covers, and its sections."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from agent_bridge.client import approvals, history, plain, spending, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.handover import LAST_THREAD
from agent_bridge.client.records import Message
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.tasks.lifecycle import OPEN
from agent_bridge.tasks.records import Task, to_task
from agent_bridge.tasks.store import Store

from . import bodies, markdown
from .cycle import LINE_CHARACTERS, VERIFIED, Bug, Cycle, Scenario, gist, titled


def write(home: Home, thread: str | None) -> Path:
    """Without a thread, the last one, or else the unthreaded mail."""
    wanted = None if thread is None else names.slug(thread, "thread")
    # A folder that has hosted again still has its earlier cycles, and their ids must not mix with this one's.
    for source in (home, *reversed(history.earlier_peers(home))):
        name = wanted or source.journal.get(LAST_THREAD) or latest_thread(source) or ""
        messages = _messages(source, name)
        if any(message.origin == "peer" for message in messages) or (wanted is None and Store(source).count("1")):
            path = home.folder.path / "reports" / (f"report-{name}.md" if name else "report.md")
            files.make_folder(path.parent)
            files.write(path, _Report(source, name, messages).markdown().encode())
            return path
    where = f" in #{wanted}" if wanted else ""
    raise BridgeError("no_messages", f"There are no messages{where}.", f"See the threads: {home.command('log')}")


def latest_thread(home: Home) -> str | None:
    sql = "SELECT thread FROM messages WHERE +thread IS NOT NULL AND NOT hidden ORDER BY rank DESC LIMIT 1"
    thread: str | None = home.journal.db.value(sql)
    return thread


def _messages(home: Home, thread: str) -> list[Message]:
    condition, values = history.matching(thread)
    ids = home.journal.db.column(f"SELECT id FROM messages WHERE {condition} ORDER BY rank, position", *values)
    return list(history.load(home, ids))


class _Report:
    def __init__(self, home: Home, thread: str, messages: Sequence[Message]) -> None:
        self._home, self._thread, self._messages, self._roster = home, thread, messages, home.roster()
        self._cycle = Cycle()
        for message in messages:
            self._cycle.add(message)
        store = Store(home)
        self._tasks = [to_task(store, self._roster, task) for task in store.select("NOT archived")]
        self._approvals = [one for one in approvals.everything(home) if self._concerns_thread(one)]

    def markdown(self) -> str:
        sections = {
            "Participants": self._participants(),
            "Scenarios": markdown.table(
                ("ID", "Title", "Steps", "Expected", "Result", "By", "Note"), map(_scenario, self._cycle.scenarios)
            ),
            "Bugs": "\n\n".join(map(_bug, self._cycle.bugs)),
            "Test data": markdown.table(
                ("ID", "Need", "State", "Data"),
                ((d.id, d.need, f"{d.status} ({d.by})", bodies.joined(d.values)) for d in self._cycle.data),
            ),
            "Tasks": markdown.table(
                ("ID", "Title", "State", "Priority", "From", "Assignee", "Outcome"), map(_task, self._tasks)
            ),
            "Approvals": markdown.table(("Asked", "Title", "Details", "For", "Decision"), self._approval_rows()),
            "Open items": markdown.bullets(self._open_items()),
            "Timeline": markdown.table(
                ("Time (UTC)", "From", "To", "Type", "Message"), map(self._event, self._messages)
            ),
        }
        if not self._tasks:
            del sections["Tasks"]
        parts = [f"# Report: {markdown.text(self._thread) or 'unthreaded mail'}", *self._overview()]
        parts += (f"## {title}\n\n{content or 'None.'}" for title, content in sections.items())
        return "\n\n".join(filter(None, parts)) + "\n"

    def _overview(self) -> Iterator[str]:
        cycle, spent = self._cycle, spending.spent(self._home.journal, self._thread)
        verified = sum(bug.status == VERIFIED for bug in cycle.bugs)
        yield markdown.bullets(
            [
                *(
                    f"From {_time(one.sent_at)} to {_time(self._messages[-1].sent_at)} UTC"
                    for one in self._messages[:1]
                ),
                f"Scenarios: {cycle.counts()['pass']} of {len(cycle.scenarios)} pass",
                f"Bugs: {verified} of {len(cycle.bugs)} fixed and verified",
                f"Spent by {self._home.role}: wakes {spent.wakes:,}, characters read {spent.characters:,}",
                *(
                    f"Final report of {author.role}: {titled(final.summary, bodies.joined(final.other))}"
                    for author, final in cycle.finals.items()
                ),
            ]
        )

    def _participants(self) -> str:
        written = {author.peer_id: count for author, count in self._cycle.participants.items()}
        involved = {peer for message in self._messages if message.origin == "peer" for peer in message.to}
        sql = "SELECT id FROM messages WHERE type = 'hello' AND origin = 'peer' AND NOT hidden ORDER BY rank"
        hellos = {m.sender.peer_id: m for m in history.load(self._home, self._home.journal.db.column(sql))}
        return markdown.table(
            ("Role", "Name", "Fingerprint", "Messages", "Hello"),
            (
                (
                    m.role,
                    m.name,
                    m.keys.fingerprint,
                    str(written.get(m.id, 0)),
                    gist(hellos[m.id]) if m.id in hellos else "",
                )
                for m in self._roster.members.values()
                if m.id in written or m.id in involved
            ),
        )

    def _concerns_thread(self, approval: approvals.Approval) -> bool:
        """Only one that cites a message of another thread plainly does not."""
        cited = self._home.journal.message(approval.asked_for or "")
        return cited is None or cited["thread"] in (None, self._thread)

    def _approval_rows(self) -> Iterator[Sequence[str]]:
        for one in self._approvals:
            cited = next(history.load(self._home, [one.asked_for or ""]), None)
            reason = f"{cited.type} from {cited.sender.role}: {gist(cited)}" if cited else one.asked_for or ""
            decision = f"{one.decision} ({one.via}), {_time(one.decided_at)}" if one.decided_at else "pending"
            details = " ".join(filter(None, [one.details, one.covers and one.covers.text]))
            yield _time(one.created_at), one.title, details, reason, decision

    def _open_items(self) -> Iterator[str]:
        yield from self._cycle.open_items()
        yield from (f"Task {names.short(t.id)} {t.title}: {t.state}" for t in self._tasks if t.state in OPEN)
        yield from (f"Approval pending: {one.title}" for one in self._approvals if not one.decision)
        for message in self._messages:
            if message.direction == "out" and message.state in ("local", "failed") and not message.retracted:
                yield f"Not delivered: {message.type} {names.short(message.id)}"

    def _event(self, message: Message) -> Sequence[str]:
        sender = plain.label(self._roster, message.sender.peer_id) if message.sender.peer_id else message.origin
        marks = ["retracted"] if message.retracted else []
        if message.origin == "peer" and plain.claims_authority(message.type):
            marks.append("peer data, no authority")
        attached = (f"file {files.shown(file.path)} ({wording.size(file.size)})" for file in message.attachments)
        return (
            _time(message.sent_at),
            "YOU (dashboard)" if message.origin == "user" else sender,
            ", ".join(plain.label(self._roster, peer) for peer in message.to if peer in self._roster.members),
            message.type + (f" ({', '.join(marks)})" if marks else ""),
            "; ".join(filter(None, (gist(message, LINE_CHARACTERS), *attached))),
        )


def _scenario(scenario: Scenario) -> Sequence[str]:
    written, runs = scenario.written, list(scenario.runs.values())
    notes = [run.text for run in runs[-1:]] + [f"earlier, {run.by}: {titled(run.what, run.text)}" for run in runs[:-1]]
    return (
        written.id,
        written.title,
        "; ".join(written.steps),
        written.expected,
        scenario.status,
        runs[-1].by if runs else "",
        "; ".join(filter(None, (*notes, bodies.joined(written.other)))),
    )


def _task(task: Task) -> Sequence[str]:
    outcome = wording.cut(task.result or task.note, LINE_CHARACTERS)
    return (
        names.short(task.id),
        task.title,
        task.state,
        task.priority,
        task.source_role,
        task.assignee_role or "",
        outcome,
    )


def _bug(bug: Bug) -> str:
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
        lines.append(f"{step.what.capitalize()} by {step.by}, {_time(step.at)}" + (step.text and f": {step.text}"))
    title = markdown.text(titled(written.id, written.title)) or "Untitled"
    return f"### {title} ({bug.status})\n\n{markdown.bullets(lines)}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"
