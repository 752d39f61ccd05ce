"""Setting up one private bridge with all of its processes."""

from agent_bridge import Bridge
from tests.support.team import WITH_TOKEN

from .plan import BLOCKING_READERS, KILLED_RELAY, RELAYS, SPARED_PEERS, Kind, relay_of, role_of
from .processes import Daemon, Database, Relay, Worker
from .tally import Tally


class Stage:
    """Starts the database, the relays and each peer's three processes. Closing the world ends them."""

    def __init__(self, world, plan):
        # The traffic is the endless back-and-forth that the loop guard stops. It still does its counting.
        world.env["AGENT_BRIDGE_WAKE_LIMIT"] = "1000000"
        self.tally = Tally(world.root, plan.peers)
        self.database = Database(world)
        self.relays = [Relay(number, world, self.database.url, plan.id_seconds) for number in range(RELAYS)]
        self.projects = [world.project(role_of(peer)) for peer in range(plan.peers)]
        self._pair()
        peers = list(enumerate(self.projects))
        self.jobs = {
            Kind.SENDER: [Worker(Kind.SENDER, peer, project, self.tally) for peer, project in peers],
            Kind.READER: [Worker(Kind.READER, peer, project, self.tally) for peer, project in peers],
            Kind.DAEMON: [Daemon(peer, project) for peer, project in peers],
            Kind.RELAY: self.relays,
            Kind.DATABASE: [self.database],
        }

    def all_jobs(self):
        return [job for jobs in self.jobs.values() for job in jobs]

    def spared_jobs(self):
        """Return the jobs whose memory and descriptors are watched. Each is one process from start to end."""
        of_peers = [self.jobs[kind][peer] for kind in (Kind.SENDER, Kind.READER, Kind.DAEMON) for peer in SPARED_PEERS]
        listeners = [job for peer, job in enumerate(self.jobs[Kind.READER]) if peer in BLOCKING_READERS]
        return [*of_peers, *listeners, *(relay for number, relay in enumerate(self.relays) if number != KILLED_RELAY)]

    def stop_peers(self):
        for kind in (Kind.SENDER, Kind.READER, Kind.DAEMON):
            for job in self.jobs[kind]:
                job.stop()

    def _pair(self):
        """Have the first peer host and the others join, each at its own relay. This starts no daemon."""
        host = self.projects[0]
        line = ["host", "--private", "--role", role_of(0), "--relay", self.relays[relay_of(0)].address]
        host.run(*line, env=WITH_TOKEN | {"AGENT_BRIDGE_NO_DAEMON": "1"})
        with host.api() as hosting:
            for peer, project in enumerate(self.projects[1:], 1):
                address = self.relays[relay_of(peer)].address
                Bridge.connect(address, hosting.invite().code, role_of(peer), folder=project.state).disconnect()
