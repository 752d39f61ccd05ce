"""Finding what is wrong in the bridge just now, from presence, probes and the board."""

from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.client import message_types
from agent_bridge.client.mailbox import agent_reports
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.roster import Roster
from agent_bridge.states import RECENT_WAKE_MS, Activity, AgentReport, AgentState
from agent_bridge.system import clock
from agent_bridge.tasks import appointment
from agent_bridge.tasks.lifecycle import OPEN, FoldedTask, TaskState
from agent_bridge.tasks.store import CoordinatorStore, Store, StoredFinding, TaskFilter

from .announcements import PeerReport
from .routing import Candidate
from .rules import ALWAYS_ALERTS, Checks, Condition

_TASKS_NAMED = 5
_RESTART_MS = 30_000


class PeerHealthState(StrEnum):
    OK = "ok"
    IDLE = "idle"
    """It listens, has answered a probe, and has had no work for a while."""
    HELD_UP = "held_up"
    """It listens, and has said that it is failing or is waiting for its user."""
    NOT_LISTENING = "not_listening"
    STALE = "stale"
    CUT_OFF = "cut_off"
    """It does not listen, and the way to the relay is down."""
    CANNOT_RECEIVE = "cannot_receive"


class Problem(NamedTuple):
    """Something that is wrong, before the rules have said whether it is an alert."""

    condition: Condition
    subject: str
    """It tells apart two problems of one condition, and may be a peer's id or empty."""
    text: str

    @property
    def key(self) -> str:
        return f"{self.condition} {self.subject}".strip()

    def to_finding(self, checks: Checks, since: int) -> StoredFinding:
        is_alert = self.condition in checks.alert_on or self.condition in ALWAYS_ALERTS
        return StoredFinding(self.key, self.condition.value, is_alert, self.text, since)


def agent_problem(roster: Roster, peer: str, report: AgentReport | None, *, is_listening: bool) -> Iterator[Problem]:
    """Yield what keeps a persistent agent from working, by its last report and whether the relay sees it."""
    if report is None or report.is_stopped:
        return
    if not is_listening:
        words = "offline, though its user has not stopped it"
    elif report.fault:
        words = presence_text.of_state(AgentState(Activity.FAILING, report.fault))
    else:
        return
    text = f"{plain.label(roster, peer)} is {words}. On its machine, see: agent-bridge health"
    yield Problem(Condition.AGENT_FAILING, peer, text)


def silences(mailbox: Mailbox) -> dict[str, int | None]:
    """Return for how many milliseconds each peer has not been in contact with the relay, or None if it never was."""
    now = clock.now_ms()
    silent_for: dict[str, int | None] = {}
    for peer, sighting in mailbox.presence.everyone().items():
        if sighting.listening:
            silent_for[peer] = 0
        else:
            silent_for[peer] = None if sighting.seen_at is None else max(0, now - sighting.seen_at)
    return silent_for


class HealthCheck:
    """One look at the peers and the board. It changes nothing. Make a new one each time, for one thread."""

    def __init__(self, mailbox: Mailbox, checks: Checks, now: int, path_problem: str | None = None) -> None:
        """`path_problem` is what is wrong with the way to the relay. Presence has to be fresh."""
        self._mailbox = mailbox
        self._checks = checks
        self._now = now
        self._path_problem = path_problem
        self._roster = mailbox.peer_dir.roster()
        self._store = Store(mailbox.peer_dir)
        self._probes = CoordinatorStore(mailbox.peer_dir).probes()
        self.candidates = self._find_candidates()

    def peer_reports(self) -> list[PeerReport]:
        return [PeerReport(peer.id, self._state_of(peer).value, peer.open_tasks) for peer in self.candidates]

    def peer_reports_beside(self, open_keys: Collection[str], reported: Iterable[PeerReport]) -> list[PeerReport]:
        """Like `peer_reports`, with what only the coordinator's probes and rules can tell."""
        were_idle = {peer.id for peer in reported if peer.state == PeerHealthState.IDLE}
        reports = []
        for peer in self.candidates:
            state = self._state_of(peer._replace(cannot_receive=False), has_answered=peer.id in were_idle)
            if f"{Condition.CANNOT_RECEIVE} {peer.id}" in open_keys:
                state = PeerHealthState.CANNOT_RECEIVE
            elif state in (PeerHealthState.NOT_LISTENING, PeerHealthState.STALE) and Condition.PATH_DOWN in open_keys:
                state = PeerHealthState.CUT_OFF
            elif state in (PeerHealthState.NOT_LISTENING, PeerHealthState.STALE):
                is_stale = f"{Condition.STALE} {peer.id}" in open_keys
                state = PeerHealthState.STALE if is_stale else PeerHealthState.NOT_LISTENING
            reports.append(PeerReport(peer.id, state.value, peer.open_tasks))
        return reports

    def problems(self) -> Iterator[Problem]:
        if self._path_problem:
            text = f"{self._path_problem} Until it is mended, silence says nothing about a peer."
            yield Problem(Condition.PATH_DOWN, "", text)
        for peer in self.candidates:
            yield from self._peer_problems(peer)
        yield from self._task_problems()

    def agent_problems(self, watching_for: int) -> Iterator[Problem]:
        """Yield a coordinator's problem for each persistent agent that cannot work.

        `watching_for` is for how long the coordinator has itself been able to reach the relay. An agent that is only
        being restarted, is reconnecting or has failed one run is not worth waking anyone for.
        """
        for peer in self.candidates:
            is_lost = not (peer.is_listening or self._path_problem) and peer.offline_for(watching_for) >= _RESTART_MS
            if is_lost or (peer.report and peer.report.lasting_fault):
                yield from agent_problem(self._roster, peer.id, peer.report, is_listening=not is_lost)

    # Peers.

    def _find_candidates(self) -> list[Candidate]:
        silent_for = silences(self._mailbox)
        open_tasks = self._store.count_by_assignee(TaskFilter(OPEN))
        blocked_tasks = self._store.count_by_assignee(TaskFilter([TaskState.BLOCKED]))
        return [
            Candidate(
                id=member.id,
                role=member.role,
                silent_for=silent_for.get(member.id),
                open_tasks=open_tasks[member.id],
                blocked_tasks=blocked_tasks[member.id],
                cannot_receive=self._has_failed_probe(member.id),
                is_service=member.service,
                is_listening=self._mailbox.presence.is_listening(member.id),
                report=agent_reports.heard_from(self._mailbox.peer_dir, member.id) if member.service else None,
            )
            for member in appointment.possible_assignees(self._mailbox.peer_dir)
        ]

    def _has_failed_probe(self, peer_id: str) -> bool:
        probe = self._probes.get(peer_id)
        if probe is None or probe.contact_at is None:
            return False
        sighting = self._mailbox.presence.of(peer_id)
        if sighting and not sighting.listening and agent_reports.heard_from(self._mailbox.peer_dir, peer_id):
            return False
        queued = sighting.presence.queued if sighting else 0
        # A peer that is back from a long absence has pages of mail to fetch before it comes to the probe.
        pages = 1 + queued // limits.PAGE_ITEMS
        return self._now - probe.contact_at >= pages * self._checks.probe_patience

    def _state_of(self, candidate: Candidate, *, has_answered: bool | None = None) -> PeerHealthState:
        if candidate.cannot_receive:
            return PeerHealthState.CANNOT_RECEIVE
        peer = self._mailbox.peer(candidate.id)
        if peer.presence == Activity.WORKING:
            return PeerHealthState.OK
        if peer.listening and peer.presence in (Activity.FAILING, Activity.WAITING_FOR_USER):
            return PeerHealthState.HELD_UP
        if peer.listening:
            probe = self._probes.get(candidate.id)
            if has_answered is None:
                has_answered = probe is not None and probe.answered_at is not None
            is_quiet = peer.woke_at is None or clock.now_ms() - clock.to_ms(peer.woke_at) > RECENT_WAKE_MS
            is_idle = has_answered and is_quiet and not candidate.open_tasks
            return PeerHealthState.IDLE if is_idle else PeerHealthState.OK
        if self._path_problem:
            return PeerHealthState.CUT_OFF
        is_stale = (candidate.silent_for or 0) > self._checks.stale_after
        return PeerHealthState.STALE if is_stale else PeerHealthState.NOT_LISTENING

    def _peer_problems(self, peer: Candidate) -> Iterator[Problem]:
        name = plain.label(self._roster, peer.id)
        state = self._state_of(peer)
        if state is PeerHealthState.CANNOT_RECEIVE:
            text = f"{name} reaches the relay and does not answer a probe. It may be suspended, or unable to write."
            yield Problem(Condition.CANNOT_RECEIVE, peer.id, f"{text} Its user should run: agent-bridge doctor")
        elif state is PeerHealthState.STALE:
            silence = wording.span(peer.silent_for or 0)
            text = f"{name} has not reached the relay for {silence}: it is off, or its address is out of date."
            yield Problem(Condition.STALE, peer.id, text)
        sighting = self._mailbox.presence.of(peer.id)
        if sighting and sighting.presence.fullness >= self._checks.queue_percent:
            text = f"The queue of {name} at the relay is {sighting.presence.fullness}% full."
            yield Problem(Condition.QUEUE_FULL, peer.id, text)
        if backlog := self._old_backlog(peer, state):
            yield Problem(Condition.UNREAD, peer.id, f"{name} {backlog}.")

    def _old_backlog(self, peer: Candidate, state: PeerHealthState) -> str | None:
        """Return, in words, the mail that a peer has left unread or unfetched for too long."""
        too_long = self._checks.unread_after
        probe = self._probes.get(peer.id)
        if probe and not probe.pending and probe.unread and probe.unread_age > too_long:
            return f"has {probe.unread} unread, the oldest for {wording.span(probe.unread_age)}"
        silent_for = peer.silent_for or 0
        if state not in (PeerHealthState.NOT_LISTENING, PeerHealthState.STALE) or silent_for <= too_long:
            return None
        seen_at = clock.now_ms() - silent_for
        quiet_types = [row.name for row in message_types.TYPES if not row.wakes]
        oldest = self._mailbox.journal.history.first_relayed_to(peer.id, after_ms=seen_at, exempt=quiet_types)
        if oldest and self._now - oldest > too_long:
            return f"has not fetched mail that was sent {wording.ago(self._now - oldest)}"
        return None

    # Tasks.

    def _task_problems(self) -> Iterator[Problem]:
        gone = [member.id for member in self._roster.members.values() if member.gone is not None]
        for condition, heading, wanted in (
            (Condition.BLOCKED, "Blocked", TaskFilter([TaskState.BLOCKED])),
            (Condition.UNROUTED, "Without an assignee", TaskFilter([TaskState.INITIATED])),
            (Condition.TASK_STUCK, "Held by a peer that has gone", TaskFilter(OPEN, assignees=gone)),
        ):
            tasks = [task for task in self._store.matching(wanted) if not self._store.waiting_for(task)]
            if tasks:
                yield Problem(condition, "", f"{heading}: {listed(tasks)}.")
        linked = self._store.matching(TaskFilter(OPEN, only_linked=True))
        stranded = [task for task in linked if self._store.cancelled_links(task)]
        if stranded:
            yield Problem(Condition.TASK_STUCK, "link", f"Waiting for a task that is cancelled: {listed(stranded)}.")


def listed(tasks: list[FoldedTask]) -> str:
    named = ", ".join(names.short(task.id) for task in tasks[:_TASKS_NAMED])
    rest = len(tasks) - _TASKS_NAMED
    return f"{named} and {rest} more" if rest > 0 else named
