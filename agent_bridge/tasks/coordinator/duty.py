"""One pass of the coordinator's work. All that it remembers is in its journal, written in the same transaction as
the messages that it sends, so one that is killed and started again repeats nothing. The time is passed in."""

from collections.abc import Iterator

from agent_bridge.client import wording
from agent_bridge.client.courier import Courier
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.tasks import moves
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.lifecycle import State
from agent_bridge.tasks.records import Finding
from agent_bridge.tasks.store import IS_CONFIRMED, IS_OPEN, Store

from . import bulletins, deadlines, probes, routing, survey, troubles
from .rules import Rules
from .survey import Problem, Survey

_PROBED_AT = "coordinator.probed"
_PATH_DOWN_AT = "coordinator.path_down"
_MOST_FINDINGS = 200
_MINUTE_MS = 60_000
_RECOVERY_MS = 5 * _MINUTE_MS
# Each new reason is a message to every peer, for each task that is held.
_HOLD_AGAIN_MS = 360 * _MINUTE_MS


class Duty:
    def __init__(self, courier: Courier, rules: Rules) -> None:
        self._courier, self._home, self._store = courier, courier.home, Store(courier.home)
        self.rules = rules
        self.rules_problem: str | None = None
        self.path_problem: str | None = None

    def is_standby(self) -> bool:
        """While an older coordinator is listening, this one leaves the work to it."""
        roster, presence = self._home.roster(), self._courier.presence
        joined = roster.members[self._home.peer_id].joined
        older = (member.id for member in roster.present if is_appointed(self._home, member) and member.joined < joined)
        return any(peer in presence and presence[peer].listening for peer in older)

    def work(self, now: int, *, report: bool = False) -> None:
        """With `report`, it posts the bridge's health whether or not that is due."""
        home, checks = self._home, self.rules.health
        troubles.read_mail(home, checks.patterns, now)
        if self.is_standby():
            return
        if not 0 <= now - (home.journal.get(_PROBED_AT) or 0) < checks.probe_every:
            self.probe(now)
        probes.collect(home, survey.silences(self._courier), now)
        stuck = self._move_tasks(now)
        look = Survey(self._courier, checks, now, self.path_problem)
        problems = {one.key: one for one in (*look.problems(), *stuck, *self._own_problems(now))}
        current = self._announce(problems, now)
        if report or self.health_is_due(now):
            self._post_health(look, current, now)

    def health_is_due(self, now: int) -> bool:
        return bool(now - bulletins.last_health(self._home).get("at", 0) >= self.rules.health.every)

    def probe(self, now: int) -> None:
        with self._store.db.transaction():
            probes.send(self._home, (m.id for m in self._home.roster().present if not is_appointed(self._home, m)), now)
            self._home.journal.set(_PROBED_AT, now)
            # Before it goes: a listener that cannot write its journal exits as soon as the probe arrives.
            probes.collect(self._home, survey.silences(self._courier), now)

    def say(self, kind: str, now: int) -> None:
        """That it is going `online` or `offline`."""
        count, alerts = self._store.count, sum(finding.alert for finding in bulletins.findings(self._home))
        peers = sum(not is_appointed(self._home, member) for member in self._home.roster().present)
        unassigned, blocked = count("state = 'initiated'"), count("state = 'blocked'")
        text = (
            f"peers {peers}, open tasks {count(IS_OPEN)}, unassigned {unassigned}, blocked {blocked}, alerts {alerts}"
        )
        bulletins.post(self._home, kind, f"{kind.capitalize()}: {text}.", now, self._to_notify())

    def _move_tasks(self, now: int) -> list[Problem]:
        store, roster, stuck = self._store, self._home.roster(), []
        # An assignee that cannot reach the relay is not to blame, and its saved moves need a while to come in.
        if self.path_problem:
            self._home.journal.set(_PATH_DOWN_AT, now - now % _MINUTE_MS)
        is_fair = now - (self._home.journal.get(_PATH_DOWN_AT) or 0) > _RECOVERY_MS
        candidates = Survey(self._courier, self.rules.health, now, None).candidates
        for task in store.select("state = 'complete'") if self.rules.close_completed else ():
            self._move("close", task, now)
        for task in store.select(f"{IS_OPEN} AND {IS_CONFIRMED}"):
            gone = task.assignee is not None and not roster.is_present(task.assignee)
            breach = deadlines.next_breach(task, self.rules.deadlines[task.priority], store.released_at(task))
            late = breach if breach and now > breach.at and is_fair else None
            if roster.members[task.source].kicked:
                self._move("cancel", task, now, text="its source was kicked")
            elif not (gone or late or task.state == "initiated") or store.waiting_for(task):
                continue
            elif late and not late.is_second and not gone:
                self._move("breach", task, now, text=late.deadline, round=len(task.assignees))
            else:
                decision = routing.decide(
                    " ".join((task.title, task.body, *task.tags)), self.rules, candidates, task.assignees
                )
                why = f"it missed a second deadline ({late.deadline})" if late and not gone else "its assignee has gone"
                if self._place(task, decision, why, now):
                    candidates = [c._replace(open_tasks=c.open_tasks + (c.id == decision.to)) for c in candidates]
                elif task.assignee and not gone:
                    text = f"{names.short(task.id)} is overdue, and nobody can take it over: {decision.reason}."
                    stuck.append(Problem("task_stuck", task.id, text))
        return stuck

    def _place(self, task: State, decision: routing.Decision, why: str, now: int) -> bool:
        if decision.to and task.assignee:
            self._move("hand_off", task, now, to=decision.to, round=len(task.assignees), text=why)
        elif decision.to:
            self._move("route", task, now, to=decision.to, text=decision.reason)
        elif not task.assignee and all(now - step.at > _HOLD_AGAIN_MS for step in task.steps if step.verb == "hold"):
            self._move("hold", task, now, text=f"not routed: {decision.reason}")
        return decision.to is not None

    def _move(self, verb: str, task: State, now: int, **fields: object) -> None:
        try:
            moves.record(self._home, verb, task.id, now, **fields)
        except BridgeError as error:
            # A peer's move has come in since the board was read. The next pass sees it.
            if error.code != "task_refused":
                raise

    def _own_problems(self, now: int) -> Iterator[Problem]:
        home, checks = self._home, self.rules.health
        yield from troubles.problems(home, checks.probe_every)
        if self.rules_problem:
            yield Problem("bad_rules", "", f"{self.rules_problem} The earlier rules still apply.")
        alerts = (one for one in bulletins.findings(home) if one.alert and one.condition != "unhandled")
        if old := [one.condition for one in alerts if now - clock.to_ms(one.since) > checks.unhandled_after]:
            text = f"Nobody has dealt with these alerts in {wording.span(checks.unhandled_after)}: {', '.join(old)}."
            yield Problem("unhandled", "", text)

    def _announce(self, problems: dict[str, Problem], now: int) -> list[Finding]:
        home, known, current = self._home, {one.key: one for one in bulletins.findings(self._home)}, []
        for key, problem in problems.items():
            alert = problem.condition in self.rules.health.alert_on
            since = known[key].since if key in known else clock.to_datetime(now)
            current.append(Finding(key=key, condition=problem.condition, alert=alert, text=problem.text, since=since))
            if key not in known or known[key].alert != alert:
                # A task's source has been told of these already.
                tell = [] if problem.condition in ("blocked", "unrouted") and not alert else self._to_notify(problem)
                kind, finding = "alert" if alert else "info", bulletins.to_wire(current[-1])
                bulletins.post(home, kind, problem.text, now, tell, finding=finding)
        for over in (one for key, one in known.items() if key not in problems):
            tell = self._to_notify() if over.alert else []
            bulletins.post(home, "cleared", f"No longer so: {over.text}", now, tell, key=over.key)
        return current

    def _post_health(self, look: Survey, current: list[Finding], now: int) -> None:
        summary = f"OK: peers {len(look.candidates)}, open tasks {self._store.count(IS_OPEN)}."
        bulletins.post(
            self._home,
            "cluster_health",
            wording.cut(" ".join(one.text for one in current), 2000) or summary,
            now,
            self._to_notify(),
            every=self.rules.health.every,
            findings=list(map(bulletins.to_wire, current[:_MOST_FINDINGS])),
            peers=[{"id": one.id, "state": look.state_of(one), "open": one.open_tasks} for one in look.candidates],
        )

    def _to_notify(self, problem: Problem | None = None) -> list[str]:
        roster, named = self._home.roster(), self.rules.health.notify
        people = [member for member in roster.present if not member.service]
        chosen = [m.id for m in people if m.role in named or m.id in named] or [roster.host]
        # One that cannot receive cannot be told so.
        if problem and problem.condition in ("cannot_receive", "queue_full") and chosen == [problem.subject]:
            return [member.id for member in people]
        return chosen
