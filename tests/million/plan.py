"""What a run does: its size, who writes to whom, and which fault comes when. Peers and relays are numbered from 0."""

import itertools
import random
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

RELAYS = 2
# The relay that is killed. The other runs from start to end.
KILLED_RELAY = 1
# The peers whose daemons and senders are never killed: one at each relay.
SPARED_PEERS = (0, 1)
# These readers block in one listener for the whole run, so one that goes deaf stalls its senders.
BLOCKING_READERS = (4, 5)
# A sender writes this many messages to one recipient before it goes on to the next.
BURST = 25
# One send in this many is an `agent-bridge send` command. A prime spreads those over all recipients.
_COMMAND_EVERY = 97


class Kind(StrEnum):
    """A kind of process."""

    SENDER = "sender"
    READER = "reader"
    DAEMON = "daemon"
    RELAY = "relay"
    DATABASE = "database"


# A relay's kill cuts off half of the peers, so it is the rarest.
_KILLS_IN_TURN = (Kind.SENDER, Kind.DAEMON, Kind.RELAY, Kind.SENDER, Kind.DAEMON)


class Fault(NamedTuple):
    due: int
    """How many sends have been reported when it comes."""
    kind: Kind
    number: int
    """Which process of that kind."""


@dataclass(frozen=True)
class Plan:
    messages: int = 1_000_000
    peers: int = 20
    kills: int = 1000
    crashes: int = 10
    seed: int = 1
    at_once: int = 6
    """How many senders have a turn at a time. More would only queue for the bridge's lock at the relays."""
    checks_steadiness: bool = True

    @property
    def id_seconds(self):
        """How long the relays keep a delivered message's id: longer than an outage, and a small part of the run."""
        return min(120, max(45, self.messages // 3000))

    @property
    def fault_slack(self):
        """How many messages the senders may get ahead of a fault that is waiting for its victim to start."""
        return 2 * self.messages // (self.kills + self.crashes + 2)

    def faults(self):
        """Return the kills and crashes in order. Each has its own stretch of the run, so all tenths are alike."""
        chance = random.Random(self.seed)
        span = self.messages - self.fault_slack
        senders = [peer for peer in range(self.peers) if peer not in SPARED_PEERS]
        # A blocking reader keeps the mail poll, so the kill of its daemon would interrupt little.
        daemons = [peer for peer in senders if peer not in BLOCKING_READERS]
        victims = {Kind.SENDER: senders, Kind.DAEMON: daemons, Kind.RELAY: [KILLED_RELAY]}

        def moments(count):
            return [int(span * (n + chance.random()) / count) for n in range(count)]

        faults = [Fault(due, Kind.DATABASE, 0) for due in moments(self.crashes)]
        for due, kind in zip(moments(self.kills), itertools.cycle(_KILLS_IN_TURN)):
            faults.append(Fault(due, kind, chance.choice(victims[kind])))
        return sorted(faults)


def role_of(peer):
    return f"p{peer}"


def relay_of(peer):
    return peer % RELAYS


def recipient_of(sender, number, peers):
    """Return who gets a sender's message with this number.

    All the senders write to one peer, and then to the next. So both relays add to the same mailbox at once, which is
    when a message could be passed over. The peer whose turn it is writes to its neighbour.
    """
    recipient = number // BURST % peers
    return (recipient + 1) % peers if recipient == sender else recipient


def is_command(number):
    return number % _COMMAND_EVERY == 0


def body_of(sender, number):
    return f"From {sender} number {number}"


def parse_body(body):
    """Return the sender and the number that `body_of` was given."""
    _, sender, _, number = body.split()
    return int(sender), int(number)
