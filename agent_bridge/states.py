"""The states of messages and peers. Their values are stored in journals and appear in JSON, so none may change."""

from enum import StrEnum
from typing import NamedTuple

RECENT_WAKE_MS = 30 * 60_000
# An old relay does not say whether a peer's daemon is still there, so a report is believed for only this long.
_RECENT_REPORT_MS = 60_000


class Origin(StrEnum):
    """Who wrote a message."""

    PEER = "peer"
    USER = "user"
    """This peer's own user, in the dashboard."""
    BRIDGE = "bridge"
    """This program, as a notice."""


class Direction(StrEnum):
    IN = "in"
    OUT = "out"
    COPY = "copy"
    """Mail between other peers, which an observer is shown."""


class MessageState(StrEnum):
    """How far a message has got. Incoming mail is `delivered` until it is `read`."""

    FAILED = "failed"
    LOCAL = "local"
    RELAYED = "relayed"
    DELIVERED = "delivered"
    READ = "read"
    WITHHELD = "withheld"
    """Its sender was kicked before it was read, so no agent is shown it."""


class Ending(StrEnum):
    """Why a peer is no longer in its bridge."""

    KICKED = "kicked"
    LEFT = "left"
    CLOSED = "closed"


class Way(StrEnum):
    """Which way a transfer goes, seen from this peer."""

    DOWNLOAD = "download"
    UPLOAD = "upload"


class FileState(StrEnum):
    """Whether an attachment is at its path."""

    HERE = "here"
    ARRIVING = "arriving"
    ON_REQUEST = "on_request"
    """It is large, and comes only if it is fetched."""
    FAILED = "failed"
    """It has not come, and will not by itself."""
    REMOVED = "removed"
    """It was here, and has been deleted."""


class ReportFormat(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    JUNIT = "junit"
    FOLDER = "folder"
    """All three, with the evidence."""


class Activity(StrEnum):
    """A peer's presence: what is known of whether its agent will hear mail and act on it."""

    LISTENING = "listening"
    WORKING = "working"
    WAITING_FOR_USER = "waiting_for_user"
    FAILING = "failing"
    PAUSED = "paused"
    NO_AGENT = "no_agent"
    OFFLINE = "offline"
    UNKNOWN = "unknown"


class Reason(StrEnum):
    """What lies behind a presence."""

    PROMPT = "prompt"
    APPROVAL = "approval"
    NO_LISTENER = "no_listener"
    """Its conversation is open and idle, and nothing will wake it until its user types."""
    API_ERROR = "api_error"
    USAGE_LIMIT = "usage_limit"
    CLOSED = "closed"
    """The conversation that had joined has been closed or killed."""
    CUT_SHORT = "cut_short"
    """It ended in the middle of a turn on this peer's mail."""
    CYCLE_ENDED = "cycle_ended"
    NOT_LISTENING = "not_listening"
    """The relay says so, and no more is known."""
    # The rest are a persistent agent's.
    BAD_SETTINGS = "bad_settings"
    RUNNER_NOT_READY = "runner_not_ready"
    """Its runner lacks a key or a program."""
    NO_FOLDER = "no_folder"
    """The folder that it is to work in is not there, or is no repository though it may write."""
    BUDGET_SPENT = "budget_spent"
    BAD_DATABASE = "bad_database"
    LAST_RUN_FAILED = "last_run_failed"
    """One failure is enough to doubt an agent, but not to wake anyone or to keep work from it."""
    RUNS_FAILING = "runs_failing"


class Turn(StrEnum):
    """What a coding agent's conversation is doing, as its client last showed."""

    IDLE = "idle"
    RUNNING = "running"
    PROMPTING = "prompting"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    LIMITED = "limited"
    """It failed on a usage limit."""
    CLOSED = "closed"


class AgentState(NamedTuple):
    activity: Activity
    reason: Reason | None = None
    until: int | None = None
    """When a pause ends, in milliseconds."""


class RelayEvidence(NamedTuple):
    """What the relay has just said of a peer."""

    is_listening: bool
    has_daemon: bool | None
    """None if the relay is too old to say."""
    woke_at: int | None


class SelfReport(NamedTuple):
    """What a peer last said of itself, in a sealed message."""

    state: AgentState
    heard_at: int


class AgentReport(NamedTuple):
    """What a persistent agent last said of itself, in a sealed message. Other agents are told only its `fault`."""

    fault: Reason | None = None
    """What keeps it from working."""
    is_stopped: bool = False
    """Its user has stopped it. An agent that is offline without having said so has died, or is cut off."""
    wants_trial: bool = False
    """Its runs have been failing and it has rested, so one task would show whether it works again."""
    takes_prompts: bool = True
    concurrency: int = 1
    serves: tuple[str, ...] = ()
    """Peer ids, or `*`. Only a coordinator is told of any but itself."""
    owner: str | None = None
    """The peer that brought it in. It too is told only to a coordinator, and to that peer."""
    description: str = ""

    def serves_peer(self, peer_id: str) -> bool:
        return "*" in self.serves or peer_id in self.serves

    @property
    def lasting_fault(self) -> Reason | None:
        """The fault, unless it is only one failed run."""
        return None if self.fault is Reason.LAST_RUN_FAILED else self.fault


def presence_of(relay: RelayEvidence | None, report: SelfReport | None, *, now: int) -> AgentState:
    """Decide the presence of another peer that is no service. Every front end shows this answer.

    A peer reports only when its state changes, so a report holds for as long as the relay sees the process that would
    send the next. `relay` is None if the relay has not just described the peer.
    """
    if relay is None:
        return AgentState(Activity.UNKNOWN)
    unexplained = AgentState(Activity.UNKNOWN, Reason.NOT_LISTENING)
    said = report.state if report and report.state.activity is not Activity.UNKNOWN else unexplained
    if relay.is_listening:
        is_held_up = said.reason in (Reason.PROMPT, Reason.APPROVAL) or said.activity is Activity.FAILING
        return said if is_held_up or said.activity is Activity.WORKING else AgentState(Activity.LISTENING)
    if said.activity is Activity.PAUSED:
        return said if said.until is None or said.until > now else unexplained
    is_report_recent = report is not None and now - report.heard_at < _RECENT_REPORT_MS
    if relay.has_daemon or (relay.has_daemon is None and is_report_recent):
        return said
    # A peer with no daemon has no connection while its agent is at work, and neither has a dead one.
    may_be_at_work = report is None and relay.woke_at is not None and now - relay.woke_at < RECENT_WAKE_MS
    return unexplained if may_be_at_work or relay.has_daemon is None else AgentState(Activity.OFFLINE)


def presence_of_service(relay: RelayEvidence | None, report: AgentReport | None) -> AgentState:
    """Decide a service peer's presence. It listens while it works, so one that does not listen has stopped."""
    if relay is None:
        return AgentState(Activity.UNKNOWN)
    if not relay.is_listening:
        return AgentState(Activity.OFFLINE)
    if report and report.fault:
        return AgentState(Activity.FAILING, report.fault)
    return AgentState(Activity.LISTENING)
