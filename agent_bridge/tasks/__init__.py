"""Tasks and the coordinator. Importing this makes every courier in the process keep the board up to date."""

from agent_bridge.client import intake
from agent_bridge.client.folder import Home
from agent_bridge.client.outbox import HIDDEN_REFUSED

# The types of the hidden messages, and the settings that say how far they have been followed.
EVENTS, BULLETINS = "task", "coordinator"
EVENTS_AT, BULLETINS_AT, ROSTER_AT, UNSETTLED = "tasks.events", "tasks.bulletins", "tasks.roster", "tasks.unsettled"


def follow(home: Home) -> None:
    """Every command runs this, so the rest of the package is loaded only when there is something to do."""
    journal = home.journal
    position = journal.get(EVENTS_AT)
    if journal.hidden_since(EVENTS, position or 0, 1) or (
        position
        and (journal.get(UNSETTLED) or journal.get(HIDDEN_REFUSED) or journal.get(ROSTER_AT) != len(home.roster()))
    ):
        from .following import Follower

        Follower(home).run()
    if journal.hidden_since(BULLETINS, journal.get(BULLETINS_AT) or 0, 1):
        from .coordinator import bulletins

        bulletins.follow(home)


intake.FOLLOWERS.append(follow)
