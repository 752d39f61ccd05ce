"""`Bridge.health`: the coordinator's report if one answers, and otherwise this peer's own look."""

from collections.abc import Iterable
from contextlib import suppress

from agent_bridge.client.claims import Claim
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Home
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.system import clock
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.records import Finding, Health, PeerHealth

from . import bulletins, control, probes, standing, survey
from .survey import Problem, Survey


def check(courier: Courier) -> Health:
    home = courier.home
    home.require_membership()
    courier.presence.clear()
    courier.sync(presence=True)
    if control.ask_for_a_pass(courier):
        return last_reported(home, "online")
    state = standing.of(courier, reachable=True)
    return _own_look(courier, "silent" if state == "online" else state)


def last_reported(home: Home, coordinator: str | None) -> Health:
    last = bulletins.last_health(home)
    return _health(home, last.get("at", 0), coordinator, bulletins.findings(home), last.get("peers", ()))


def _own_look(courier: Courier, coordinator: str | None) -> Health:
    home, started = courier.home, clock.now_ms()
    checks = control.load_rules(home.folder).health
    listening = [p for p, one in courier.presence.items() if one.listening and p != home.peer_id]
    listening = [peer for peer in listening if not is_appointed(home, home.roster().members[peer])]

    def all_answered() -> bool:
        probes.collect(home, dict.fromkeys(listening, 0), started)
        return not any(probe.pending for peer, probe in probes.everyone(home).items() if peer in listening)

    probes.send(home, listening, started)
    courier.flush_all()
    with Claim(courier) as claim, suppress(Unreachable):
        claim.until(all_answered, min(checks.probe_patience / 1000, control.REPORT_SECONDS))
    look = Survey(courier, checks, now := clock.now_ms(), survey.dead_path(courier, try_it=True))
    problems = [
        *([Problem("coordinator_silent", "", standing.SILENT)] if coordinator == "silent" else []),
        *look.problems(),
    ]
    hard, since = (*checks.alert_on, "coordinator_silent"), clock.to_datetime(now)
    found = [
        Finding(key=p.key, condition=p.condition, alert=p.condition in hard, text=p.text, since=since) for p in problems
    ]
    return _health(home, now, coordinator, found, ((c.id, look.state_of(c), c.open_tasks) for c in look.candidates))


def _health(
    home: Home, at: int, coordinator: str | None, findings: list[Finding], peers: Iterable[tuple[str, str, int]]
) -> Health:
    roster = home.roster()
    return Health(
        ok=not any(finding.alert for finding in findings),
        checked_at=clock.to_datetime(at),
        coordinator=coordinator,
        findings=tuple(sorted(findings, key=lambda finding: not finding.alert)),
        peers=tuple(
            PeerHealth(peer_id=peer, role=roster.members[peer].role, state=state, open_tasks=count)
            for peer, state, count in peers
            if roster.is_present(peer)
        ),
    )
