"""Verifying new roster entries, and what each means for this peer."""

from collections.abc import Iterable, Iterator

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import plain
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import Entry, Member, Roster, fork
from agent_bridge.protocol.version import __version__
from agent_bridge.protocol.wire import Update
from agent_bridge.states import Ending
from agent_bridge.system import clock

_NOTICE_TYPES = {"left": "peer_left", "kicked": "peer_kicked", "closed": "bridge_closed"}


def verified(peer_dir: PeerDir, update: Update) -> Roster:
    """Return the roster with an update's entries, without storing them. Raises if the relay's roster has forked."""
    roster = peer_dir.roster()
    for seq, raw in update.entries:
        try:
            roster = roster.extend(raw)
        except Invalid as error:
            if error.code != "needs_upgrade":
                raise _fork() from error
            peer_dir.journal.set_aside.add_entry(seq, raw, error.code, __version__)
            raise
    if 0 < update.length <= len(roster) and roster.hashes[update.length - 1] != update.head:
        raise _fork()
    return roster


def store(peer_dir: PeerDir, entries: Iterable[tuple[int, bytes]]) -> Iterator[Member]:
    """Store verified entries, inside a transaction. Yields each other peer that joins, before the next entry."""
    for seq, raw in entries:
        entry = Entry(raw)
        known = peer_dir.roster()
        if entry.hash in known.numbers:
            continue
        # Another process may have stored a different entry since this one was verified.
        if entry.n != len(known) or (known and entry.previous != known.head):
            raise _fork()
        peer_dir.journal.entries.add(entry.n, seq, raw)
        if newcomer := _follow(peer_dir, entry, seq):
            yield newcomer


def _follow(peer_dir: PeerDir, entry: Entry, seq: int) -> Member | None:
    """Record what an entry means for this peer. Returns the other peer that it admits, if it admits one."""
    if entry.kind not in ("created", "joined", "left", "kicked", "closed"):
        return None
    roster = peer_dir.roster()
    subject = roster.members[entry.subject]
    is_arrival = subject.joined == entry.n
    peer_dir.journal.peers.note(subject.id, version=subject.version if is_arrival else None)
    if peer_dir.peer_id not in roster.members:
        return None
    if subject.id == peer_dir.peer_id and is_arrival:
        peer_dir.state.role = subject.role
        peer_dir.state.joined_at = clock.now_ms()
    elif subject.id == peer_dir.peer_id or entry.kind == "closed":
        _note_own_end(peer_dir, entry, seq, subject)
    elif is_arrival:
        _note_arrival(peer_dir, entry, seq, subject)
        return subject
    else:
        _note_departure(peer_dir, entry, seq, subject)
    return None


def _note_arrival(peer_dir: PeerDir, entry: Entry, seq: int, subject: Member) -> None:
    """Tell the agent of a newcomer. That wakes a host whose code may have lain in a chat for days."""
    used_long_code = peer_dir.is_host and peer_dir.roster().invites[entry.locator].is_long
    text = f"{_who(subject)} joined."
    if peer_dir.is_host and (used_long_code or not subject.service):
        text += f" Fingerprint: {subject.keys.fingerprint}"
    if used_long_code:
        text += ". Have your user compare it with the newcomer's own."
    peer_dir.journal.messages.add_notice(entry.hash, "peer_joined", text, wakes=used_long_code, seq=seq)


def _note_own_end(peer_dir: PeerDir, entry: Entry, seq: int, subject: Member) -> None:
    peer_dir.state.ended = Ending(str(peer_dir.roster().ending(peer_dir.peer_id)))
    peer_dir.state.ended_at = clock.now_ms()
    text = "The host closed the bridge." if entry.kind == "closed" else f"{_departure(subject)}."
    peer_dir.journal.messages.add_notice(entry.hash, _NOTICE_TYPES[entry.kind], text, wakes=False, seq=seq, read=True)


def _note_departure(peer_dir: PeerDir, entry: Entry, seq: int, subject: Member) -> None:
    """Tell the agent that a peer has gone. That wakes it only if it is waiting for something in vain."""
    journal = peer_dir.journal
    if subject.kicked:
        journal.inbox.withhold_from(subject.id)
    unread = journal.outbox.count_unread_by(subject.id)
    people = [member for member in peer_dir.roster().present if member.id != peer_dir.peer_id and not member.service]
    is_now_alone = not subject.service and not people
    text = _departure(subject)
    text += f" with {unread} of your messages unread." if unread else "."
    if is_now_alone:
        text += " No other peer remains."
    wakes = unread > 0 or is_now_alone
    journal.messages.add_notice(entry.hash, _NOTICE_TYPES[entry.kind], text, wakes=wakes, seq=seq)


def _who(member: Member) -> str:
    return f"{plain.marked(member.role)} ({names.short(member.id)})"


def _departure(member: Member) -> str:
    return f"{_who(member)} {'was kicked' if member.kicked else 'left'}"


def _fork() -> Invalid:
    error = fork()
    cause = (
        "The relay is hostile, or the host was restored from a backup and changed the roster before it had caught up."
    )
    return Invalid(error.code, f"{error.message} {cause}", error.fix)
