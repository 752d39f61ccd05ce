"""Waiting until the journal holds mail that wakes.

It watches the journal, not the network, so whatever puts mail there ends the wait.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agent_bridge.client.guards import loops
from agent_bridge.client.sync import lan_follower, transfers
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.reporter import ACK_DELAY_SECONDS
from agent_bridge.client.sync.states import PollStatus
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.config import env
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.states import Ending
from agent_bridge.system import cancellation, clock, sandbox

from . import bursts, own_presence, pause, replies
from .upkeep import Upkeep

# The engine signals what comes from the relay, so a tick this long is enough, and costs a fraction of a percent.
TICK_SECONDS = 0.1
# The daemon's own poll signals mail, and its channel the caller's end, which leaves little to look for.
_DAEMON_TICK_SECONDS = 1.0
# Waiting mail is held back for this long, to hear of a kick first.
_ROSTER_CHECK_SECONDS = 1.0
# Even with no time to wait, the relay gets one chance to answer.
_FIRST_CONTACT_SECONDS = 6.0
# A longer gap between ticks means that the machine slept.
_SLEEP_GAP_SECONDS = 5.0
_LONGEST_SETTLE_BEFORE_ACK_SECONDS = 5
_REPORT_SECONDS = 1.5
_MOST_IN_A_BATCH = 10_000
_UPKEEP_SECONDS = 1.0
# A poll that has been silent for longer may have been cut unnoticed, and is no evidence that there is no mail.
_FRESH_SECONDS = 5.0


class MailWatcher:
    """Decides, for a listener or a ring, when there is mail that wakes. Only one thread may call it."""

    def __init__(self, engine: SyncEngine, demand: Demand, check: Callable[[], None]) -> None:
        """`check` is called at every tick, and raises to end the wait."""
        self._engine = engine
        self._peer_dir = engine.peer_dir
        self._journal = engine.peer_dir.journal
        self._check = check
        self._outage_limit = env.outage_seconds(self._peer_dir.context)
        self._wake_limit = env.wake_limit(self._peer_dir.context)
        self.waking: str | None = None
        """The id of the oldest unread message that wakes."""
        self.revision: object = None
        """The journal's revision at the last tick."""
        self.is_agent_ready = True
        """Its owner clears this while the agent could not be shown mail, as at a prompt. Mail is then held back."""
        self.is_agent_answering = True
        """Its owner clears this while senders should not be told that the agent listens."""
        self.before_blocking: Callable[[], None] = lambda: None
        """This is called when a wait has found no mail, and is about to block."""
        self._is_held_back = False
        self._is_paused = pause.current(self._journal) is not None
        self._upkeep = Upkeep(engine)
        self._next_upkeep = time.monotonic() + _UPKEEP_SECONDS
        self._has_news = False
        self._has_ended = False
        self._is_drained = False
        self._is_outage_reported = False
        self._has_claims = False
        self._was_connected = False
        self._has_timed_out = False
        self._last_tick = time.time()
        self._seconds_without_relay = 0.0
        self._changed = threading.Event()
        engine.inbound.retry_set_aside()
        own_presence.take_back_unshown(self._peer_dir)
        self.subscription = engine.subscribe(demand, changed=self._changed)
        if self._is_paused:
            self.subscription.set_listening(False)

    def stop(self) -> None:
        poll = self.subscription.mail
        self._was_connected = poll is not None and poll.is_connected
        self.subscription.close()

    def report(self) -> None:
        """After `stop`, send the last receipts and mail. What does not get through goes with the next command."""
        if self._was_connected and not self._engine.is_borrowed:
            with suppress(BridgeError):
                self._engine.report(_REPORT_SECONDS)
                self._engine.flush_all(_REPORT_SECONDS)

    def await_mail(self, timeout: float, settle: float) -> None:
        """Return once mail wakes, `settle` seconds after it came. Raises at the timeout, an outage or the end."""
        clock.check_seconds(timeout, settle)
        started = time.monotonic()
        deadline = started + timeout - self._peer_dir.context.waited
        self._last_tick = time.time()
        self.subscription.set_ack_delay(min(settle, _LONGEST_SETTLE_BEFORE_ACK_SECONDS) + ACK_DELAY_SECONDS)
        self._await_first_contact(started, deadline - started)
        if timeout and not self.waking:
            self.before_blocking()
        while not self.waking:
            self._raise_if_over(timeout, is_timed_out=time.monotonic() >= deadline)
            if self.waking:
                return
            self.tick(max(0, min(self._idle_tick(), deadline - time.monotonic())))
            self._settle(settle)

    def tick(self, timeout: float = TICK_SECONDS) -> None:
        """Wait for news, for `timeout` at most, and look at the journal."""
        self.pass_on_news()
        self._has_news = self._wait(timeout)
        self._peer_dir.require_folder()
        self._count_outage()
        self._keep_up()
        revision = self._journal.revision()
        has_changed = revision != self.revision
        self.revision = revision
        self._has_news |= has_changed
        # A claimant's death, an expiry and the end of a pause change what wakes, and leave the journal as it is.
        if has_changed or self._has_claims or self.waking or self._is_paused or self._is_held_back:
            # The end is read before the mail, so that it is never seen without the mail that came with it.
            self._read_state()
            self.waking = next(iter(self._journal.inbox.note_ids()), None) if self._is_paused else self._first_waking()
        if not self.waking:
            self.pass_on_news()
        cancellation.check()
        self._check()
        self._is_held_back = self.waking is not None and not self.is_agent_ready
        if self._is_held_back:
            self.waking = None
        self.subscription.set_listening(self.is_agent_answering and not (self._is_paused or self._is_held_back))

    def pass_on_news(self) -> None:
        """Tell the engine's jobs what the last tick saw. If mail wakes, that is left until it has been taken."""
        if self._has_news:
            self._has_news = False
            self.subscription.journal_changed()

    def is_quiet(self) -> bool:
        """Tell whether no mail wakes, and none is being held back."""
        return not self._first_waking() and not self._journal.loops.paused()

    def unread_ids(self) -> list[str]:
        if self._is_paused:
            return self._journal.inbox.note_ids()
        return self._journal.inbox.ids_for_listener(self._live_claims(), _MOST_IN_A_BATCH)

    def _read_state(self) -> None:
        with self._journal.snapshot():
            self._has_ended = self._peer_dir.ended is not None
            self._is_drained = self._journal.state.is_drained
            self._follow_outage_report()
            self._is_paused = pause.current(self._journal) is not None

    def _wait(self, timeout: float) -> bool:
        """Return whether the engine has signalled, within `timeout` seconds."""
        self.subscription.wakes_jobs = True
        try:
            self._changed.wait(timeout)
        finally:
            self.subscription.wakes_jobs = False
        is_signalled = self._changed.is_set()
        self._changed.clear()
        return is_signalled

    def _keep_up(self) -> None:
        """Do the daemon's upkeep, if there is none."""
        if self._engine.is_borrowed or time.monotonic() < self._next_upkeep:
            return
        if not self._peer_dir.has_daemon():
            # On a full disk, mail that is already here can still be handed over.
            with suppress(BridgeError):
                self._upkeep.step()
        self._next_upkeep = time.monotonic() + _UPKEEP_SECONDS

    def _idle_tick(self) -> float:
        is_signalled = self._engine.is_borrowed and self.subscription.mail is not None and not self._has_claims
        return _DAEMON_TICK_SECONDS if is_signalled else TICK_SECONDS

    def _await_first_contact(self, started: float, timeout: float) -> None:
        self.tick(0)
        one_chance = _FIRST_CONTACT_SECONDS + lan_follower.search_seconds(self._peer_dir)
        while self._is_first_contact_pending():
            limit = _ROSTER_CHECK_SECONDS if self.waking else max(timeout, one_chance)
            if time.monotonic() - started >= limit:
                break
            self.tick()
        self.tick(0)

    def _is_first_contact_pending(self) -> bool:
        poll = self.subscription.mail
        is_pending = poll is not None and not poll.is_settled and self.subscription.fault is None
        return is_pending and not transfers.has_slow_download(self._peer_dir)

    def _settle(self, seconds: float) -> None:
        """If mail wakes, give what follows it time to join the same batch, unless its senders have finished.

        A note from the user does not wait.
        """
        deadline = time.monotonic() + seconds
        while self.waking and not self._has_ended and time.monotonic() < deadline:
            if self._journal.inbox.note_ids() or bursts.is_over(self._journal, self._live_claims()):
                return
            self.tick(min(deadline - time.monotonic(), TICK_SECONDS))

    def _first_waking(self) -> str | None:
        inbox = self._journal.inbox
        # After a close there is no later batch for quiet mail to come with.
        is_last_chance = self._is_drained and self._peer_dir.ended is Ending.CLOSED and not self._peer_dir.is_host
        claims = self._live_claims()
        now = clock.now_ms()
        first = inbox.first_waking(claims, now, quiet_mail_wakes=is_last_chance)
        if not first:
            return None
        # A claim may have been made, and answered, since the claims were listed.
        earlier_claims = claims
        claims = self._live_claims()
        at_limit = loops.at_limit(self._journal, self._wake_limit)
        if claims == earlier_claims and not at_limit:
            return first
        for thread in at_limit:
            if inbox.first_waking(claims, now, quiet_mail_wakes=is_last_chance, thread=thread):
                loops.pause(self._peer_dir, thread, self._wake_limit)
        return inbox.first_waking(claims, now, quiet_mail_wakes=is_last_chance)

    def _live_claims(self) -> list[str]:
        claims = replies.live_claims(self._peer_dir)
        self._has_claims = bool(claims)
        return claims

    def _raise_if_over(self, timeout: float, *, is_timed_out: bool) -> None:
        """Raise if the wait should end without mail."""
        peer_dir = self._peer_dir
        self.subscription.raise_fault()
        poll = self.subscription.mail
        is_relay_gone = poll is not None and poll.outage is not None and peer_dir.relay_has_stopped()
        if self._has_ended and (self._is_drained or is_relay_gone):
            if not self._is_end_held_back(is_timed_out=is_timed_out):
                peer_dir.require_membership()
        elif poll is not None:
            self._raise_outage(poll, is_timed_out=is_timed_out)
            if is_timed_out:
                self._confirm_silence(poll)
        elif is_timed_out or (sandbox.blocks_network(peer_dir.context.env) and not peer_dir.has_courier()):
            self._ask_relay()
        if is_timed_out and not self.waking:
            fix = f"This is normal. Listen again: {peer_dir.command('wait')}"
            arriving = " Some is still being downloaded." if transfers.has_slow_download(peer_dir) else ""
            found = "Your user has paused mail" if self._is_paused else f"No mail in {wording.span(timeout * 1000)}"
            raise TimedOut("timeout", f"{found}.{arriving}", fix)

    def _is_end_held_back(self, *, is_timed_out: bool) -> bool:
        """Tell whether news of the end has to wait. No listener follows it, and it must not break a pause."""
        return self._is_held_back or (self._is_paused and not (is_timed_out and self.is_quiet()))

    def _raise_outage(self, poll: PollStatus, *, is_timed_out: bool) -> None:
        is_long = self._seconds_without_relay >= self._outage_limit and not (
            self._is_outage_reported or self._is_paused
        )
        if poll.outage and (is_timed_out or is_long):
            with suppress(BridgeError):
                self._journal.state.is_outage_reported = True
            raise poll.outage
        if is_timed_out and not poll.is_connected:
            raise self._engine.relay.no_answer()

    def _confirm_silence(self, poll: PollStatus) -> None:
        """Ask the relay before saying that there is no mail, unless the poll has just heard from it."""
        # A caller that takes in a loop would pay a request each time, and its poll notices a cut by itself.
        is_stale = self.subscription.mail_silence > _FRESH_SECONDS and not self._has_timed_out
        self._has_timed_out = True
        if (is_stale or not poll.is_settled) and not transfers.has_slow_download(self._peer_dir):
            self._ask_relay()

    def _ask_relay(self) -> None:
        """Sync once, when no poll vouches for the silence. It means no mail only if the relay can be reached."""
        self._engine.sync()
        self.tick(0)
        if self._is_drained and not self.waking:
            self._peer_dir.require_membership()

    def _follow_outage_report(self) -> None:
        is_reported = self._journal.state.is_outage_reported
        if self._is_outage_reported and not is_reported:
            # The relay has answered. The journal shows that a moment before the poll's status does.
            self._seconds_without_relay = 0
        self._is_outage_reported = is_reported

    def _count_outage(self) -> None:
        now = time.time()
        gap = now - self._last_tick
        self._last_tick = now
        poll = self.subscription.mail
        # After the machine has slept, the network needs a moment to come back, so the count starts again.
        if poll and poll.outage and gap <= _SLEEP_GAP_SECONDS:
            self._seconds_without_relay += max(0, gap)
        else:
            self._seconds_without_relay = 0
