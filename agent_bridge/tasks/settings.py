"""The types of the hidden messages that tasks use, and the settings that say how far they have been followed."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.peer_state import Settings, flag, number, optional_number, optional_text, text

EVENTS = "task"
ANNOUNCEMENTS = "coordinator"


class TaskSettings(Settings):
    """A position is that of the last message in the journal that has been dealt with. Times are in milliseconds."""

    events_position = number("tasks.events")
    announcements_position = number("tasks.bulletins")
    roster_length = number("tasks.roster")
    """How many roster entries the board has followed."""
    has_unsent_events = flag("tasks.unsettled")
    last_health = optional_text("tasks.health")
    """The coordinator's last report, in JSON."""

    health_when_unanswered = optional_text("tasks.unanswered")
    """What `last_health` was when a listening coordinator last left a request for a check unanswered."""

    dismissed = optional_text("tasks.dismissed")
    """The alerts that the user has dismissed, in JSON."""

    retried_kinds = text("tasks.retried")
    """The kinds of failure, separated by spaces, that the coordinator has said it tries again."""
    schedule_due_at = optional_number("tasks.schedule_due")
    """When a schedule is next due, as the coordinator said when it was last stopped."""

    # Only a coordinator has these.
    findings_roster = number("coordinator.findings_roster")
    """How many roster entries there were when the open findings were last announced."""
    probed_at = number("coordinator.probed")
    path_down_at = number("coordinator.path_down")
    """When the way to the relay was last found to be down, to the minute."""
    checks_position = number("coordinator.asked")
    keywords_position = number("coordinator.read")
    schedules = optional_text("coordinator.schedules")
    """How far each schedule has got, in JSON."""

    def __init__(self, peer_dir: PeerDir) -> None:
        super().__init__(peer_dir.journal.settings)

    def has_said_offline(self, coordinator: str) -> bool:
        return bool(self.table.get(f"tasks.offline.{coordinator}"))

    def set_said_offline(self, coordinator: str, is_offline: bool) -> None:
        self.table.set(f"tasks.offline.{coordinator}", 1 if is_offline else None)
