"""Deciding which polls this process holds, so that a peer has one for mail and one for presence in all.

Within a process, subscribers share the polls. Between processes, a lease chooses who holds each. The others read mail
from the journal and presence from a file, and one of them takes over when the holder ends.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.wire import Call
from agent_bridge.system import channel, sandbox
from agent_bridge.system.lease import Lease
from agent_bridge.system.locks import Lock, is_held
from agent_bridge.system.scheduling import Clock, Job, Pause, RunningJob

from . import presence_file
from .blobs.mover import Mover
from .exchange import Exchange
from .faults import RETRY_SECONDS, Faults
from .live_mark import LiveMark
from .outbound import Outbound
from .poller import Poller
from .presence import PresenceCache
from .relay_client import RelayClient
from .reporter import Reporter
from .states import PollStatus
from .subscription import Demand, Subscription

_HANDOVER_TICK_SECONDS = 0.02
_FALLBACK_TICK_SECONDS = 0.1
_TICK_SECONDS = 0.5
# The daemon is told of whatever is urgent, and has to cost next to nothing when idle.
_DAEMON_TICK_SECONDS = 2.0
# A folder may hold a hundred idle agents, and nothing takes the poll from a service.
_SERVICE_TICK_SECONDS = 10.0
# A fallback makes way for a listener within a tick. One that takes longer than this is not waited for.
_HANDOVER_SECONDS = 1.0
_ABANDONED_SECONDS = 5.0
# A tick that comes this much later than it was due means that the machine slept.
_SLEEP_GAP_SECONDS = 5.0
# A job that is still connecting when it is stopped ends by itself once that is done.
_STOP_SECONDS = 0.2
_PROBE_SECONDS = 0.02
_ALWAYS_POLL = {Demand.RING, Demand.SERVICE}


class _MailJobs(NamedTuple):
    poller: Poller
    reporter: Reporter
    mover: Mover

    def look_for_work(self) -> None:
        self.reporter.wake()
        self.mover.wake()


class Supervisor:
    """Owns the subscriptions, the leases and the background jobs. Any thread may call it."""

    def __init__(
        self,
        peer_dir: PeerDir,
        relay: RelayClient,
        exchange: Exchange,
        outbound: Outbound,
        presence: PresenceCache,
        clock: Clock,
    ) -> None:
        self._peer_dir = peer_dir
        self._relay = relay
        self._exchange = exchange
        self._outbound = outbound
        self._presence = presence
        self._clock = clock
        self.faults = Faults(self._tell_subscribers)
        self._lock = threading.RLock()
        self._subscriptions: tuple[Subscription, ...] = ()
        self._wake: threading.Event | None = None
        """This is None while no job is reviewing the subscriptions."""
        self._tick = _TICK_SECONDS
        self._address: Address | None = None
        self._running: dict[object, RunningJob] = {}
        self._stopping: list[RunningJob] = []
        self._mail_lease = Lease(peer_dir.path / "poll.lock", clock)
        self._priority = Lock(peer_dir.path / "priority.lock")
        """A process that takes the mail poll from any other holds this, and the daemon then leaves the poll to it."""
        self._mail: _MailJobs | None = None
        self._is_awaiting_mail_lease = False
        self._live_mark = LiveMark(peer_dir.path / "live.lock", clock, self._is_streaming_mail)
        self._presence_lease = Lease(peer_dir.path / "watch.lock", clock)
        self._presence_path = peer_dir.path / "presence.json"
        self._presence_poller: Poller | None = None
        self._shared_presence_status = PollStatus()

    @property
    def mail_status(self) -> PollStatus | None:
        if mail := self._mail:
            return mail.poller.status
        return PollStatus() if self._is_awaiting_mail_lease else None

    @property
    def mail_silence(self) -> float:
        mail = self._mail
        return mail.poller.silence if mail else math.inf

    @property
    def presence_status(self) -> PollStatus:
        poller = self._presence_poller
        return poller.status if poller else self._shared_presence_status

    def is_mail_polled(self) -> bool:
        """Tell whether the daemon runs, or another process has just shown that it is fetching this peer's mail."""
        if self._peer_dir.has_daemon():
            return True
        return self._mail_lease.is_held_by_anyone() and self._mail_lease.is_recently_renewed()

    def is_journal_live(self) -> bool:
        """Tell whether this process or another has a poll that brings mail and roster entries as they come."""
        return self._is_streaming_mail() if self._mail else self._live_mark.is_shown_by_anyone()

    def add(self, subscription: Subscription) -> None:
        with self._lock:
            if subscription.demand is Demand.LISTENER and self._mail:
                # A fault from before this listener may have been mended. If it has not, it is soon recorded again.
                self.faults.clear_all()
                self._mail.reporter.retry_now()
            self._subscriptions += (subscription,)
            self.review()
            self._retry_now()
            if self._wake is None:
                self._wake = threading.Event()
                self._clock.start(self._run(self._wake))
            self.wake()

    def remove(self, subscription: Subscription) -> None:
        with self._lock:
            self._subscriptions = tuple(other for other in self._subscriptions if other is not subscription)
            self.review()
            if not self._subscriptions:
                self.wake()
                self._wake = None
            stopping = self._stopping
            self._stopping = []
        deadline = self._clock.monotonic() + _STOP_SECONDS
        for job in stopping:
            job.join(max(0, deadline - self._clock.monotonic()))

    def wake(self) -> None:
        if wake := self._wake:
            wake.set()
        self.look_for_work()

    def look_for_work(self) -> None:
        """Wake the jobs that send, acknowledge and move files."""
        if mail := self._mail:
            mail.look_for_work()

    def look_again(self) -> None:
        self._retry_now()
        self.wake()
        self._tell_subscribers()

    def review(self) -> None:
        """Start and stop jobs to suit the subscriptions, and what the peer's other processes are doing."""
        with self._lock:
            try:
                self._review_mail()
                self._live_mark.refresh()
                self._review_presence()
                self._follow_address()
            except Exception as fault:
                self.faults.record(self, fault)
                self._tick = RETRY_SECONDS
            else:
                self.faults.clear(self)

    def _run(self, wake: threading.Event) -> Job:
        revision = None
        while self._wake is wake:
            tick = self._tick
            before = self._clock.now_ms()
            yield Pause(tick, wake)
            wake.clear()
            if (self._clock.now_ms() - before) / 1000 > tick + _SLEEP_GAP_SECONDS:
                # After the machine has slept, the connections are probably dead.
                self._reconnect()
            self.review()
            revision = self._notice_writes(revision)

    def _notice_writes(self, last_revision: object) -> object:
        """Wake the reporter if any process has written to the journal, since it may have queued or read something."""
        mail = self._mail
        if mail is None or self.faults.current:
            return last_revision
        try:
            revision = self._peer_dir.journal.revision()
        except Exception as fault:
            self.faults.record(self, fault)
            return last_revision
        if revision != last_revision:
            mail.look_for_work()
            if not mail.poller.is_awaited:
                # In an outage, the daemon's pause may have grown to minutes while it had nothing to send.
                mail.poller.retry_now()
        return revision

    # Mail.

    def _review_mail(self) -> None:
        demands = {subscription.demand for subscription in self._subscriptions}
        if not self._is_our_turn(demands):
            self._stop_mail()
            return
        call = Call(fetch=True, listening=any(subscription.is_listening for subscription in self._subscriptions))
        mail = self._mail or self._start_mail(call)
        mail.poller.change_call(call)
        mail.poller.is_awaited = call.listening or demands != {Demand.DAEMON}
        mail.reporter.ack_delay = max(subscription.ack_delay for subscription in self._subscriptions)
        self._is_awaiting_mail_lease = False

    def _is_our_turn(self, demands: set[Demand]) -> bool:
        """Tell whether this process should hold the mail poll now, and set how soon to look again."""
        peer_dir = self._peer_dir
        self._tick = _TICK_SECONDS
        if not demands or sandbox.blocks_network(peer_dir.context.env):
            return self._leave_to_others()
        if Demand.DAEMON in demands:
            return self._is_daemons_turn(demands)
        if demands & _ALWAYS_POLL or (Demand.LISTENER in demands and not peer_dir.has_ring()):
            return self._take_priority(demands)
        if Demand.PROBE in demands:
            return True
        if Demand.FALLBACK in demands and not peer_dir.is_listening() and not peer_dir.relay_has_stopped():
            self._tick = _FALLBACK_TICK_SECONDS
            return self._share_lease()
        return self._leave_to_others()

    def _is_daemons_turn(self, demands: set[Demand]) -> bool:
        if is_held(self._priority.path):
            return self._leave_to_others()
        self._tick = _DAEMON_TICK_SECONDS
        if Demand.LISTENER in demands:
            return self._take_lease(demands)
        return self._leave_to_others() if self._peer_dir.relay_has_stopped() else self._share_lease()

    def _share_lease(self) -> bool:
        self._is_awaiting_mail_lease = False
        is_failing = self._mail is not None and self._mail.poller.is_failing
        return self._mail_lease.hold(take_over_after=_ABANDONED_SECONDS, is_failing=is_failing)

    def _take_priority(self, demands: set[Demand]) -> bool:
        if Demand.SERVICE not in demands and self._priority.inode() is None:
            # On a full disk, the daemon and this process both poll, which is harmless.
            with suppress(BridgeError):
                self._priority.acquire(_PROBE_SECONDS)
            channel.poke(self._peer_dir.state_dir.path)
        return self._take_lease(demands)

    def _take_lease(self, demands: set[Demand]) -> bool:
        if not self._mail_lease.hold(take_over_after=_HANDOVER_SECONDS, even_if_running=True):
            self._is_awaiting_mail_lease = True
            self._tick = _HANDOVER_TICK_SECONDS
            return False
        if Demand.SERVICE in demands:
            self._tick = _SERVICE_TICK_SECONDS
        return True

    def _leave_to_others(self) -> bool:
        # The poll is closed before the lease goes, so that the next holder's does not overlap it.
        self._stop_mail()
        self._mail_lease.release()
        if self._priority.inode() is not None:
            self._priority.release()
            channel.poke(self._peer_dir.state_dir.path)
        self._is_awaiting_mail_lease = False
        return False

    def _start_mail(self, call: Call) -> _MailJobs:
        last_status = None

        def on_change() -> None:
            nonlocal last_status
            is_steady = poller.status == last_status
            last_status = poller.status
            self._live_mark.refresh()
            # Threads take turns, so jobs that were woken now would hold up a listener that is about to take mail.
            if not (is_steady and any(subscription.wakes_jobs for subscription in self._subscriptions)):
                mail.look_for_work()
            self._tell_subscribers()

        poller = self._new_poller(call, on_change)
        reporter = Reporter(
            self._exchange, self._outbound, self._clock, self.faults, lambda: poller.status.is_connected
        )
        mover = Mover(self._peer_dir, self._relay, self._clock, lambda: poller.status.is_connected)
        mail = _MailJobs(poller, reporter, mover)
        self._mail = mail
        for job in mail:
            self._start(job)
        return mail

    def _stop_mail(self) -> None:
        if mail := self._mail:
            self._mail = None
            self._live_mark.refresh()
            for job in mail:
                self._stop(job)

    def _is_streaming_mail(self) -> bool:
        mail = self._mail
        return mail is not None and mail.poller.is_streaming

    # Presence.

    def _review_presence(self) -> None:
        is_wanted = any(subscription.wants_presence for subscription in self._subscriptions)
        if not is_wanted or sandbox.blocks_network(self._peer_dir.context.env):
            if self._presence_poller:
                presence_file.remove(self._presence_path)
            self._stop_presence()
            self._shared_presence_status = PollStatus()
            self._presence_lease.release()
            return
        self._tick = min(self._tick, _TICK_SECONDS)
        is_failing = self._presence_poller is not None and self._presence_poller.is_failing
        if not self._presence_lease.hold(take_over_after=_ABANDONED_SECONDS, is_failing=is_failing):
            self._stop_presence()
            self._read_shared_presence()
        elif self._presence_poller is None:
            poller = self._new_poller(Call(watch=True), self._share_presence)
            self._presence_poller = poller
            # A holder that was killed has left its last word behind.
            presence_file.remove(self._presence_path)
            self._start(poller)

    def _stop_presence(self) -> None:
        if poller := self._presence_poller:
            self._presence_poller = None
            self._shared_presence_status = PollStatus()
            self._stop(poller)

    def _share_presence(self) -> None:
        if poller := self._presence_poller:
            presence_file.write(self._presence_path, poller.status, list(self._presence.everyone().values()))
        self._tell_subscribers()

    def _read_shared_presence(self) -> None:
        status, sightings = presence_file.read(self._presence_path)
        mark = self._presence.mark()
        if self._presence_lease.is_recently_renewed():
            self._presence.add(sightings)
        elif not status.outage:
            # The holder may be suspended, and the file as old as that.
            status = PollStatus()
        has_changed = status.state is not self._shared_presence_status.state or self._presence.mark() != mark
        self._shared_presence_status = status
        if has_changed:
            self._tell_subscribers()

    # Both.

    def _new_poller(self, call: Call, on_change: Callable[[], None]) -> Poller:
        return Poller(self._peer_dir, self._relay, self._exchange, call, self._clock, self.faults, on_change)

    def _follow_address(self) -> None:
        address = self._peer_dir.address if self._running else None
        if self._address not in (None, address):
            self._reconnect()
        self._address = address

    def _retry_now(self) -> None:
        """A new caller should not have to wait out a pause that has grown through an outage which may be over."""
        for poller in self._pollers():
            poller.retry_now()

    def _reconnect(self) -> None:
        for poller in self._pollers():
            poller.reconnect()

    def _pollers(self) -> list[Poller]:
        return [job for job in list(self._running) if isinstance(job, Poller)]

    def _start(self, job: Poller | Reporter | Mover) -> None:
        self._running[job] = self._clock.start(job.run())

    def _stop(self, job: Poller | Reporter | Mover) -> None:
        job.stop()
        self.faults.clear(job)
        # Only the latest are worth waiting for, and a dashboard may stop and start jobs for days.
        self._stopping = [*self._stopping[-3:], self._running.pop(job)]

    def _tell_subscribers(self) -> None:
        for subscription in self._subscriptions:
            subscription.changed.set()
