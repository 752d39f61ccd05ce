"""An agent at work as a peer: its main loop, which turns mail and tasks into jobs.

The loop sleeps until the sync engine has stored something, or a job has ended.
"""

import logging
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import cancellation, clock
from agent_bridge.tasks.handler import MAILBOXES
from agent_bridge.tasks.settings import TaskSettings

from . import self_check
from .access import Access
from .direct_requests import DIRECT, DirectRequests
from .fitness import Fitness
from .ids import new_id
from .job_queue import JobQueue
from .mail_requests import MailRequests, Methods
from .profile import Profile
from .records import BreakerState
from .self_report import SelfReporter, is_served_unasked
from .store import Store

log = logging.getLogger("agent_bridge.agent")

# An idle agent wakes this often, to notice that its settings have changed, or that its folder has been deleted.
_IDLE_SECONDS = 10
_CONNECTING_TICK_SECONDS = 0.1
_AFTER_ERROR_SECONDS = 5
_STOP_SECONDS = 3
_ASSESS_GAP_MS = 1000


class AgentServer:
    """Owns a running agent's mailbox, store and job queue.

    One thread enters `online` and calls `serve`. Any thread may call `stop` and use `direct`.
    """

    def __init__(self, profile: Profile, peer_dir: PeerDir, methods: Methods) -> None:
        self.profile = profile
        self.peer_dir = peer_dir
        self.methods = methods
        self._reporter = SelfReporter(profile, peer_dir)
        mailboxes = MAILBOXES._replace(handlers=(*MAILBOXES.handlers, lambda _: self._reporter))
        self._mailbox = mailboxes.open(peer_dir)
        self._changed = threading.Event()
        self._is_stopping = False
        self._checked_at = 0
        self._assessed_at = 0
        self._assessed_after = 0
        store = Store(profile)
        self._queue = JobQueue(profile, store, self._mailbox, self._changed.set)
        self._mail = MailRequests(self._mailbox, store, self._queue, self._refusal_of, methods, self._changed.set)
        self.direct = DirectRequests(peer_dir, store, self._queue)
        self._access = Access(profile, store)
        self._access.upgrade(peer_dir)

    @contextmanager
    def online(self) -> Iterator[Subscription]:
        """Listen for the length of the block, which is entered once the relay has answered or failed to."""
        with self.peer_dir.listening():
            self.peer_dir.state.description = self.profile.settings().description
            # The status file still has the breaker of the last process.
            self.profile.process.update(breaker=BreakerState.CLOSED)
            self._reporter.report()
            subscription = self._mailbox.subscribe(Demand.SERVICE, changed=self._changed)
            try:
                while _is_connecting(subscription):
                    self._changed.wait(_CONNECTING_TICK_SECONDS)
                    self._changed.clear()
                yield subscription
            finally:
                self._go_offline(subscription)

    def serve(self, subscription: Subscription) -> None:
        """Answer until the agent is stopped, its bridge ends, or its profile or state folder goes."""
        while True:
            # The event is cleared before anything is read, so that a change made meanwhile is not lost.
            self._changed.clear()
            cancellation.check()
            if self._is_stopping or self.peer_dir.ended or not self.profile.file.exists():
                return
            self.peer_dir.require_folder()
            try:
                self._step(subscription)
            except BridgeError as error:
                log.error("%s", error)
                self._changed.wait(_AFTER_ERROR_SECONDS)
            else:
                self._changed.wait(_IDLE_SECONDS)

    def stop(self) -> None:
        self._is_stopping = True
        self._changed.set()

    def _step(self, subscription: Subscription) -> None:
        poll = subscription.mail
        if poll and poll.is_live:
            # Only now is the roster known to be complete.
            self._access.settle(self.peer_dir)
        # A coordinator should hear that the agent is failing before it hears of the failed task.
        now = clock.now_ms()
        fitness = self._assess_if_due(now)
        self._review(may_start=True)
        if fitness and self_check.is_due(fitness, self._checked_at, now) and not self._queue.jobs():
            self._checked_at = now
            self._queue.submit(self_check.job(self.peer_dir, new_id(DIRECT)))
        subscription.journal_changed()

    def _assess_if_due(self, now: int) -> Fitness | None:
        """Assess the agent after each run, and otherwise not for each of the several steps that one request takes."""
        finished = self._queue.finished_count
        if finished == self._assessed_after and 0 <= now - self._assessed_at < _ASSESS_GAP_MS:
            return None
        self._assessed_after = finished
        self._assessed_at = now
        return self._reporter.report_if_changed()

    def _review(self, *, may_start: bool) -> None:
        """Report the runs that have ended, queue new requests, and cancel the jobs that are no longer wanted."""
        jobs = self._queue.jobs()
        wanted = self._mail.review(jobs, may_start=may_start)
        wanted |= self._review_tasks(jobs, may_start=may_start)
        for request, job in jobs.items():
            if request not in wanted and not request.startswith(DIRECT):
                self._queue.cancel(job, BridgeError("cancelled", "Its caller took it back."))

    def _review_tasks(self, queued: Collection[str], *, may_start: bool) -> set[str]:
        if not TaskSettings(self.peer_dir).events_position:
            return set()
        from .assigned_tasks import AssignedTasks  # Most bridges have no tasks, and a folder may run a hundred agents.

        return AssignedTasks(self._mailbox.outbox, self._queue, self._refusal_of).review(queued, may_start=may_start)

    def _go_offline(self, subscription: Subscription) -> None:
        """Interrupt the runs that are under way, and tell their callers."""
        self._queue.shut_down(_STOP_SECONDS)
        subscription.close()
        with suppress(BridgeError):
            self._review(may_start=False)
            if not self._is_wanted():
                self._reporter.report_stopped()
            self._mailbox.engine.sign_off()

    def _is_wanted(self) -> bool:
        """Tell whether the agent's user still wants it to run, and so whatever ends it is a failure."""
        record = process_records.find(self.profile.context, self.peer_dir.peer_id, Kind.AGENT)
        return record is not None and not record.is_down

    def _refusal_of(self, peer: str) -> BridgeError | None:
        """Return why the agent does not serve this peer, or None if it does."""
        peer_dir = self.peer_dir
        member = peer_dir.roster().members[peer]
        if is_served_unasked(peer_dir, member) or self._access.serves(peer_dir, member):
            return None
        if not self._access.is_readable():
            cause = f"{self.profile.name} cannot read its settings, so it serves nobody."
            return BridgeError(
                "declined", cause, f"Its owner can see why with: agent-bridge agent status {self.profile.name}"
            )
        if self._access.has_allowed_role(member):
            self._tell_owner(f"unserved {peer_dir.peer_id} {peer}", self._access.why_not(peer_dir, member))
        fix = f"Its owner can run: {self._access.allow_line(peer_dir, member)}"
        return BridgeError("declined", f"{self.profile.name} does not serve {member.role}.", fix)

    def _tell_owner(self, event: str, text: str) -> None:
        """Leave a quiet notice in the owner's journal, once for each event."""
        state_dir = self.peer_dir.state_dir
        owner = self.peer_dir.state.owner
        if owner and owner in state_dir.peer_ids():
            PeerDir(state_dir, owner).journal.messages.add_notice(event, "peer_not_served", text, wakes=False)


def _is_connecting(subscription: Subscription) -> bool:
    poll = subscription.mail
    return poll is not None and not poll.is_settled and subscription.fault is None
