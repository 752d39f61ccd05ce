"""What one report is made from: a cycle's messages, and this peer's tasks and approvals at the time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent_bridge.client.guards import approvals
from agent_bridge.client.guards.approvals import Approval
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Message
from agent_bridge.states import Direction, MessageState, Origin
from agent_bridge.tasks.lifecycle import OPEN
from agent_bridge.tasks.records import to_task
from agent_bridge.tasks.store import Store, TaskFilter

from . import scope
from .bugs import BugStatus
from .credentials import Masker
from .cycle import Cycle
from .scenarios import PASS

_THREADS_NAMED = 5


class CitingApproval(NamedTuple):
    approval: Approval
    cited: Message | None
    """The message that asked for it."""


class Source:
    """One cycle, or one thread. It holds the texts as they were sent, so that masking can change no result."""

    def __init__(self, peer_dir: PeerDir, thread: str | None, messages: Sequence[Message], *, is_masked: bool) -> None:
        self.peer_dir = peer_dir
        self.roster = peer_dir.roster()
        self.threads = [thread] if thread else list(dict.fromkeys(one.thread for one in messages if one.thread))
        self._left_out = [] if thread else scope.earlier_threads(peer_dir.journal)
        self.withheld = list(scope.withheld(peer_dir.journal, thread))
        store = Store(peer_dir)
        self.tasks = [to_task(store, self.roster, task) for task in store.matching(TaskFilter(archived=False))]
        asked = list(self._approvals())
        hellos = [history.to_message(peer_dir, self.roster, one) for one in peer_dir.journal.history.of_type("hello")]
        texts = [text or "" for task in self.tasks for text in (task.title, task.result, task.note)]
        texts += [text or "" for one in asked for text in (one.approval.title, one.approval.details)]
        # A password that was handed out in another thread, or in an earlier cycle, may be quoted in this one.
        given = [
            history.to_message(peer_dir, self.roster, one) for one in peer_dir.journal.history.of_type("data_ready")
        ]
        cited = [one.cited for one in asked if one.cited]
        self.masker = Masker(peer_dir, [*messages, *hellos, *given, *cited], texts) if is_masked else None
        self.messages = messages
        self.hellos = {hello.sender.peer_id: hello for hello in hellos}
        self.approvals = asked
        self.cycle = Cycle(self.messages)

    def masked(self, text: str) -> str:
        """Return a text as the report may show it. Every format passes all its texts through here."""
        return self.masker.text(text) if self.masker else text

    def is_partial(self) -> bool:
        """Tell whether other peers may have exchanged mail that this one has not seen."""
        people = [member for member in self.roster.members.values() if not member.service]
        return len(people) > 2 and (self._has_lost_copies() or not self.roster.members[self.peer_dir.peer_id].observer)

    def totals(self) -> Iterator[str]:
        cycle = self.cycle
        counts = cycle.counts()
        passed = counts.pop(PASS, 0)
        early = sum(map(cycle.has_passed_only_before_a_fix, cycle.scenarios.items))
        notes = [f"{count} {status}" for status, count in counts.items()]
        skipped = sum(map(cycle.has_passed_with_a_skip, cycle.scenarios.items))
        limits = {"not run by everyone since the last fix": early, "skipped by some": skipped}
        listed = ", ".join(f"{count} {words}" for words, count in limits.items() if count)
        since = f" ({listed})" if listed else ""
        yield "; ".join([f"Scenarios: {passed} of {len(cycle.scenarios.items)} pass{since}", *notes])
        statuses = [bug.status for bug in cycle.bugs.items]
        among_known = [one for one in BugStatus if one not in (BugStatus.VERIFIED, BugStatus.NOT_KNOWN)]
        notes = [f"{statuses.count(one)} {one}" for one in among_known if one in statuses]
        if unknown := statuses.count(BugStatus.NOT_KNOWN):
            notes.append(f"and {unknown} more {BugStatus.NOT_KNOWN}")
        yield "; ".join([f"Bugs: {cycle.count_verified()} of {len(cycle.known_bugs())} verified", *notes])
        yield from self.withheld
        if self._left_out:
            latest = ", ".join(self._left_out[-_THREADS_NAMED:])
            yield f"Earlier cycles are left out, with whatever is open in them. The last were in: {latest}"
        if self.is_partial():
            yield f"Only from the mail that {self.peer_dir.role} holds. {self._why_partial()}"

    def open_items(self) -> Iterator[str]:
        yield from self.cycle.open_items()
        yield from self.withheld
        for task in self.tasks:
            if task.state in OPEN:
                yield f"Task {names.short(task.id)} {task.title}: {task.state}"
        for approval, _ in self.approvals:
            if approval.decision is None:
                yield f"Approval pending: {approval.title}"
        for message in filter(_is_undelivered, self.messages):
            yield f"Not delivered: {message.type} {names.short(message.id)}"

    def _has_lost_copies(self) -> bool:
        return any(one.origin == Origin.BRIDGE and one.type == "copies_dropped" for one in self.messages)

    def _why_partial(self) -> str:
        if self._has_lost_copies():
            return "Some of its copies of the others' mail were dropped"
        host = min(self.roster.members.values(), key=lambda member: member.joined)
        return "The host's report has everyone's" if host.observer else "The host gets no copy of the others' mail"

    def _approvals(self) -> Iterator[CitingApproval]:
        """Yield the approvals that belong here, which is all but those that cite a message of another thread."""
        for approval in approvals.everything(self.peer_dir):
            cited = next(history.load(self.peer_dir, [approval.asked_for or ""]), None)
            if cited is None or cited.thread in (None, *self.threads):
                yield CitingApproval(approval, cited)


def find(peer_dir: PeerDir, thread: str | None, *, is_masked: bool) -> Source:
    """Return the source from the latest of the folder's bridges that has something to report, or raise."""
    # A folder that has hosted again still has its earlier cycles, and their ids must not mix with this one's.
    for holder in (peer_dir, *reversed(history.earlier_peers(peer_dir))):
        positions = [heading.position for heading in scope.of_thread(holder.journal, thread)]
        messages = list(history.at_positions(holder, positions))
        has_mail = any(message.origin == Origin.PEER for message in messages)
        if has_mail or (thread is None and Store(holder).count(TaskFilter())):
            return Source(holder, thread, messages, is_masked=is_masked)
    where = f" in #{thread}" if thread else ""
    raise BridgeError("no_messages", f"There are no messages{where}.", f"See the threads: {peer_dir.command('log')}")


def _is_undelivered(message: Message) -> bool:
    is_stuck = message.state in (MessageState.LOCAL, MessageState.FAILED)
    return message.direction == Direction.OUT and is_stuck and not message.retracted
