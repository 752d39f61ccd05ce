"""The report as Markdown that can be pasted into a pull request. What is failing or open comes first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names
from agent_bridge.records import Attachment, Message
from agent_bridge.states import Origin
from agent_bridge.tasks.records import Task

from . import bodies, markdown
from .bugs import Bug, Fix
from .cycle import runner_of
from .data import Data
from .gist import gist
from .places import PlaceOf
from .proposals import Proposal
from .scenarios import PASS, Run, Scenario
from .source import CitingApproval, Source
from .steps import LINE_CHARACTERS, Step, join_parts, titled

Row = Sequence[str]

_SCENARIO_HEADINGS = ("ID", "Title", "Steps", "Expected", "Result", "Runs")
_FIX_HEADINGS = ("Fix", "Bugs", "Summary", "Build", "Retest", "By")
_DATA_HEADINGS = ("ID", "Need", "State", "Data")
_TASK_HEADINGS = ("ID", "Title", "State", "Priority", "From", "Assignee", "Outcome")
_APPROVAL_HEADINGS = ("Asked", "Title", "Details", "For", "Decision")
_PARTICIPANT_HEADINGS = ("Role", "Name", "Fingerprint", "Messages", "Hello")
_TIMELINE_HEADINGS = ("Time (UTC)", "From", "To", "Type", "Message")
_MASKING_LIMITS = (
    "One that is neither named as such nor of a known form is missed, and so is a test password in a picture"
)
_UNDEFINED = "(not defined in any message held here)"


class Document:
    """Renders one source. `place_of` says where its reader will find an attachment."""

    def __init__(self, source: Source, place_of: PlaceOf) -> None:
        self._source = source
        self._cycle = source.cycle
        self._place_of = place_of

    def markdown(self) -> str:
        source = self._source
        cycle = self._cycle
        sections = {
            "Scenarios": self._table(_SCENARIO_HEADINGS, map(self._scenario_row, cycle.scenarios.items)),
            "Bugs": "\n\n".join(map(self._bug_section, cycle.bugs.items)),
            "Fixes": self._table(_FIX_HEADINGS, map(_fix_row, cycle.bugs.fixes)),
            "Agreements": "\n\n".join(map(self._proposal_section, cycle.proposals.items)),
            "Test data": self._table(_DATA_HEADINGS, map(_data_row, cycle.data.items)),
            "Tasks": self._table(_TASK_HEADINGS, map(self._task_row, source.tasks)),
            "Approvals": self._table(_APPROVAL_HEADINGS, map(self._approval_row, source.approvals)),
            "Participants": self._table(_PARTICIPANT_HEADINGS, self._participant_rows()),
            "About this report": self._bullets(self._about()),
            "Timeline": self._table(_TIMELINE_HEADINGS, map(self._timeline_row, source.messages)),
        }
        parts = [
            f"# Report: {self._text(', '.join(source.threads)) or 'unthreaded mail'}",
            self._bullets(source.totals()),
            f"## Open items\n\n{self._bullets(source.open_items()) or 'None.'}",
        ]
        if cycle.finals:
            parts.append(f"## Final reports\n\n{self._bullets(self._finals())}")
        parts += [f"## {title}\n\n{content}" for title, content in sections.items() if content]
        return "\n\n".join(parts) + "\n"

    def _text(self, text: str) -> str:
        return markdown.text(self._source.masked(text))

    def _bullets(self, items: Iterable[str]) -> str:
        return markdown.bullets(map(self._source.masked, items))

    def _table(self, headings: Row, rows: Iterable[Row]) -> str:
        return markdown.table(headings, (list(map(self._source.masked, row)) for row in rows))

    def _finals(self) -> Iterator[str]:
        for author, final in self._cycle.finals.items():
            yield f"Final report of {author.role}: {join_parts(final.summary, bodies.joined(final.other))}"

    def _about(self) -> Iterator[str]:
        source = self._source
        if source.messages:
            yield f"From {_time(source.messages[0].sent_at)} to {_time(source.messages[-1].sent_at)} UTC"
        spent = [source.peer_dir.journal.spending.of(thread) for thread in source.threads or [""]]
        wakes = sum(one.wakes for one in spent)
        characters = sum(one.characters for one in spent)
        yield f"Spent by {source.peer_dir.role}: wakes {wakes:,}, characters read {characters:,}"
        if source.masker:
            yield f"Credentials found in messages, and masked: {source.masker.count}. {_MASKING_LIMITS}"
        else:
            yield "Credentials are not masked"

    def _scenario_row(self, scenario: Scenario) -> Row:
        written = scenario.written
        title = written.title if scenario.owner else _UNDEFINED
        expected = join_parts(written.expected, bodies.joined(written.other))
        standing = list(scenario.standing.values())
        earlier = [run for run in scenario.history.values() if run not in standing]
        runs = [
            *(self._run(scenario, run) for run in standing),
            *(f"earlier, {self._run(scenario, run)}" for run in earlier),
        ]
        return written.id, title, join_parts(*written.steps), expected, scenario.status, join_parts(*runs)

    def _run(self, scenario: Scenario, run: Run) -> str:
        marks = [f"build {run.build}"] if run.build else []
        if run.client:
            marks.append(f"client {run.client}")
        if run.step.what == PASS and self._cycle.is_before_a_fix(run):
            marks.append(f"before fix {self._cycle.first_missed_fix(run)}")
        if run.revision < scenario.revision:
            marks.append("before the scenario was changed")
        when = f"({', '.join(marks)})" if marks else ""
        return titled(titled(f"{runner_of(run)}: {run.step.what}", when), run.step.text)

    def _bug_section(self, bug: Bug) -> str:
        written = bug.written
        facts = (
            ("Severity", written.severity),
            ("In", "its reporter's own code" if written.is_own else ""),
            ("Scenario", written.scenario),
            ("Expected", written.expected),
            ("Got", written.got),
            ("Request", written.request_id),
        )
        also = [(f"Also, {name}", value or "(empty)") for name, value in written.other]
        # A body of plain text is all title, and may be a whole stack trace.
        title, _, rest = written.title.partition("\n")
        heading = self._text(titled(written.id, title)) or "Untitled"
        reporter = f", from {self._text(bug.owner.role)}" if bug.owner else ""
        steps = sorted([*bug.steps, *bug.refusals], key=lambda step: step.at) if bug.refusals else bug.steps
        return self._section(f"{heading}{reporter} ({bug.status})", [*facts, ("Details", rest), *also], steps)

    def _proposal_section(self, proposal: Proposal) -> str:
        shown = [version for version in proposal.versions if version in (proposal.agreed, proposal.latest)]
        facts = [("Standing", proposal.standing())]
        for version in shown:
            name = f"Version {version.number}"
            facts.append((name, version.written.text))
            facts += [(f"{name}, {key}", value) for key, value in version.written.other]
            facts += [(f"{name}, file", f"{self._file(file)}, SHA-256 {file.sha256}") for file in version.step.files]
        heading = self._text(titled(proposal.latest.written.id, proposal.title)) or "Untitled"
        return self._section(heading, facts, [step._replace(files=()) for step in proposal.steps])

    def _section(self, heading: str, facts: Sequence[tuple[str, str]], steps: Sequence[Step]) -> str:
        """A fact of several lines, such as a stack trace, keeps them in a block of its own."""
        lines = [f"{name}: {value}" for name, value in facts if value and "\n" not in value]
        for step in steps:
            done = f"{step.what.capitalize()} by {step.by}, {_time(step.at)}"
            details = join_parts(step.text, *map(self._file, step.files))
            lines.append(f"{done}: {details}" if details else done)
        blocks = [
            f"{self._text(name)}:\n\n{markdown.block(self._source.masked(value))}"
            for name, value in facts
            if "\n" in value
        ]
        return "\n\n".join([f"### {heading}", self._bullets(lines), *blocks])

    def _file(self, file: Attachment) -> str:
        place = self._place_of(file)
        absence = f", {place.absence}" if place.absence else ""
        return f"file {place.path} ({wording.size(file.size)}{absence})"

    def _task_row(self, task: Task) -> Row:
        title = task.title
        outcome = wording.cut(task.result or task.note, LINE_CHARACTERS)
        return (
            names.short(task.id),
            title,
            f"{task.state}, overdue: {task.overdue}" if task.overdue else task.state,
            task.priority,
            task.source_role,
            task.assignee_role or "",
            outcome,
        )

    def _approval_row(self, citing: CitingApproval) -> Row:
        approval, cited = citing
        reason = f"{cited.type} from {cited.sender.role}: {gist(cited)}" if cited else approval.asked_for or ""
        covers = approval.covers.text if approval.covers else None
        details = " ".join(text for text in (approval.details, covers) if text)
        decision = "pending"
        if approval.decided_at:
            decision = f"{approval.decision} ({approval.via}), {_time(approval.decided_at)}"
        return _time(approval.created_at), approval.title, details, reason, decision

    def _participant_rows(self) -> Iterator[Row]:
        source = self._source
        written = {author.peer_id: count for author, count in self._cycle.participants.items()}
        addressed = {peer for message in source.messages if message.origin == Origin.PEER for peer in message.to}
        for member in source.roster.members.values():
            if member.id in written or member.id in addressed:
                hello = gist(source.hellos[member.id]) if member.id in source.hellos else ""
                yield member.role, member.name, member.keys.fingerprint, str(written.get(member.id, 0)), hello

    def _timeline_row(self, message: Message) -> Row:
        roster = self._source.roster
        recipients = [plain.label(roster, peer) for peer in message.to if peer in roster.members]
        describe = _retracted_file if message.retracted else self._file
        text = join_parts(gist(message, LINE_CHARACTERS), *map(describe, message.attachments))
        return _time(message.sent_at), self._sender_label(message), ", ".join(recipients), _marked_type(message), text

    def _sender_label(self, message: Message) -> str:
        if message.origin == Origin.USER:
            return "YOU (dashboard)"
        return plain.label(self._source.roster, message.sender.peer_id) if message.sender.peer_id else message.origin


def _retracted_file(file: Attachment) -> str:
    return f"file {file.name} (left out, since its message was retracted)"


def _marked_type(message: Message) -> str:
    # The journal gives the same flag to a notice that was overtaken before it was shown, which nobody retracted.
    marks = ["retracted"] if message.retracted and message.origin != Origin.BRIDGE else []
    if message.origin == Origin.PEER and plain.claims_authority(message.type):
        marks.append("peer data, no authority")
    return f"{message.type} ({', '.join(marks)})" if marks else message.type


def _fix_row(fix: Fix) -> Row:
    written = fix.written
    by = f"{fix.step.by}, {_time(fix.step.at)}"
    return str(fix.number), ", ".join(written.bugs), fix.step.text, written.build, ", ".join(written.retest), by


def _data_row(data: Data) -> Row:
    return data.id, data.need, f"{data.status} ({data.by})", bodies.joined(data.values)


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"
