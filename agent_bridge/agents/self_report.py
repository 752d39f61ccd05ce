"""An agent's telling its peers whether it can work, and whom for.

A report holds a fault from a fixed list and never its words, which may name a path or a variable.
"""

from contextlib import closing, suppress

from agent_bridge.client.mailbox import agent_reports, presence_reports
from agent_bridge.client.mailbox.control import PING
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.handlers import Arrival, Handler
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member
from agent_bridge.states import AgentReport, Direction, Reason
from agent_bridge.system import clock
from agent_bridge.tasks import appointment
from agent_bridge.tasks.handler import MAILBOXES

from . import condition, fitness
from .access import Access
from .fitness import Fitness
from .profile import Profile, Settings
from .store import Store


class SelfReporter(Handler):
    """Assesses a running agent, and queues a report for each peer to which that is news. Any thread may call it."""

    def __init__(self, profile: Profile, peer_dir: PeerDir) -> None:
        self._profile = profile
        self._peer_dir = peer_dir
        self._outbox = Outbox(peer_dir)
        # It reads the store with the journal locked, and a run does the reverse, so they must not share a connection.
        self._store = Store(profile)
        self._access = Access(profile, self._store)
        self._is_stopped = False
        self._reported: tuple[Fitness, AgentReport, int] | None = None
        """The last assessment, its report, and the roster's length then."""

    def report_if_changed(self) -> Fitness:
        """Like `report`, but the journal is locked only if there is news, since commands read it too."""
        peer_dir = self._peer_dir
        found = fitness.assess(self._profile, self._store, peer_dir.state_dir.project)
        is_unchanged = self._reported == (found, self._whole_report(found), len(peer_dir.roster()))
        return found if is_unchanged else self.report()

    def report(self) -> Fitness:
        """Assess the agent now, and return the result."""
        peer_dir = self._peer_dir
        # The journal's lock keeps an older assessment from being sent after a newer one.
        with peer_dir.journal.transaction():
            found = fitness.assess(self._profile, self._store, peer_dir.state_dir.project)
            # For bad settings, a command reads them itself, and so knows at once that they are mended.
            condition.note_problem(self._profile, found.problem if found.settings else None)
            roster_length = len(peer_dir.roster())
            whole = self._whole_report(found)
            if not peer_dir.ended:
                _queue(self._outbox, whole)
        self._reported = (found, whole, roster_length)
        return found

    def report_stopped(self) -> None:
        """Tell the peers that the agent's user has stopped it, so that they do not take it for dead."""
        self._is_stopped = True
        if not self._peer_dir.ended:
            _queue(self._outbox, AgentReport(is_stopped=True))

    def before_message(self, arrival: Arrival) -> None:
        """Answer a probe with a fresh report first, so that whoever has the answer has that too."""
        if not (arrival.is_addressed and arrival.content.hidden and arrival.content.type == PING) or self._is_stopped:
            return
        # A probe must be answered even if the agent's own files cannot be read or written.
        with suppress(BridgeError, OSError), self._peer_dir.journal.savepoint():
            self._forget_if_lost(arrival.sender)
            self.report()
        # The probe's transaction may yet be undone, and the report with it.
        self._reported = None

    def _forget_if_lost(self, peer: str) -> None:
        """Have a peer told again if its queue was too full for a report."""
        outbox = self._peer_dir.journal.outbox
        for failure in outbox.failed_hidden(presence_reports.PRESENCE, "queue_full"):
            if failure.peer == peer:
                outbox.set_delivery(failure._replace(reason="sent_again"))
                self._peer_dir.state.set_agent_report(peer, Direction.OUT, "lost")

    def _whole_report(self, found: Fitness) -> AgentReport:
        settings = found.settings
        if settings is None or found.fault is Reason.BAD_DATABASE:
            return AgentReport(found.fault)
        return AgentReport(
            fault=found.fault,
            wants_trial=found.wants_trial(clock.now_ms()),
            takes_prompts=settings.runner != "none",
            concurrency=settings.concurrency,
            serves=self._served(settings),
            owner=self._peer_dir.state.owner,
            description=settings.description,
        )

    def _served(self, settings: Settings) -> tuple[str, ...]:
        if "*" in settings.allow:
            return ("*",)
        peer_dir = self._peer_dir
        served = []
        # The source of a task may have left since, so those who have gone count too.
        for member in peer_dir.roster().members.values():
            is_named = member.role in settings.allow or member.id.startswith(settings.allow)
            if is_served_unasked(peer_dir, member) or (is_named and self._access.serves(peer_dir, member)):
                served.append(member.id)
        return tuple(served)


def is_served_unasked(peer_dir: PeerDir, member: Member) -> bool:
    """Tell whether an agent serves a peer whatever its allow list says.

    Those are its owner, and the coordinator that runs from its own folder, which may have schedules for it.
    Only the first has an owner's standing.
    """
    if member.id == peer_dir.state.owner:
        return True
    return not member.kicked and appointment.is_appointed(peer_dir, member) and peer_dir.shares_folder_with(member.id)


def tell_of_stop(profile: Profile) -> None:
    """Tell the peers that an agent's user has stopped it, if its process had died and so could not say so itself."""
    with suppress(BridgeError):
        peer_dir = profile.peer_dir()
        if peer_dir is None or peer_dir.ended:
            return
        stopped = AgentReport(is_stopped=True)
        told_owner = peer_dir.state.agent_report(str(peer_dir.state.owner), Direction.OUT)
        if told_owner not in (None, agent_reports.body_of(stopped)):
            with closing(MAILBOXES.open(peer_dir)) as mailbox:
                _queue(mailbox.outbox, stopped)
                mailbox.engine.try_sync()


def _queue(outbox: Outbox, whole: AgentReport) -> None:
    peer_dir = outbox.peer_dir
    others = [member for member in peer_dir.roster().present if member.id != peer_dir.peer_id]
    reports = {member.id: _part_for(peer_dir, member, whole) for member in others}
    # A folder may run a hundred agents, and they need not tell each other that all is well.
    agents = {member.id for member in others if member.service and not member.observer}
    presence_reports.queue_agent_reports(outbox, reports, unsaid=agents)


def _part_for(peer_dir: PeerDir, member: Member, whole: AgentReport) -> AgentReport:
    """Return as much of a report as a peer has a use for."""
    if appointment.is_appointed(peer_dir, member):
        return whole
    if member.service:
        return AgentReport(whole.fault)
    serves = tuple(peer for peer in whole.serves if peer in ("*", member.id))
    return whole._replace(wants_trial=False, serves=serves, owner=member.id if whole.owner == member.id else None)
