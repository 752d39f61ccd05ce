"""`Bridge.health`: the coordinator's report if one answers, and otherwise this peer's own check."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from agent_bridge.client.mailbox import open_requests, status
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.presentation import plain, presence_text
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.states import Activity, Direction, Reason
from agent_bridge.system import clock
from agent_bridge.tasks import appointment
from agent_bridge.tasks.records import Finding, Health, PeerHealth
from agent_bridge.tasks.store.coordinator import CoordinatorStore, StoredFinding

from . import announcements, control, liveness, probes, rules_location, tunnel_check
from .announcements import PeerReport
from .health_checks import HealthCheck
from .liveness import Liveness

# Only a peer's own check can find these two, and they are always alerts.
_COORDINATOR_SILENT = "coordinator_silent"
_HELD_UP = "held_up"
_STUCK = (Activity.WAITING_FOR_USER, Activity.NO_AGENT, Activity.OFFLINE)


def check(mailbox: Mailbox) -> Health:
    """Probe the peers and look over the tasks."""
    mailbox.peer_dir.require_membership()
    mailbox.engine.sync(presence=True)
    if control.request_pass(mailbox):
        return last_reported(mailbox, Liveness.ONLINE)
    state = liveness.of(mailbox, reachable=True)
    # A coordinator that listens and has not answered is not at work.
    return _own_check(mailbox, Liveness.SILENT if state is Liveness.ONLINE else state)


def last_reported(mailbox: Mailbox, coordinator: Liveness | None) -> Health:
    """Return the coordinator's last report, with the findings that are open now and each peer's presence now."""
    peer_dir = mailbox.peer_dir
    report = announcements.last_report(peer_dir) or announcements.Report(at=0, every=0, peers=())
    return _health(mailbox, report.at, coordinator, CoordinatorStore(peer_dir).findings(), report.peers)


def _own_check(mailbox: Mailbox, coordinator: Liveness | None) -> Health:
    peer_dir = mailbox.peer_dir
    checks = rules_location.load(peer_dir.state_dir).health
    _probe_listeners(mailbox, timeout=min(checks.probe_patience / 1000, control.REPORT_SECONDS))
    now = clock.now_ms()
    health_check = HealthCheck(mailbox, checks, now, tunnel_check.problem(peer_dir, send_request=True))
    findings = [problem.to_finding(checks, now) for problem in health_check.problems()]
    if coordinator is Liveness.SILENT:
        findings.insert(0, StoredFinding(_COORDINATOR_SILENT, _COORDINATOR_SILENT, True, liveness.SILENT, now))
    return _health(mailbox, now, coordinator, findings, health_check.peer_reports())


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
    mailbox: Mailbox, at: int, coordinator: Liveness | None, findings: list[StoredFinding], peers: Iterable[PeerReport]
) -> Health:
    roster = mailbox.peer_dir.roster()
    findings = [*findings, *_held_up(mailbox)]
    alerts_first = sorted(findings, key=lambda finding: not finding.alert)
    return Health(
        ok=not any(finding.alert for finding in findings),
        checked_at=clock.to_datetime(at),
        coordinator=coordinator.value if coordinator else None,
        findings=tuple(map(_to_finding, alerts_first)),
        peers=tuple(
            PeerHealth(
                peer_id=peer.id,
                role=roster.members[peer.id].role,
                state=peer.state,
                open_tasks=peer.open,
                **status.presence_fields(status.presence(mailbox.engine, peer.id)),
            )
            for peer in peers
            if roster.is_present(peer.id)
        ),
    )


def _held_up(mailbox: Mailbox) -> Iterator[StoredFinding]:
    """Yield an alert for each peer that has lost a turn, or that owes this one a reply and cannot get on with it."""
    peer_dir = mailbox.peer_dir
    awaited = {request.peer for request in open_requests.stored(peer_dir, Direction.OUT)}
    for peer in status.peers(mailbox.engine):
        has_lost_turn = peer.presence == Activity.FAILING or peer.presence_reason == Reason.CUT_SHORT
        if has_lost_turn or (peer.peer_id in awaited and peer.presence in _STUCK):
            owing = ", and owes a reply" if peer.peer_id in awaited else ""
            text = f"{plain.label(peer_dir.roster(), peer.peer_id)}: {presence_text.of_record(peer)}{owing}."
            yield StoredFinding(f"{_HELD_UP} {peer.peer_id}", _HELD_UP, True, text, clock.now_ms())


def _to_finding(stored: StoredFinding) -> Finding:
    since = clock.to_datetime(stored.since)
    return Finding(key=stored.key, condition=stored.condition, alert=stored.alert, text=stored.text, since=since)
