"""A caller's standing wish for mail or presence to keep arriving."""

import threading
from enum import Enum, auto
from typing import TYPE_CHECKING, Self

from .reporter import ACK_DELAY_SECONDS
from .states import PollStatus

if TYPE_CHECKING:
    from .supervisor import Supervisor


class Demand(Enum):
    """Why a subscriber wants mail fetched, which decides whether its process is the one that polls."""

    NONE = auto()
    """It wants only presence."""
    FALLBACK = auto()
    """It awaits something in the journal. One such process polls, and only while the peer has no listener."""
    DAEMON = auto()
    """It is the folder's daemon. It polls unless a listener or a ring does so in a process of its own."""
    LISTENER = auto()
    """It holds the listener's lock. It polls unless a ring does."""
    SERVICE = auto()
    """It is a service peer, and holds the listener's lock for as long as it runs."""
    RING = auto()
    """It holds the ring's lock."""
    PROBE = auto()
    """It tests its own way to the relay, and so polls whatever other processes do."""


class Subscription:
    """Keeps the engine polling until it is closed. Any thread may call it.

    `changed` is set whenever this process has stored an update, or a status or fault has changed. Another process may
    be the one that polls, and cannot set it, so a subscriber that awaits mail also looks at the journal now and then.
    """

    def __init__(
        self, supervisor: "Supervisor", demand: Demand, *, wants_presence: bool, changed: threading.Event
    ) -> None:
        self._supervisor = supervisor
        self.demand = demand
        self.wants_presence = wants_presence
        self.changed = changed
        self.is_listening = demand in (Demand.LISTENER, Demand.SERVICE)
        """Senders are told that mail will wake an agent."""
        self.ack_delay = ACK_DELAY_SECONDS
        self.wakes_jobs = False
        """Its owner is waiting on `changed`, and calls `journal_changed` once it has dealt with the news."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._supervisor.remove(self)

    @property
    def mail(self) -> PollStatus | None:
        """The status of the mail poll, or None if that is left to another process."""
        return self._supervisor.mail_status

    @property
    def mail_silence(self) -> float:
        """The seconds since this process's mail poll last heard from the relay, or infinity."""
        return self._supervisor.mail_silence

    @property
    def presence(self) -> PollStatus:
        """The status of the presence poll, whichever process holds it."""
        return self._supervisor.presence_status

    @property
    def fault(self) -> Exception | None:
        return self._supervisor.faults.current

    def raise_fault(self) -> None:
        if fault := self.fault:
            raise fault

    def set_listening(self, is_listening: bool) -> None:
        if is_listening != self.is_listening:
            self.is_listening = is_listening
            self._supervisor.wake()

    def set_ack_delay(self, seconds: float) -> None:
        if seconds != self.ack_delay:
            self.ack_delay = seconds
            self._supervisor.review()

    def look_again(self) -> None:
        """Have every job and subscriber in this process look at once, and cut short the pause after an outage."""
        self._supervisor.look_again()

    def journal_changed(self) -> None:
        """Tell the engine that there may be something to send or to acknowledge, or a new address."""
        self._supervisor.wake()
