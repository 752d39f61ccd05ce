"""What the peers have proposed, and which version of it they have agreed."""

from dataclasses import dataclass, field
from enum import StrEnum

from agent_bridge.records import Message

from . import bodies
from .steps import Step, join_parts, step


class ProposalStatus(StrEnum):
    PROPOSED = "proposed"
    AGREED = "agreed"
    DECLINED = "declined"


@dataclass(eq=False)
class Version:
    """One `proposal` message. An answer names that message, and so holds only for its text and its files' digests."""

    number: int
    written: bodies.Proposal
    step: Step
    asked: tuple[str, ...]
    """The ids of the other parties."""
    answers: dict[str | None, Step] = field(default_factory=dict)
    """Each peer's last answer while this was the latest version."""

    @property
    def status(self) -> ProposalStatus:
        if any(answer.what == "declined" for answer in self.answers.values()):
            return ProposalStatus.DECLINED
        return (
            ProposalStatus.AGREED if self.asked and set(self.asked) <= self.answers.keys() else ProposalStatus.PROPOSED
        )

    @property
    def agreed_by(self) -> list[str]:
        """The roles of its writer and of those who have accepted it."""
        return [self.step.by, *(answer.by for answer in self.answers.values() if answer.what == "accepted")]


@dataclass(eq=False)
class Proposal:
    versions: list[Version] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    parties: set[str] = field(default_factory=set)
    """The ids of the peers that have written or been sent any version."""

    @property
    def latest(self) -> Version:
        return self.versions[-1]

    @property
    def agreed(self) -> Version | None:
        """The last version that was agreed. It holds until a later one is."""
        return next((one for one in reversed(self.versions) if one.status is ProposalStatus.AGREED), None)

    @property
    def title(self) -> str:
        return next((one.written.title for one in reversed(self.versions) if one.written.title), "")

    def standing(self) -> str:
        """Return in words which version is agreed and by whom, and how any later one stands."""
        agreed = self.agreed
        settled = f"version {agreed.number} agreed by {', '.join(agreed.agreed_by)}" if agreed else ""
        latest = self.latest
        return settled if agreed is latest else join_parts(settled, f"version {latest.number} {latest.status}")


class Proposals:
    """Owns a cycle's proposals."""

    def __init__(self) -> None:
        self.items: list[Proposal] = []
        self._by_message: dict[str | None, tuple[Proposal, Version]] = {}
        self._by_writer_and_id: dict[tuple[str | None, str | None, str], Proposal] = {}

    def propose(self, message: Message) -> None:
        written = bodies.proposal(message)
        proposal = self._amended_by(written, message)
        if proposal is None:
            proposal = Proposal()
            self.items.append(proposal)
        number = len(proposal.versions) + 1
        proposed = step("proposed" if number == 1 else "amended", f"version {number}", message)
        # An amendment that leaves a party out does not make that party's agreement needless.
        proposal.parties.update(filter(None, (message.sender.peer_id, *message.to)))
        version = Version(number, written, proposed, tuple(proposal.parties - {message.sender.peer_id}))
        proposal.versions.append(version)
        proposal.steps.append(proposed)
        self._by_message[message.id] = proposal, version
        if written.id:
            self._by_writer_and_id[message.sender.peer_id, message.thread, written.id.casefold()] = proposal

    def answer(self, message: Message) -> None:
        """Fold in an `accepted` or a `declined`, if it replies to a version that was put to its sender."""
        proposal, version = self._by_message.get(message.reply_to, (None, None))
        if proposal is None or version is None or message.sender.peer_id not in version.asked:
            return
        is_in_time = version is proposal.latest
        which = f"version {version.number}" + ("" if is_in_time else ", which had been amended by then")
        answer = step(message.type, join_parts(which, bodies.words(message).text), message)
        proposal.steps.append(answer)
        # A peer may always withdraw from a version, but cannot agree to one that its writer has moved on from.
        if is_in_time or message.type == "declined":
            version.answers[message.sender.peer_id] = answer

    def answered_by(self, message: Message) -> tuple[Proposal, Version] | None:
        return self._by_message.get(message.reply_to)

    def _amended_by(self, written: bodies.Proposal, message: Message) -> Proposal | None:
        """Return the proposal that a message replies to, or else its writer's own with that thread and id."""
        proposal, version = self._by_message.get(message.reply_to, (None, None))
        if version and written.id.casefold() in ("", version.written.id.casefold()):
            return proposal
        return self._by_writer_and_id.get((message.sender.peer_id, message.thread, written.id.casefold()))
