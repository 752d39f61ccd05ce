"""The coordinator's work, one pass at a time. The time is passed in.

All that it remembers is in its journal, written in the same transaction as the messages that it sends. So a
coordinator that is killed and started again repeats nothing.
"""

from collections.abc import Iterable, Iterator

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.tasks import appointment
from agent_bridge.tasks.lifecycle import OPEN, TaskState
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.tasks.store import CoordinatorStore, Store, StoredFinding, TaskFilter

from . import announcements, health_checks, keyword_alerts, probes, schedules
from .announcements import Kind
from .dispatcher import Dispatcher
from .health_checks import HealthCheck, Problem
from .meaning import BackgroundComparer
from .rules import Condition, Rules
from .schedules import Scheduler

_MOST_FINDINGS = 200
# The words of these change by the minute, which is not worth a message.
_TELL_AN_AGE = (Condition.STALE, Condition.UNREAD, Condition.QUEUE_FULL, Condition.PATH_DOWN)
_REPORT_CHARACTERS = 2000
# After the way to the relay is mended, the moves that peers saved meanwhile need a while to come in.
_RECOVERY_MS = 5 * limits.MINUTE_MS


class CoordinatorCycle:
    """Owns a coordinator's rules, and makes its moves and announcements. Only one thread may call it.

    It queues messages and reads presence, and leaves it to its caller to keep the mailbox in sync.
    """

    def __init__(self, mailbox: Mailbox, rules: Rules) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self._tasks = Store(mailbox.peer_dir)
        self._store = CoordinatorStore(mailbox.peer_dir)
        self._settings = TaskSettings(mailbox.peer_dir)
        self.rules = rules
        self.rules_problem: str | None = None
        """Why the rules file, as it is now, cannot be used."""
        self.path_problem: str | None = None
        """What is wrong with the way to the relay."""
        self.live_since = 0
        """Since when the coordinator has been able to reach the relay. An agent's absence counts only from then."""
        self._comparer = BackgroundComparer(mailbox.peer_dir.context)

    def run(self, now: int, *, report: bool = False) -> None:
        """Make one pass. With `report`, it posts the bridge's health whether or not that is due."""
        checks = self.rules.health
        keyword_alerts.read_mail(self._peer_dir, checks.patterns, now)
        if self.is_standby():
            return
        # A probe that seems to be in the future means that the clock has been set back.
        if not 0 <= now - self._settings.probed_at < checks.probe_every:
            self.probe(now)
        self._collect_answers(now)
        problems = [*self._run_schedules(now), *self._move_tasks(now)]
        health_check = HealthCheck(self._mailbox, checks, now, self.path_problem)
        problems += health_check.agent_problems(watching_for=now - self.live_since)
        # Of two problems with one key, such as an earlier and the latest failure of a schedule, the later one counts.
        by_key = {problem.key: problem for problem in (*health_check.problems(), *problems, *self._own_problems(now))}
        findings = self._announce(by_key.values(), now)
        if report or self.is_report_due(now):
            self._post_report(health_check, findings, now)

    def is_standby(self) -> bool:
        """Tell whether an older coordinator is listening. This one then leaves the work to it."""
        joined = self._peer_dir.roster().members[self._peer_dir.peer_id].joined
        older = [member.id for member in appointment.coordinators(self._peer_dir) if member.joined < joined]
        return any(map(self._mailbox.presence.is_listening, older))

    def is_report_due(self, now: int) -> bool:
        last = announcements.last_report(self._peer_dir)
        return last is None or now - last.at >= self.rules.health.every

    def probe(self, now: int) -> None:
        """Queue a probe for every peer."""
        peers = [member.id for member in appointment.possible_assignees(self._peer_dir)]
        with self._mailbox.journal.transaction():
            # An answer may come before its receipt. Take it in first, or its peer would seem not to need a new probe.
            self._collect_answers(now)
            probes.send(self._mailbox.outbox, peers, now)
            self._settings.probed_at = now
            # Note who is in contact before the probe goes: a listener that cannot write exits as soon as it arrives.
            self._collect_answers(now)

    def is_awaiting_answers(self, now: int) -> bool:
        """Tell whether a peer that is in contact still has time to answer its probe."""
        contacts = [probe.contact_at for probe in self._store.probes().values() if probe.contact_at]
        return any(now - contact_at < self.rules.health.probe_patience for contact_at in contacts)

    def announce_state(self, kind: Kind, now: int) -> None:
        """Announce that this coordinator is going online or offline."""
        counts = {
            "peers": len(appointment.possible_assignees(self._peer_dir)),
            "open tasks": self._tasks.count(TaskFilter(OPEN)),
            "unassigned": self._tasks.count(TaskFilter([TaskState.INITIATED])),
            "blocked": self._tasks.count(TaskFilter([TaskState.BLOCKED])),
            "alerts": sum(finding.alert for finding in self._store.findings()),
        }
        summary = ", ".join(f"{name} {count}" for name, count in counts.items())
        next_due = schedules.next_due(self.rules.schedules, now) if kind is Kind.OFFLINE else None
        text = f"{kind.capitalize()}: {summary}."
        fields = {"next_due": next_due, "retries": self.rules.retry.on}
        announcements.post(self._mailbox.outbox, kind, text, now, self._to_notify(), **fields)

    def _run_schedules(self, now: int) -> list[Problem]:
        candidates = HealthCheck(self._mailbox, self.rules.health, now).candidates if self.rules.schedules else []
        return Scheduler(self._mailbox.outbox, self.rules, candidates, now).run()

    def _collect_answers(self, now: int) -> None:
        probes.collect(self._peer_dir, health_checks.silences(self._mailbox), now)

    def _move_tasks(self, now: int) -> list[Problem]:
        if self.path_problem:
            # The time is rounded so that it is written once a minute, and not in every pass.
            self._settings.path_down_at = now - now % limits.MINUTE_MS
        # An assignee that cannot reach the relay is not to blame for being late.
        is_path_sound = now - self._settings.path_down_at > _RECOVERY_MS
        candidates = HealthCheck(self._mailbox, self.rules.health, now).candidates
        dispatcher = Dispatcher(self._mailbox.outbox, self.rules, candidates, now, self._comparer)
        return dispatcher.run(enforce_deadlines=is_path_sound, watching_for=now - self.live_since)

    def _own_problems(self, now: int) -> Iterator[Problem]:
        """Yield the problems that only a coordinator can know of."""
        checks = self.rules.health
        yield from keyword_alerts.problems(self._peer_dir, checks.probe_every)
        if self.rules_problem:
            yield Problem(Condition.BAD_RULES, "", f"{self.rules_problem} The earlier rules still apply.")
        alerts = [finding for finding in self._store.findings() if finding.alert]
        old = [alert.condition for alert in alerts if now - alert.since > checks.unhandled_after]
        unhandled = ", ".join(condition for condition in old if condition != Condition.UNHANDLED)
        if unhandled:
            text = f"Nobody has dealt with these alerts in {wording.span(checks.unhandled_after)}: {unhandled}."
            yield Problem(Condition.UNHANDLED, "", text)

    def _announce(self, problems: Iterable[Problem], now: int) -> list[StoredFinding]:
        """Announce the problems that are new and the findings that are over, and return the open findings."""
        known = {finding.key: finding for finding in self._store.findings()}
        current: list[StoredFinding] = []
        has_newcomer = self._has_newcomer()
        for problem in problems:
            earlier = known.pop(problem.key, None)
            finding = problem.to_finding(self.rules.health, since=earlier.since if earlier else now)
            current.append(finding)
            if earlier is None or earlier.alert != finding.alert:
                kind = Kind.ALERT if finding.alert else Kind.INFO
                tell = self._to_notify_of(problem, is_alert=finding.alert)
                announcements.post(self._mailbox.outbox, kind, finding.text, now, tell, finding=finding._asdict())
            elif has_newcomer or (earlier.text != finding.text and problem.condition not in _TELL_AN_AGE):
                # A peer that has the finding takes this as no news, and only brings its words up to date.
                kind = Kind.ALERT if finding.alert else Kind.INFO
                announcements.post(self._mailbox.outbox, kind, finding.text, now, [], finding=finding._asdict())
        if self._settings.findings_roster != len(self._peer_dir.roster()):
            self._settings.findings_roster = len(self._peer_dir.roster())
        for over in known.values():
            tell = self._to_notify() if over.alert else []
            text = f"No longer so: {over.text}"
            announcements.post(self._mailbox.outbox, Kind.CLEARED, text, now, tell, key=over.key)
        return current

    def _has_newcomer(self) -> bool:
        known_entries = self._settings.findings_roster
        return any(member.joined >= known_entries and not member.service for member in self._peer_dir.roster().present)

    def _post_report(self, health_check: HealthCheck, findings: list[StoredFinding], now: int) -> None:
        peers = health_check.peer_reports()
        if findings:
            text = wording.cut(" ".join(finding.text for finding in findings), _REPORT_CHARACTERS)
        else:
            text = f"OK: peers {len(peers)}, open tasks {self._tasks.count(TaskFilter(OPEN))}."
        announcements.post(
            self._mailbox.outbox,
            Kind.REPORT,
            text,
            now,
            self._to_notify(),
            retries=self.rules.retry.on,
            every=self.rules.health.every,
            findings=[finding._asdict() for finding in findings[:_MOST_FINDINGS]],
            peers=[peer._asdict() for peer in peers],
        )

    def _to_notify(self) -> list[str]:
        """Return the peers that the rules say to tell, or else the host."""
        roster = self._peer_dir.roster()
        named = self.rules.health.notify
        people = [member for member in roster.present if not member.service]
        return [member.id for member in people if member.role in named or member.id in named] or [roster.host]

    def _to_notify_of(self, problem: Problem, *, is_alert: bool) -> list[str]:
        if problem.condition in (Condition.BLOCKED, Condition.UNROUTED) and not is_alert:
            # A task's source has been told of these already.
            return []
        chosen = self._to_notify()
        if problem.condition is Condition.TASK_FAILED and (task := Store(self._peer_dir).get(problem.subject)):
            # Its source was told that it might be retried.
            roster = self._peer_dir.roster()
            if roster.is_present(task.source) and not roster.members[task.source].service:
                return list(dict.fromkeys([*chosen, task.source]))
        if problem.condition in (Condition.CANNOT_RECEIVE, Condition.QUEUE_FULL) and chosen == [problem.subject]:
            # A peer that cannot receive cannot be told so.
            return [member.id for member in self._peer_dir.roster().present if not member.service]
        return chosen
