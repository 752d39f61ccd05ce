"""One seeded run: peers act while faults strike, then the faults stop, and every message has to have arrived once."""

import random
from collections import Counter
from contextlib import suppress

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.membership import changes
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import Ended, SavedForLater, Unreachable
from agent_bridge.states import Direction, MessageState

from .bridge import ROLES
from .clock import ProcessClock, Time
from .ledger import Delivery, Ledger
from .network import Network

FAULTS = (
    *("request lost", "request delayed", "request repeated", "reply lost"),
    *("update lost", "update delayed", "update repeated", "small page", "empty page"),
    "killed at a commit",
)
_ACTIONS = {
    "send": 6,
    "read": 2,
    "sync": 2,
    "listen": 3,
    "watch": 1,
    "work": 8,
    "deliver_delayed": 1,
    "kill": 1,
    "restart_relay": 1,
    "restore_relay": 1.5,
    "back_up_relay": 1,
    "restore_peer": 0.5,
    "back_up_peer": 0.5,
    "leave": 0.2,
    "change_path": 1,
}
# Most bugs need only a few steps to show, and a short run is quicker to play and to read.
_LENGTHS = (4, 6, 8, 12, 30)
_MOST_CALM_ROUNDS = 200
_ARRIVED = (MessageState.DELIVERED, MessageState.READ)


class Killed(BaseException):
    """The process dies here. Nothing in the program catches it."""


class Process:
    """One of a peer's processes: its own mailbox and engine, on the journal that they all share."""

    def __init__(self, run, role):
        self.role = role
        mailboxes = Mailboxes(connect=run.network.connect, clock=ProcessClock(run.time, self))
        self.mailbox = mailboxes.open(run.bridge.peers[role])
        self.subscription = None
        self.presence_subscription = None

    @property
    def is_listener(self):
        return self.subscription is not None and self.subscription.demand is Demand.LISTENER


class Run:
    def __init__(self, bridge, seed, say=lambda _: None):
        bridge.reset()
        # The engines' backoff draws on the shared generator.
        random.seed(seed)
        self.bridge = bridge
        self.say = say
        self.struck = Counter()
        self.time = Time()
        self.ledger = Ledger()
        self.network = Network(bridge.store, self.time, self._chance)
        self._draw = random.Random(seed)
        # Each run has its own mix, so that some runs have many faults of one kind and none of the others.
        self._odds = {fault: self._draw.choice((0, 0, 0.05, 0.3)) for fault in FAULTS}
        self._roles = ROLES[: self._draw.choice((2, 2, 3))]
        self._processes = {}
        self._leavers = set()
        self._relay_backups = [bridge.store.database.backup()]
        self._peer_backups = {}
        self.back_up_peer(self._process(self._draw.choice(self._roles), 0))
        for database in bridge.databases.values():
            database.before_commit = self._maybe_kill

    def play(self):
        """Raises an AssertionError if mail is lost, doubled or out of order, or it or presence is wrongly reported."""
        try:
            for name in self._draw.choices(list(_ACTIONS), list(_ACTIONS.values()), k=self._draw.choice(_LENGTHS)):
                self._act(name)
            self._odds = dict.fromkeys(FAULTS, 0)
            self._calm_down()
            self.ledger.check()
        finally:
            self._odds = dict.fromkeys(FAULTS, 0)
            for process in list(self._processes.values()):
                self._end(process)

    def _act(self, name):
        process = self._process(self._draw.choice(self._roles), self._draw.choice((0, 0, 1)))
        self.say(f"{name}: {process.role}")
        try:
            with suppress(Unreachable, Ended):
                getattr(self, name)(process)
        except Killed:
            self._end(process)

    # What peers do.

    def send(self, process):
        others = [role for role in self._roles if role != process.role and role not in self._leavers]
        if not others or process.role in self._leavers:
            return
        to = self._draw.sample(others, self._draw.randint(1, len(others)))
        text = f"m{len(self.ledger.tried)}"
        deliveries = [Delivery(text, process.role, role) for role in to]
        self.ledger.tried += deliveries
        self.say(f"  {text} to {to}")
        with suppress(SavedForLater):
            process.mailbox.send(Draft("question", text, to))
        # The sender has been told that it went, or that it is saved and will go.
        self.ledger.owed.update(deliveries)

    def read(self, process):
        journal = process.mailbox.journal
        unread = [journal.messages.get(message_id) for message_id in journal.inbox.ids()]
        journal.inbox.mark_read(message.id for message in unread)
        self.ledger.shown[process.role] += [message.body for message in unread if message.sender]

    def sync(self, process):
        process.mailbox.engine.sync()

    def listen(self, process):
        if process.subscription is None:
            process.subscription = process.mailbox.subscribe(self._draw.choice((Demand.LISTENER, Demand.FALLBACK)))

    def watch(self, process):
        if process.presence_subscription is None:
            process.presence_subscription = process.mailbox.subscribe(Demand.NONE, presence=True)

    def leave(self, process):
        role = process.role
        # A peer that has left fetches nothing more, and does not mend a relay that is restored later.
        self.ledger.excuse(lambda delivery: role in (delivery.sender, delivery.recipient))
        self._leavers.add(role)
        changes.leave(process.mailbox, force=False)

    def work(self, _):
        """Let some time pass, and run some of the background jobs' steps."""
        self.time.seconds += self._draw.choice((0, 0.1, 1))
        for _ in range(self._draw.randint(1, 8)):
            if ready := self.time.ready_jobs():
                self._step(self._draw.choice(ready))

    # What happens to them.

    def deliver_delayed(self, _):
        if self.network.delayed:
            serve = self.network.delayed.pop(self._draw.randrange(len(self.network.delayed)))
            serve()

    def kill(self, process):
        self.struck["peer killed"] += 1
        self._end(process)

    def restart_relay(self, _):
        self.struck["relay restarted"] += 1
        self.network.restart()

    def change_path(self, _):
        """Put a proxy that holds replies back in front of the relay, or take it away. The relay may be an old one."""
        self.struck["path changed"] += 1
        self.network.holds_replies = not self.network.holds_replies
        self.network.is_old_relay = self._draw.random() < 0.3
        self.network.restart()

    def back_up_relay(self, _):
        self._relay_backups.append(self.bridge.store.database.backup())

    def restore_relay(self, _):
        self.struck["relay restored"] += 1
        self.network.restart(self._draw.choice(self._relay_backups))

    def back_up_peer(self, process):
        role = process.role
        held = {message.body for message in self._messages(role)}
        self._peer_backups[role] = (self.bridge.databases[role].backup(), held, list(self.ledger.shown[role]))

    def restore_peer(self, process):
        """Put a peer's journal back. What only the newer journal held is gone, and what it had read is unread."""
        role = process.role
        if role not in self._peer_backups:
            return
        self.struck["peer restored"] += 1
        backup, held, shown = self._peer_backups.pop(role)
        forgotten = {message.body for message in self._messages(role)} - held
        self.ledger.excuse(lambda one: one.text in forgotten and role in (one.sender, one.recipient))
        self.ledger.shown[role] = shown
        for other in [other for other in self._processes.values() if other.role == role]:
            self._end(other)
        self.bridge.databases[role].restore(backup)

    # The end of a run.

    def _calm_down(self):
        """Leave each peer a listener and nothing else to do. The engines alone have to finish the work."""
        self.say("calm")
        for role in self._roles:
            # A peer's listener lock ends the older of two listeners. Left alone, they would take turns at the poll.
            listeners = [one for one in self._processes.values() if one.role == role and one.is_listener]
            for process in listeners[:-1]:
                self._end(process)
            if not any(process.role == role and process.subscription for process in self._processes.values()):
                self.listen(self._process(role, 0))
        for _ in range(_MOST_CALM_ROUNDS):
            if self._is_settled():
                return
            self.time.seconds += 0.6
            for job in self.time.ready_jobs():
                if job in self.time.jobs:
                    self._step(job)
            for role in self._roles:
                self.read(self._process(role, 0))
        unreported = self._unreported()
        assert self.ledger.missing() or not unreported, f"the senders never learn of: {unreported}"
        assert not self._wrong_presence(), f"presence stays wrong: {self._wrong_presence()}"

    def _is_settled(self):
        return not self.ledger.missing() and not self._unreported() and not self._wrong_presence()

    def _wrong_presence(self):
        """Return each watcher that does not show a peer as the relay has it, with that peer."""
        listening = {poll.peer for poll in self.network.polls if poll.listening}
        staying = [role for role in self._roles if role not in self._leavers]
        wrong = []
        for process in self._processes.values():
            if process.presence_subscription and process.role in staying:
                for role in staying:
                    peer_id = self.bridge.peers[role].peer_id
                    if process.mailbox.presence.is_listening(peer_id) != (peer_id in listening):
                        wrong.append((process.role, role))
        return wrong

    def _unreported(self):
        """Return the owed deliveries that their senders do not see as arrived."""
        reported = set()
        ids = {peer.peer_id: role for role, peer in self.bridge.peers.items()}
        for role in self._roles:
            outbox = self.bridge.peers[role].journal.outbox
            for message in self._messages(role):
                receipts = outbox.deliveries(message.id) if message.direction is Direction.OUT else ()
                reported |= {Delivery(message.body, role, ids[one.peer]) for one in receipts if one.state in _ARRIVED}
        return sorted(self.ledger.owed - reported)

    # Plumbing.

    def _messages(self, role):
        return self.bridge.peers[role].journal.history.of_type("question")

    def _process(self, role, number):
        if (role, number) not in self._processes:
            self._processes[role, number] = Process(self, role)
        return self._processes[role, number]

    def _step(self, job):
        try:
            self.time.step(job)
        except Killed:
            self._end(job.owner)
            return
        fault = job.owner.subscription and job.owner.subscription.fault
        assert not fault, f"a job of {job.owner.role} crashed: {fault!r}"

    def _end(self, process):
        """End a process with nothing flushed or reported. Closing the subscription only lets go of its locks."""
        for subscription in filter(None, (process.subscription, process.presence_subscription)):
            subscription.close()
        self.time.end_jobs_of(process)
        self._processes = {key: other for key, other in self._processes.items() if other is not process}

    def _chance(self, fault):
        if not self._odds[fault] or self._draw.random() >= self._odds[fault]:
            return False
        self.struck[fault] += 1
        self.say(f"  ({fault})")
        return True

    def _maybe_kill(self):
        if self._draw.random() < 0.3 and self._chance("killed at a commit"):
            raise Killed
