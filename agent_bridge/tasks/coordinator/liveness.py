"""Whether the coordinator itself is at work. It cannot report its own absence, so each peer's `status` checks."""

from enum import StrEnum

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import limits
from agent_bridge.system import clock
from agent_bridge.tasks import appointment
from agent_bridge.tasks.settings import TaskSettings

from . import announcements

SILENT = "The coordinator is silent, so nobody watches the tasks. Where it lives, run: agent-bridge coordinator start"
# This allows for a report that is a little late, or a clock that is a little off.
_SLACK_MS = 10 * limits.MINUTE_MS
_NO_REPORT = "none"


class Liveness(StrEnum):
    ONLINE = "online"
    OFFLINE = "offline"
    """It was stopped, and said so."""
    SILENT = "silent"
    """It has gone without a word, or is connected and does not report."""
    UNKNOWN = "unknown"


def of(mailbox: Mailbox, *, reachable: bool) -> Liveness | None:
    """Return the state of the bridge's coordinators, or None if it has none. `reachable` means presence is fresh."""
    peer_dir = mailbox.peer_dir
    coordinators = [member.id for member in appointment.coordinators(peer_dir)]
    if not coordinators or peer_dir.ended:
        return None
    if reachable and any(map(mailbox.presence.is_listening, coordinators)):
        return Liveness.SILENT if _is_report_overdue(peer_dir) or _owes_an_answer(peer_dir) else Liveness.ONLINE
    if all(map(TaskSettings(peer_dir).has_said_offline, coordinators)):
        return Liveness.OFFLINE
    return Liveness.SILENT if reachable else Liveness.UNKNOWN


def note_request(peer_dir: PeerDir, *, is_answered: bool) -> None:
    """Record what came of asking a coordinator for a check. One that did not answer is silent until it reports."""
    settings = TaskSettings(peer_dir)
    settings.health_when_unanswered = None if is_answered else settings.last_health or _NO_REPORT


def _owes_an_answer(peer_dir: PeerDir) -> bool:
    settings = TaskSettings(peer_dir)
    return settings.health_when_unanswered == (settings.last_health or _NO_REPORT)


def _is_report_overdue(peer_dir: PeerDir) -> bool:
    report = announcements.last_report(peer_dir)
    return report is not None and clock.now_ms() - report.at > report.every + _SLACK_MS
