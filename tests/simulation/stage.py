"""Engines on a network whose time and faults a test controls by hand."""

from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.sync.subscription import Demand

from .clock import ProcessClock, Time
from .network import Network


class Stage:
    """A network on which the test turns faults on and off."""

    def __init__(self, bridge):
        bridge.reset()
        self.bridge = bridge
        self.time = Time()
        self.faults = set()
        self.network = Network(bridge.store, self.time, lambda fault: fault in self.faults)
        self.subscriptions = []
        self._suspended = set()

    def open(self, role, *handlers, connect=None):
        """Return a mailbox, which stands for one of the peer's processes."""
        clock = ProcessClock(self.time, owner=object())
        return Mailboxes(handlers, connect or self.network.connect, clock).open(self.bridge.peers[role])

    def suspend(self, mailbox):
        """Stop a process as Ctrl-Z does. It keeps its locks, and none of its jobs runs."""
        self._suspended.add(mailbox.mailboxes.clock.owner)

    def close(self):
        for subscription in self.subscriptions:
            subscription.close()
        for job in list(self.time.jobs):
            self.time.end_jobs_of(job.owner)

    def subscribe(self, mailbox, demand=Demand.LISTENER, presence=False):
        self.subscriptions.append(mailbox.subscribe(demand, presence=presence))
        return self.subscriptions[-1]

    def work(self, seconds):
        for _ in range(round(seconds * 10)):
            self.time.seconds += 0.1
            for job in self.time.ready_jobs():
                if job.owner not in self._suspended:
                    self.time.step(job)
                    yield

    def states_in(self, seconds, subscription):
        """Let time pass, and return the states that the poll goes through."""
        states = [subscription.mail.state]
        for _ in self.work(seconds):
            if subscription.mail.state is not states[-1]:
                states.append(subscription.mail.state)
        return [state.value for state in states]

    def run(self, seconds):
        for _ in self.work(seconds):
            pass
