"""One run from start to end: the traffic with its faults, the wait for it to settle, and the checks."""

import time
from collections import deque
from typing import NamedTuple

from . import report, steadiness
from .accounting import Accounts
from .checks import Check, none_of
from .journals import Journal
from .plan import BURST, Kind
from .stage import Stage
from .steadiness import Gauges, Tenth

_TICK_SECONDS = 0.05
_REVIEW_SECONDS = 1
_STALL_SECONDS = 120
# Each relay has to accept at least this share of the messages.
_LEAST_SHARE = 0.2
_KILLS_SURE_TO_CUT = 100


class Stopped(Exception):
    """The run cannot go on. Its text says why."""


class Outcome(NamedTuple):
    tenths: list[Tenth]
    counts: dict[str, int]
    checks: list[Check]

    @property
    def failures(self):
        return [check for check in self.checks if not check.has_passed]


class Run:
    """Drives a `Stage` from one thread. Every wait has a limit."""

    def __init__(self, world, plan):
        self._plan = plan
        self._dump = world.root / "database.sql"
        self._stage = Stage(world, plan)
        self._tally = self._stage.tally
        self._faults = deque(plan.faults())
        # For each sender: the number that it is at, and since when it has had a turn at that number.
        self._progress = {}

    def run(self):
        try:
            return self._run()
        finally:
            # After a failure, this keeps the journals as they were at that moment.
            self._stage.stop_peers()

    def _run(self):
        if not self._comes_true(lambda: all(job.is_ready() for job in self._stage.all_jobs()), _STALL_SECONDS):
            self._stop("Some process did not get ready.")
        gauges = Gauges(self._stage)
        tenths = []
        for number in range(1, 11):
            self._send_until(self._plan.messages * number // 10, gauges)
            tenths.append(gauges.end_tenth())
            faults = sum(job.kills for job in self._stage.all_jobs())
            print(report.progress(number, tenths[-1], faults), flush=True)
        self._settle()
        growth = [*steadiness.checks(tenths), self._check_expiry()] if self._plan.checks_steadiness else []
        self._stage.stop_peers()
        accounts = Accounts(self._stage)
        checks = [*accounts.checks(), *self._check_conditions(accounts), *growth]
        outcome = Outcome(tenths, dict(accounts.counts) | self._counts(), checks)
        if outcome.failures:
            self._stage.database.dump(self._dump)
        return outcome

    def _send_until(self, goal, gauges):
        """Let the senders reach a total, and cause every fault that is due by then."""
        reviewed_at = time.monotonic()
        while self._tally.total < goal or self._is_fault_due():
            # The senders wait for a fault that is late, so that the faults do not bunch up at the end.
            self._tally.limit = min(goal, self._faults[0].due + self._plan.fault_slack) if self._faults else goal
            self._give_turns()
            self._cause_fault_if_due()
            if time.monotonic() > reviewed_at + _REVIEW_SECONDS:
                reviewed_at = time.monotonic()
                self._require_all_running()
                self._require_progress()
            gauges.read_if_due()
            time.sleep(_TICK_SECONDS)

    def _give_turns(self):
        """Give turns to the senders with the fewest bursts, and to the next victim, so that it is killed at work."""
        peers = range(self._plan.peers)
        queue = sorted(peers, key=lambda peer: self._tally.begun[peer] // BURST)
        chosen = queue[: self._plan.at_once]
        if self._faults and self._faults[0].kind in (Kind.SENDER, Kind.DAEMON):
            victim = self._faults[0].number
            chosen = chosen if victim in chosen else [victim, *chosen[: max(1, len(chosen) - 1)]]
        for peer in peers:
            self._tally.has_turn[peer] = peer in chosen

    def _is_fault_due(self):
        return bool(self._faults) and self._tally.total >= self._faults[0].due

    def _cause_fault_if_due(self):
        """Kill the next victim once it is at work, and start it again."""
        if not self._is_fault_due():
            return
        fault = self._faults[0]
        victim = self._stage.jobs[fault.kind][fault.number]
        # A restart must not hide that the victim had died by itself.
        self._require_all_running()
        if not victim.is_ready():
            return
        self._faults.popleft()
        # For a relay and the database, this returns once they serve again.
        victim.kill_and_restart()

    def _settle(self):
        """Wait for the last sends, and for the outboxes and receipts. The checks name whatever does not come."""
        self._comes_true(lambda: not any(self._tally.is_sending), _STALL_SECONDS)
        unsettled = [Journal(project) for project in self._stage.projects]

        def has_settled():
            unsettled[:] = [journal for journal in unsettled if not journal.is_settled()]
            return not unsettled

        self._comes_true(has_settled, _STALL_SECONDS)

    def _check_expiry(self):
        """Wait for the last id to expire. This finds a leak of rows that is too slow to show between two tenths."""
        peers = self._plan.peers
        # What stays is the roster, a few rows for each peer, and a count for each pair of them.
        most = peers * peers + 10 * peers
        # The readers go on listening, and each of their requests leaves a nonce for a while.
        most_nonces = 10 * self._plan.id_seconds
        rows = {}

        def has_emptied():
            rows.update((name, count) for name, (count, _) in self._stage.database.tables().items())
            return rows["nonces"] <= most_nonces and sum(rows.values()) - rows["nonces"] <= most

        print(f"Waiting {self._plan.id_seconds} s for the last ids to expire.", flush=True)
        has_passed = self._comes_true(has_emptied, 1.5 * self._plan.id_seconds + 30, step=5)
        left = ", ".join(f"{name} {count:,}" for name, count in sorted(rows.items()) if count)
        detail = f"at most {most:,} and {most_nonces:,} nonces: {left}"
        return Check("database, rows once all ids have expired", has_passed, detail)

    def _check_conditions(self, accounts):
        """Yield the checks that the run was the test that it claims to be, and that no process hid a failure."""
        sends = [relay.sends() for relay in self._stage.relays]
        is_shared = min(sends) >= _LEAST_SHARE * self._plan.messages
        yield Check("Both relays carried the mail", is_shared, " and ".join(f"{count:,} sends" for count in sends))
        if self._plan.kills >= _KILLS_SURE_TO_CUT:
            cut = accounts.counts["sends cut by a kill"]
            yield Check("Kills came in the middle of sends", cut > 0, f"{cut:,} were cut")
        crashed = [job.name for job in self._stage.all_jobs() if b"Traceback" in job.log.read_bytes()]
        yield none_of("No process logged a traceback", crashed)
        readers = self._stage.jobs[Kind.READER]
        lines = [f"{job.name}: {line}" for job in readers for line in job.log.read_text().splitlines()]
        yield none_of("No reader was handed a notice of trouble", [line for line in lines if "notice:" in line])

    def _counts(self):
        kinds = (Kind.SENDER, Kind.DAEMON, Kind.RELAY, Kind.DATABASE)
        return {f"{kind} kills": sum(job.kills for job in self._stage.jobs[kind]) for kind in kinds}

    def _comes_true(self, condition, seconds, step=0.25):
        deadline = time.monotonic() + seconds
        while not condition():
            self._require_all_running()
            if time.monotonic() > deadline:
                return False
            time.sleep(step)
        return True

    def _require_all_running(self):
        for job in self._stage.all_jobs():
            if job.has_ended():
                self._stop("\n".join([f"{job.name} has ended by itself:", *report.last_lines(job.log, 30)]))

    def _require_progress(self):
        """Stop the run if any sender gets nowhere with its turn. The total would hide that while others go on."""
        now = time.monotonic()
        for peer, number in enumerate(self._tally.begun):
            last_number, since = self._progress.get(peer, (None, now))
            if number != last_number or not self._tally.has_turn[peer]:
                self._progress[peer] = number, now
            elif now > since + _STALL_SECONDS:
                self._stop(f"Stalled: sender {peer} has begun no send for {_STALL_SECONDS} s.")

    def _stop(self, reason):
        self._stage.database.dump(self._dump)
        raise Stopped(f"{reason}\n{report.diagnosis(self._stage)}")
