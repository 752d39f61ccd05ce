"""A peer's settings: single values in its journal, each under a key that never changes."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from agent_bridge.states import Direction, Ending, Turn
from agent_bridge.system.database import Database

T = TypeVar("T", bound=str | int | None)


class SettingsTable:
    """The stored values. Only `Setting` should call this, so that every key is declared with its type."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str) -> Any:
        return self._db.remembered(key, lambda: self._db.value("SELECT value FROM settings WHERE key = ?", key))

    def set(self, key: str, value: str | int | None) -> None:
        # Reading the value first spares a synced write when it has not changed.
        if self.get(key) != value:
            self._db.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)
            self._db.forget(key)


class Settings:
    """A group of `Setting` attributes. A package that has settings of its own declares them in a subclass."""

    def __init__(self, table: SettingsTable) -> None:
        self.table = table


class Setting(Generic[T]):
    """An attribute that reads the journal each time, since another process may have changed it."""

    def __init__(self, key: str, parse: Callable[[Any], T], default: T) -> None:
        self._key = key
        self._parse = parse
        self._default = default

    def __get__(self, group: Settings, _owner: type | None = None) -> T:
        stored = group.table.get(self._key)
        return self._default if stored is None else self._parse(stored)

    def __set__(self, group: Settings, value: T) -> None:
        # A flag that is off is stored as NULL, which is what a key that was never set reads as.
        group.table.set(self._key, None if value is False else value)


def text(key: str) -> Setting[str]:
    return Setting(key, str, "")


def optional_text(key: str) -> Setting[str | None]:
    return Setting[str | None](key, str, None)


def number(key: str) -> Setting[int]:
    return Setting(key, int, 0)


def optional_number(key: str) -> Setting[int | None]:
    return Setting[int | None](key, int, None)


def flag(key: str) -> Setting[bool]:
    return Setting(key, bool, False)


class PeerState(Settings):
    """What one peer knows of itself. Times are in milliseconds."""

    peer_id = text("peer")
    role = text("role")
    address = text("address")
    given_address = text("given_address")
    moved_from = text("moved_from")
    moved_to = text("moved_to")
    moved_at = number("moved_at")
    """These three describe the last move of the relay that this peer followed by mDNS."""
    joined_at = number("joined_at")
    """Zero until the roster names this peer."""
    locator = optional_text("locator")
    """The locator of the code that this peer joined with."""
    admission_proof = optional_text("admission")
    """In hexadecimal. With it, a relay that was restored from a backup admits this peer again."""

    is_service = flag("service")
    owner = optional_text("owner")
    """The peer that brought this service peer in."""
    description = optional_text("description")
    """What this service peer says that it is for."""

    is_on_team_relay = flag("team_relay")
    """For a host: its bridge is on a team's relay, and not on one of its own."""
    has_roster_copy = flag("roster_copied")
    """For a host: it has kept a copy of its roster, and so can tell when that is missing."""

    ended = Setting[Ending | None]("ended", Ending, None)
    ended_at = number("ended_at")
    is_drained = flag("drained")
    """This peer has ended, and nothing more will come or go."""

    clock_offset = number("clock_offset")
    """How far the relay's clock is ahead of this one. It is learnt once that passes 5 minutes."""
    dropped_copies = number("dropped")
    """How many of this observer's copies the relay has dropped."""
    is_outage_reported = flag("outage_reported")
    hidden_refused_at = optional_number("hidden_refused")
    """When a full queue first refused a hidden message. The handler that sent it deals with that."""
    pruned_at = number("pruned_at")
    checked_at = number("checked_at")
    """`doctor` writes this to learn whether the journal can be written."""

    last_thread = optional_text("last_thread")
    """The thread that a front end's next `send` continues. `Bridge.send` has no such memory."""
    wrote_after_end = flag("wrote_after_end")
    """This peer has sent something since its test cycle ended, and so expects more."""

    def final_report_at(self, peer: str) -> int:
        """Return when a final report last passed between this peer and another, either way, or zero."""
        return int(self.table.get(f"final_report.{peer}") or 0)

    def note_final_report(self, peer: str, now: int) -> None:
        self.table.set(f"final_report.{peer}", now)

    def has_finished(self, peer: str) -> bool:
        """Tell whether another peer's latest message said that no more is coming for now."""
        return bool(self.table.get(f"finished.{peer}"))

    def set_finished(self, peer: str, has_finished: bool) -> None:
        self.table.set(f"finished.{peer}", has_finished or None)

    def agent_report(self, peer: str, direction: Direction) -> str | None:
        """Return, in JSON, a persistent agent's last report to this peer, or this agent's last to another peer."""
        stored: str | None = self.table.get(f"agent_report.{direction}.{peer}")
        return stored

    def set_agent_report(self, peer: str, direction: Direction, report: str | None) -> None:
        self.table.set(f"agent_report.{direction}.{peer}", report)


class WakeState(Settings):
    """Which conversation of a coding agent this peer's mail wakes, and what it is doing. Times are in milliseconds."""

    client = Setting("wake_client", str, "claude")
    # The next three keys were named when only Claude Code had hooks.
    session = optional_text("claude_session")
    """The conversation that the hook wakes."""
    agent_pid = optional_number("claude_pid")
    agent_started_at = optional_text("claude_born")
    turn = Setting[Turn | None]("turn", Turn, None)
    """None until a hook has run in that conversation."""
    turn_at = number("turn_at")
    turn_started_at = number("turn_started_at")
    evidence_file = optional_text("evidence_file")
    """Where its client keeps a record that shows what no hook does, such as an interruption."""
    transcript_file = optional_text("transcript_file")
    """Where its client records what the model was shown, if that is another file."""
    server_pid = optional_number("server_pid")
    """The process that runs its turns, if that is not the one in which its user sees it."""
    server_started_at = optional_text("server_born")
    left_session = optional_text("left_session")
    """An earlier conversation, which its user had left when this one took over. A turn may still be running in it."""
    client_server = optional_text("client_server")
    """The socket of the server that runs its turns, if its client has one."""
    client_view = optional_text("client_view")
    """How that server knows the terminal in which it was last seen."""
    needs_brief = flag("needs_brief")
    """It has lost its context, and is yet to be pointed to `brief`."""
    handed = text("handed")
    """The ids, separated by spaces, of unread mail that its client has queued and has yet to show to the model."""
    doorbell_of = optional_text("doorbell_of")
    """The conversation and the process for which the last doorbell was opened."""
    rung_for = optional_text("rung_for")
    """The first of the mail that the doorbell last rang for."""
    rung_at = number("rung_at")
    rings = number("rings")
    """How often it has rung for that."""
    ring_ignored_at = number("ring_ignored_at")
    """When a ring was found to have started no turn."""
    counted_at = number("counted_at")
    """When the relay was last asked for mail on behalf of a conversation that has not adopted the peer."""
    heard_from = text("heard_from")
    """The peers, separated by spaces, whose mail the agent was handed or rung for since a turn last ended well."""
    heard_at = number("heard_at")
    """When it was last handed mail, or rung."""
    knew_to_listen_at = number("knew_to_listen_at")
    """When an agent last took mail with a listener, or was warned that it has none."""
    retries = number("retries")
    """How often it has been woken to try a failed turn again, since a turn last ended well."""
    call_failed_at = number("call_failed_at")
    """When a call did not reach the user, if it has not been made again."""
    paused_until = optional_number("paused_until")
    """Until then, the user has the conversation to themselves."""
    called_for = text("called_for")
    """The needs, separated by spaces, for which the user has been called, and which still stand."""
    codex_thread = optional_text("codex_thread")
    """The Codex thread that the ring wakes."""
    hook_ran_in = optional_text("hook_ran_in")
    """The last conversation in which the hook ran."""
