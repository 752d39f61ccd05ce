"""`Bridge.health`: the coordinator's report if one answers, and otherwise this peer's own check."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from agent_bridge.client.mailbox import agent_reports, open_requests, status
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.presentation import plain, presence_text
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.records import AgentCondition, Peer
from agent_bridge.states import Activity, Direction, Reason
from agent_bridge.system import clock, sandbox
from agent_bridge.tasks import appointment
from agent_bridge.tasks.lifecycle import OPEN
from agent_bridge.tasks.records import Finding, Health, PeerHealth
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.tasks.store import CoordinatorStore, Store, StoredFinding, TaskFilter

from . import (
    announcements,
    control,
    dismissals,
    failed_tasks,
    liveness,
    probes,
    rules_location,
    schedules,
    tunnel_check,
)
from .announcements import PeerReport
from .health_checks import HealthCheck, PeerHealthState, agent_problem, listed, silences
from .liveness import Liveness
from .rules import Checks, Condition

# Only a peer's own check can find these.
_DAEMON_DEAD = "daemon_dead"
_COORDINATOR_SILENT = "coordinator_silent"
_HELD_UP = "held_up"
_OVERDUE = "overdue"
_STUCK = (Activity.WAITING_FOR_USER, Activity.NO_AGENT, Activity.OFFLINE)
_STOPPED = ("stopped", "down")
_SOUND = (PeerHealthState.OK, PeerHealthState.IDLE)

# The folder's own persistent agents, by their peer ids. They are passed in, since their package is above this one.
OwnAgents = Mapping[str, AgentCondition]


def check(mailbox: Mailbox, find_agents: Callable[[StateDir], OwnAgents]) -> Health:
    """Probe the peers and look over the tasks. The agents are looked at last, since a probe may take long."""
    mailbox.peer_dir.require_membership()
    mailbox.engine.sync(presence=True)
    if control.request_pass(mailbox):
        liveness.note_request(mailbox.peer_dir, is_answered=True)
        report = last_reported(mailbox, Liveness.ONLINE, find_agents(mailbox.peer_dir.state_dir))
    else:
        if liveness.of(mailbox, reachable=True) is Liveness.ONLINE:
            liveness.note_request(mailbox.peer_dir, is_answered=False)
        report = _own_check(mailbox, liveness.of(mailbox, reachable=True), find_agents)
    dismissals.forget_all_but(mailbox.peer_dir, (finding.key for finding in report.findings))
    return report


def last_reported(mailbox: Mailbox, coordinator: Liveness | None, agents: OwnAgents | None) -> Health:
    """Return the coordinator's last report, with the findings that are open now and each peer's presence now.

    Without `agents`, the findings on persistent agents are the coordinator's too.
    """
    peer_dir = mailbox.peer_dir
    report = announcements.last_report(peer_dir) or announcements.Report(at=0, every=0, peers=())
    return _health(mailbox, report.at, coordinator, CoordinatorStore(peer_dir).findings(), report.peers, agents)


def current(mailbox: Mailbox, agents: OwnAgents, *, is_fresh: bool) -> Health:
    """Return what `check` would find, as far as that is known without asking anyone.

    `is_fresh` says that the relay is keeping presence up to date. Without that, the result is never `ok`.
    """
    peer_dir = mailbox.peer_dir
    now = clock.now_ms()
    state = liveness.of(mailbox, reachable=is_fresh)
    announced = CoordinatorStore(peer_dir).findings()
    if not is_fresh:
        open_tasks = Store(peer_dir).count_by_assignee(TaskFilter(OPEN))
        unknown = [
            PeerReport(one.id, "unknown", open_tasks[one.id]) for one in appointment.possible_assignees(peer_dir)
        ]
        return _health(mailbox, now, state, announced, unknown, agents, is_fresh=False)
    probes.collect(peer_dir, silences(mailbox), now)
    checks = _own_checks(peer_dir)
    health_check = HealthCheck(mailbox, checks, now, tunnel_check.problem(peer_dir, send_request=False))
    if state is Liveness.ONLINE:
        last = announcements.last_report(peer_dir)
        peers = health_check.peer_reports_beside({one.key for one in announced}, last.peers if last else ())
        return _health(mailbox, now, state, announced, peers, agents)
    findings = _own_findings(peer_dir, health_check, checks, state, now)
    return _health(mailbox, now, state, findings, health_check.peer_reports(), agents)


def _own_checks(peer_dir: PeerDir) -> Checks:
    """A rules file with a mistake in it is the coordinator's to report, and must not blind the page."""
    try:
        return rules_location.load(peer_dir.state_dir).health
    except BridgeError:
        return rules_location.example(peer_dir.state_dir).health


def _own_findings(
    peer_dir: PeerDir, health_check: HealthCheck, checks: Checks, state: Liveness | None, now: int
) -> list[StoredFinding]:
    findings = [problem.to_finding(checks, now) for problem in health_check.problems()]
    if state in (Liveness.OFFLINE, Liveness.SILENT):
        findings += failed_tasks.without_coordinator(peer_dir, now)
    if state is Liveness.SILENT:
        findings.insert(0, StoredFinding(_COORDINATOR_SILENT, _COORDINATOR_SILENT, True, liveness.SILENT, now))
    return findings


def _own_check(mailbox: Mailbox, coordinator: Liveness | None, find_agents: Callable[[StateDir], OwnAgents]) -> Health:
    peer_dir = mailbox.peer_dir
    checks = rules_location.load(peer_dir.state_dir).health
    _probe_listeners(mailbox, timeout=min(checks.probe_patience / 1000, control.REPORT_SECONDS))
    now = clock.now_ms()
    health_check = HealthCheck(mailbox, checks, now, tunnel_check.problem(peer_dir, send_request=True))
    findings = _own_findings(peer_dir, health_check, checks, coordinator, now)
    return _health(mailbox, now, coordinator, findings, health_check.peer_reports(), find_agents(peer_dir.state_dir))


def _probe_listeners(mailbox: Mailbox, timeout: float) -> None:
    """Probe the other peers that are listening, and wait for their answers."""
    peer_dir = mailbox.peer_dir
    store = CoordinatorStore(peer_dir)
    started = clock.now_ms()
    others = [member.id for member in appointment.possible_assignees(peer_dir) if member.id != peer_dir.peer_id]
    listening = [peer for peer in others if mailbox.presence.is_listening(peer)]

    def have_all_answered() -> bool:
        probes.collect(peer_dir, dict.fromkeys(listening, 0), started)
        return not any(probe.pending for probe in store.probes().values() if probe.peer in listening)

    probes.send(mailbox.outbox, listening, started)
    mailbox.engine.flush_all()
    with mailbox.claim() as claim, suppress(Unreachable):
        claim.until(have_all_answered, timeout)


def _health(
    mailbox: Mailbox,
    at: int,
    coordinator: Liveness | None,
    findings: list[StoredFinding],
    peers: Iterable[PeerReport],
    agents: OwnAgents | None,
    *,
    is_fresh: bool = True,
) -> Health:
    roster = mailbox.peer_dir.roster()
    peers = list(peers)
    if is_fresh and agents is not None:
        absent = {peer.id for peer in peers if peer.state == PeerHealthState.NOT_LISTENING}
        findings = _with_agents_as_they_are(mailbox, findings, agents, absent, at)
    findings = [*findings, *(_held_up(mailbox, at) if is_fresh else ()), *_overdue(mailbox.peer_dir, at)]
    if coordinator in (Liveness.OFFLINE, Liveness.SILENT):
        findings += _unserved_schedule(mailbox.peer_dir, at)
    findings += _dead_daemon(mailbox.peer_dir, at)
    agents = agents or {}
    own = list(_failing_agents(mailbox.peer_dir, agents, at))
    # This folder knows more of its own agents than they tell their peers.
    findings = [finding for finding in findings if finding.key not in {one.key for one in own}] + own
    alerts_first = sorted(findings, key=lambda finding: not finding.alert)
    return Health(
        ok=is_fresh and not any(finding.alert for finding in findings),
        checked_at=clock.to_datetime(at),
        coordinator=coordinator.value if coordinator else None,
        findings=tuple(_to_finding(mailbox.peer_dir, finding) for finding in alerts_first),
        peers=tuple(
            _peer_health(mailbox, peer, agents.get(peer.id), is_fresh=is_fresh)
            for peer in peers
            if roster.is_present(peer.id)
        ),
    )


def _peer_health(mailbox: Mailbox, report: PeerReport, agent: AgentCondition | None, *, is_fresh: bool) -> PeerHealth:
    peer = status.with_agent(mailbox.peer(report.id, is_fresh=is_fresh), agent)
    return PeerHealth(
        peer_id=peer.peer_id,
        role=peer.role,
        state=_state_of_agent(report.state, agent) if agent else _state_by_presence(report.state, peer),
        open_tasks=report.open,
        presence=peer.presence,
        presence_reason=peer.presence_reason,
        paused_until=peer.paused_until,
        agent=agent,
    )


def _state_by_presence(reported: str, peer: Peer) -> str:
    """Return a reported state, unless it calls a persistent agent well that has died or failed since."""
    if not (peer.service and reported in _SOUND):
        return reported
    if peer.presence == Activity.OFFLINE:
        return PeerHealthState.NOT_LISTENING.value
    return PeerHealthState.HELD_UP.value if peer.presence == Activity.FAILING else reported


def _state_of_agent(probed: str, agent: AgentCondition) -> str:
    """An agent's mailbox answers probes whatever becomes of its runs, so a good result holds only if it is well."""
    if probed not in _SOUND:
        return probed
    if agent.pid is None:
        return PeerHealthState.NOT_LISTENING.value
    if agent.problem:
        return PeerHealthState.HELD_UP.value
    return PeerHealthState.OK.value if agent.state == "busy" else probed


def _failing_agents(peer_dir: PeerDir, agents: OwnAgents, since: int) -> Iterator[StoredFinding]:
    roster = peer_dir.roster()
    for peer_id, agent in sorted(agents.items()):
        if agent.problem and roster.is_present(peer_id):
            text = f"{plain.label(roster, peer_id)}: {agent.problem}"
            yield StoredFinding(
                f"{Condition.AGENT_FAILING} {peer_id}", Condition.AGENT_FAILING.value, True, text, since
            )


def _with_agents_as_they_are(
    mailbox: Mailbox, findings: list[StoredFinding], own: OwnAgents, absent: set[str], now: int
) -> list[StoredFinding]:
    """Return the findings, with those on agents made anew from their reports and from the relay's word.

    A coordinator's may be a moment old, and it keeps quiet about an agent that has only just died.
    """
    peer_dir = mailbox.peer_dir
    roster = peer_dir.roster()
    since = {finding.key: finding.since for finding in findings}
    current = [finding for finding in findings if finding.condition != Condition.AGENT_FAILING]
    for member in roster.present:
        agent = own.get(member.id)
        # The coordinator may have asked the relay later than this peer did.
        is_listening = mailbox.presence.is_listening(member.id) and (agent is not None or member.id not in absent)
        if not member.service or (agent and (agent.state in _STOPPED or (agent.pid and is_listening))):
            continue
        report = agent_reports.heard_from(peer_dir, member.id)
        for problem in agent_problem(roster, member.id, report, is_listening=is_listening):
            current.append(
                StoredFinding(problem.key, problem.condition.value, True, problem.text, since.get(problem.key, now))
            )
    return current


def _unserved_schedule(peer_dir: PeerDir, now: int) -> Iterator[StoredFinding]:
    """Yield an alert if a schedule has come due while the coordinator is stopped."""
    due = TaskSettings(peer_dir).schedule_due_at
    if due is not None and clock.now_ms() > due + schedules.GRACE_MS:
        text = f"A schedule was due at {schedules.in_words(due)}, and the coordinator is stopped."
        yield StoredFinding(Condition.SCHEDULE_MISSED.value, Condition.SCHEDULE_MISSED.value, True, text, now)


def _held_up(mailbox: Mailbox, since: int) -> Iterator[StoredFinding]:
    """Yield an alert for each peer that has lost a turn, or that owes this one a reply and cannot get on with it."""
    peer_dir = mailbox.peer_dir
    awaited = {request.peer: request.id for request in open_requests.stored(peer_dir, Direction.OUT)}
    for peer in status.peers(mailbox.engine):
        is_failing = peer.presence == Activity.FAILING and not peer.service
        has_lost_turn = is_failing or peer.presence_reason == Reason.CUT_SHORT
        if has_lost_turn or (peer.peer_id in awaited and peer.presence in _STUCK):
            # The id makes a new request a new alert, even if the last one was dismissed.
            owing = f", and owes a reply to {names.short(awaited[peer.peer_id])}" if peer.peer_id in awaited else ""
            text = f"{plain.label(peer_dir.roster(), peer.peer_id)}: {presence_text.of_record(peer)}{owing}."
            yield StoredFinding(f"{_HELD_UP} {peer.peer_id}", _HELD_UP, True, text, since)


def _dead_daemon(peer_dir: PeerDir, since: int) -> Iterator[StoredFinding]:
    if sandbox.allows_daemon(peer_dir.context.env) and peer_dir.state_dir.has_daemon_died():
        text = f"This folder's daemon has died, so nothing restarts its processes. Run: {peer_dir.command('up')}"
        yield StoredFinding(_DAEMON_DEAD, _DAEMON_DEAD, True, text, since)


def _overdue(peer_dir: PeerDir, since: int) -> Iterator[StoredFinding]:
    if tasks := Store(peer_dir).overdue(clock.now_ms()):
        yield StoredFinding(_OVERDUE, _OVERDUE, False, f"Overdue: {listed(tasks)}.", since)


def _to_finding(peer_dir: PeerDir, stored: StoredFinding) -> Finding:
    return Finding(
        key=stored.key,
        condition=stored.condition,
        alert=stored.alert,
        text=stored.text,
        since=clock.to_datetime(stored.since),
        dismissed=stored.alert and dismissals.is_dismissed(peer_dir, stored.key, stored.text),
    )
