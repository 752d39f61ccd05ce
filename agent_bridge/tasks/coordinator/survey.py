"""What is wrong in the bridge just now, from presence, probes and the board."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from agent_bridge.client import plain, wording
from agent_bridge.client.courier import GLANCE_SECONDS, Courier
from agent_bridge.client.transport import Transport
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.system import clock
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.lifecycle import State
from agent_bridge.tasks.store import IS_OPEN, Store

from . import probes
from .routing import Candidate
from .rules import Checks

# Of tasks in one finding.
_NAMED = 5


class Problem(NamedTuple):
    condition: str
    subject: str
    """Such as a peer's id. It tells apart two of one condition."""
    text: str

    @property
    def key(self) -> str:
        return f"{self.condition} {self.subject}".strip()


def silences(courier: Courier) -> dict[str, int | None]:
    """For how long each peer has not been in contact with the relay."""
    now = clock.now_ms()
    return {
        peer: 0 if one.listening else one.seen_ago and one.seen_ago + now - courier.heard_at.get(peer, now)
        for peer, one in dict(courier.presence).items()
    }


def dead_path(courier: Courier, *, try_it: bool) -> str | None:
    """Why peers on other machines cannot reach the relay, if it is this folder's and its tunnel is at fault."""
    from agent_bridge.hosting.control import Control

    control = Control(courier.home.folder.path)
    actual = control.actual()
    if not (control.is_running() and courier.home.address.port == actual.port):
        return None
    if actual.tunnel_error:
        return f"The tunnel is down. {actual.tunnel_error[1]}"
    if try_it and actual.tunnel_url:
        try:
            with closing(Transport(parse_address(actual.tunnel_url), str)) as transport:
                transport.check_health(GLANCE_SECONDS)
        except Unreachable as error:
            return error.message
    return None


class Survey:
    def __init__(self, courier: Courier, checks: Checks, now: int, path: str | None) -> None:
        """`path` is what is wrong with the way to the relay, if anything."""
        home = courier.home
        self._courier, self._checks, self._now, self._path = courier, checks, now, path
        self._roster, self._store, self._probes = home.roster(), Store(home), probes.everyone(home)
        silent_for = silences(courier)
        held, blocked = self._store.tally("assignee", IS_OPEN), self._store.tally("assignee", "state = 'blocked'")
        self.candidates = [
            Candidate(m.id, m.role, silent_for.get(m.id), held[m.id], m.id in blocked, self._is_deaf(m.id))
            for m in self._roster.present
            if not is_appointed(home, m)
        ]

    def state_of(self, peer: Candidate) -> str:
        """A peer is idle only if its path has been shown to work."""
        probe, presence = self._probes.get(peer.id), self._courier.presence.get(peer.id)
        if peer.cannot_receive:
            return "cannot_receive"
        if presence and presence.listening:
            has_answered = probe is not None and probe.answered_at is not None
            is_quiet = presence.woke_ago is None or presence.woke_ago > plain.WORKING_MS
            return "idle" if has_answered and is_quiet and not peer.open_tasks else "ok"
        if self._path:
            return "cut_off"
        return "stale" if (peer.silent_for or 0) > self._checks.stale_after else "not_listening"

    def problems(self) -> Iterator[Problem]:
        if self._path:
            yield Problem("path_down", "", f"{self._path} Until it is mended, silence says nothing about a peer.")
        for peer in self.candidates:
            yield from self._of_peer(peer, plain.label(self._roster, peer.id))
        gone = " ".join(member.id for member in self._roster.members.values() if member.gone is not None)
        for condition, what, where, values in (
            ("blocked", "Blocked", "state = 'blocked'", ()),
            ("unrouted", "Without an assignee", "state = 'initiated'", ()),
            ("task_stuck", "Held by a peer that has gone", f"{IS_OPEN} AND instr(?, assignee)", (gone,)),
        ):
            if tasks := [task for task in self._store.select(where, *values) if not self._store.waiting_for(task)]:
                yield Problem(condition, "", f"{what}: {listed(tasks)}.")
        linked = self._store.select(f"{IS_OPEN} AND id IN (SELECT task FROM task_links)")
        if stranded := list(filter(self._store.cancelled_links, linked)):
            yield Problem("task_stuck", "link", f"Waiting for a task that is cancelled: {listed(stranded)}.")

    def _of_peer(self, peer: Candidate, name: str) -> Iterator[Problem]:
        checks, probe, presence = self._checks, self._probes.get(peer.id), self._courier.presence.get(peer.id)
        state, silence = self.state_of(peer), wording.span(peer.silent_for or 0)
        if state == "cannot_receive":
            text = f"{name} reaches the relay and does not answer a probe. Its journal may be unwritable."
            yield Problem("cannot_receive", peer.id, f"{text} Its user should run: agent-bridge doctor")
        elif state == "stale":
            text = f"{name} has not reached the relay for {silence}: it is off, or its address is out of date."
            yield Problem("stale", peer.id, text)
        if presence and presence.fullness >= checks.queue_percent:
            yield Problem("queue_full", peer.id, f"The queue of {name} at the relay is {presence.fullness}% full.")
        if probe and probe.unread and probe.unread_age > checks.unread_after and not probe.pending:
            text = f"{name} has {probe.unread} unread, the oldest for {wording.span(probe.unread_age)}."
            yield Problem("unread", peer.id, text)
        elif presence and state in ("not_listening", "stale") and (waiting := self._unfetched(peer)):
            yield Problem("unread", peer.id, f"{name} has not fetched mail that was sent {wording.ago(waiting)}.")

    def _unfetched(self, peer: Candidate) -> int:
        """The age of the oldest mail that was to wake the peer and came after it was last seen, if that is too old."""
        if (peer.silent_for or 0) <= self._checks.unread_after:
            return 0
        seen_at = clock.now_ms() - (peer.silent_for or 0)
        sql = (
            "SELECT rank FROM messages WHERE rank > ? AND NOT hidden AND seq AND type != 'ack' AND instr(recipients, ?)"
        )
        oldest = self._store.db.value(sql + " ORDER BY rank LIMIT 1", seen_at * 1000, peer.id)
        age = self._now - oldest // 1000 if oldest else 0
        return age if age > self._checks.unread_after else 0

    def _is_deaf(self, peer: str) -> bool:
        probe, presence = self._probes.get(peer), self._courier.presence.get(peer)
        contact_at = probe.contact_at if probe else None
        # One that is back from a long absence has pages of mail to fetch before it comes to the probe.
        pages = 1 + (presence.queued if presence else 0) // limits.PAGE_ITEMS
        return contact_at is not None and self._now - contact_at >= pages * self._checks.probe_patience


def listed(tasks: list[State]) -> str:
    rest = len(tasks) - _NAMED
    return ", ".join(names.short(task.id) for task in tasks[:_NAMED]) + (f" and {rest} more" if rest > 0 else "")
