"""What the tests of tasks share."""

from contextlib import closing, suppress

from agent_bridge import TimedOut
from agent_bridge.client.membership import services
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.coordinator import rules, rules_file
from agent_bridge.tasks.coordinator.cycle import CoordinatorCycle
from agent_bridge.tasks.handler import MAILBOXES
from agent_bridge.tasks.store import CoordinatorStore

MINUTE = 60_000
HOUR = 60 * MINUTE
EXAMPLE_RULES = rules_file.read(PROCESS, rules.EXAMPLE)


def woken(project):
    """Return the types of the mail that wakes a peer now, which is then read."""
    with project.api() as bridge, suppress(TimedOut):
        bridge.inbox()
        waking = [row[0] for row in project.rows("SELECT id FROM messages WHERE wakes")]
        return [message.type for message in bridge.wait(0) if message.id in waking]
    return []


class Clocked:
    """A coordinator that is started anew for each pass, at a time of the test's choosing."""

    def __init__(self, project, code=None, **checks):
        with closing(project.mailbox) as mailbox:
            self.peer_dir = services.pair(mailbox, "coordinator", code, observer=True)
        self.rules = EXAMPLE_RULES._replace(
            rules=(rules.Rule(("android",), "mobile", ("frontend",)),),
            default=None,
            health=EXAMPLE_RULES.health._replace(**{"probe_patience": 1000 * HOUR} | checks),
        )

    def work(self, now=None, *, send=True, path=None, silent=None):
        """Make one pass, and return the conditions of the open findings.

        `path` is what is wrong with the way to the relay, and `silent` for how long some peers have been away.
        """
        with closing(MAILBOXES.open(self.peer_dir)) as mailbox:
            mailbox.engine.sync(presence=True)
            for peer, ms in (silent or {}).items():
                sighting = mailbox.presence.of(peer)
                mailbox.presence.add([sighting._replace(presence=sighting.presence._replace(seen_ago=ms))])
            cycle = CoordinatorCycle(mailbox, self.rules)
            cycle.path_problem = path
            cycle.run(now or clock.now_ms())
            if send:
                mailbox.engine.sync()
        return [finding.condition for finding in CoordinatorStore(self.peer_dir).findings()]
