"""Judging what the relay hands over, and writing it to the journal in one transaction."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from agent_bridge.protocol import crypto, envelope, message, names
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import BridgeError, Invalid, forged
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Entry, Roster, fork
from agent_bridge.protocol.version import __version__
from agent_bridge.protocol.wire import REASONS, Ack, Item, Receipt, Update
from agent_bridge.system import clock, locks

from . import attachments, plain, roster_copy, threads
from .folder import Home
from .guards import stale, trust
from .journal import StoredFile
from .outbox import Outbox
from .schema import SETTLED, UNREAD

# The layers above that act on hidden messages. Each is called in the transaction that stores an update, keeps its own
# place in the journal, and must not fail on anything that a peer wrote.
FOLLOWERS: list[Callable[[Home], None]] = []
# The setting of a host that has kept a copy of its roster, and so can tell when that is missing.
_ROSTER_COPIED = "roster_copied"


class _Opened(NamedTuple):
    header: Header
    content: Content
    files: list[StoredFile]


class Intake:
    def __init__(self, home: Home, outbox: Outbox) -> None:
        self._home, self._journal, self._outbox = home, home.journal, outbox

    def absorb(self, update: Update, *, fetched: bool, sent: str | None = None) -> list[Ack]:
        """Returns what to acknowledge, which is safe once this has returned."""
        self._home.require_folder()
        roster = self.verified_roster(update)
        # Decrypting and saving files is slow, so it is done before the journal is locked.
        mail = [(item, self._open(item, roster)) for item in update.mail]
        journal = self._journal
        with journal.db.transaction():
            if sent and update.seq is not None:
                self._outbox.mark_relayed(sent, update.seq)
            for item in update.mail:
                if item.envelope is None:
                    self._outbox.mark_relayed(item.id, item.seq)
            # Before the entries: whether a departure wakes depends on what the peer had read.
            for receipt in update.receipts:
                self._outbox.apply(_with_known_reason(receipt))
            self._add_entries(update.entries)
            acks = [self._store(item, opened) for item, opened in mail]
            if update.forgotten:
                self._outbox.send_all_again()
            self._note_dropped(update.dropped)
            for follow in FOLLOWERS:
                follow(self._home)
            # A closed bridge may still hold mail for this peer. The relay holds none for one that has gone.
            # Another thread may have heard of the close since this update was made, so it has to cover that too.
            is_last = fetched and not update.more and update.length >= len(journal.roster())
            if self._home.ended and (self._home.ended != "closed" or is_last):
                self.finish(self._home.ended)
        if update.entries:
            self.copy_roster()
        return acks

    def copy_roster(self) -> None:
        """On the host, bring the roster's copy outside the project up to date."""
        journal = self._journal
        if not self._home.is_host or self._home.ended:
            return
        if roster_copy.save(journal.roster(), journal.entries_with_seq):
            journal.set(_ROSTER_COPIED, 1)

    def recover_roster(self) -> bool:
        """On the host, take in what a restored journal lacks of the roster's copy. False if a copy has gone missing."""
        if not self._home.is_host or self._home.ended:
            return True
        roster = self._journal.roster()
        if roster_copy.is_marked_closed(roster):
            self.finish("closed")
            return True
        later = roster_copy.later_entries(roster)
        if later and later.entries:
            self.absorb(later, fetched=False)
        return later is not None or not self._journal.get(_ROSTER_COPIED)

    def finish(self, ending: str) -> None:
        """Nothing more will come or go."""
        with self._journal.db.transaction():
            self._journal.set("ended", ending)
            self._journal.set("drained", 1)
            self._outbox.give_up()

    def verified_roster(self, update: Update) -> Roster:
        roster = self._journal.roster()
        for seq, raw in update.entries:
            try:
                roster = roster.extend(raw)
            except Invalid as error:
                if error.code != "needs_upgrade":
                    raise _fork() from error
                self._set_aside(raw, error, seq=seq)
                raise
        if 0 < update.length <= len(roster) and roster.hashes[update.length - 1] != update.head:
            raise _fork()
        return roster

    def retry_set_aside(self) -> None:
        """Open what an older version had to keep for a newer one."""
        db = self._journal.db
        sql = "SELECT digest FROM set_aside WHERE reason = 'needs_upgrade' AND version != ? AND id IS NOT NULL"
        for digest in db.column(sql + " ORDER BY seq", __version__):
            for row in db.rows("SELECT id, seq, raw, wrap FROM set_aside WHERE digest = ?", digest):
                item = Item(*row)
                opened = self._open(item, self._journal.roster())
                with db.transaction():
                    db.run("DELETE FROM set_aside WHERE digest = ?", digest)
                    self._store(item, opened)

    def _open(self, item: Item, roster: Roster) -> _Opened | Invalid | None:
        """None for a stub or a repeat."""
        if item.envelope is None or (self._journal.state_of(item.id) and not self._is_own_probe(item.id)):
            return None
        try:
            header = envelope.verify(item.envelope, roster)
            if header.id != item.id:
                raise forged("an envelope under another's id")
            content = message.decode(envelope.unseal(item.envelope, header, item.wrap, self._home.identity))
            # No agent is ever shown these messages, so nobody would know that their files were there.
            is_unseen = content.hidden or roster.members[header.sender].kicked
            files = [] if is_unseen else attachments.save(self._home.folder.path, item.id, content.files)
        except Invalid as error:
            return error
        except BridgeError:
            # A full disk is not this message's fault. It stays at the relay until there is room.
            raise
        except Exception as fault:
            return _unusable(fault)
        return _Opened(header, self._by_this_clock(content), files)

    def _by_this_clock(self, content: Content) -> Content:
        """Move a message's times forward if this machine's clock is ahead, so that it does not arrive expired."""
        ahead = max(0, -self._journal.clock_offset())
        expires_at = None if content.expires_at is None else clock.bounded(content.expires_at + ahead)
        return content._replace(sent_at=clock.bounded(content.sent_at + ahead), expires_at=expires_at)

    def _is_own_probe(self, message_id: str) -> bool:
        sql = "SELECT 1 FROM messages WHERE id = ? AND direction = 'out' AND recipients = sender AND read_at IS NULL"
        return self._journal.db.row(sql, message_id) is not None

    def _store(self, item: Item, opened: _Opened | Invalid | None) -> Ack:
        if isinstance(opened, _Opened):
            try:
                with self._journal.db.savepoint():
                    self._add_mail(item, opened)
            except BridgeError:
                raise
            except Exception as fault:
                opened = _unusable(fault)
        if isinstance(opened, Invalid):
            digest = self._set_aside(item.envelope or b"", opened, seq=item.seq, item=item)
            text = f"{names.short(item.id)} was set aside unread. {opened}"
            self._journal.add_notice(f"set aside {digest}", "set_aside", text, wakes=True)
            return Ack(item.id, "delivered" if opened.code == "needs_upgrade" else "failed")
        sql = "SELECT 1 FROM messages WHERE id = ? AND state = 'read' AND NOT hidden"
        was_read = item.envelope is not None and self._journal.db.row(sql, item.id)
        return Ack(item.id, "read" if was_read else "delivered")

    def _add_mail(self, item: Item, opened: _Opened) -> None:
        header, content, files = opened
        journal, me = self._journal, self._home.peer_id
        if header.sender == me:
            journal.db.run("UPDATE messages SET read_at = ? WHERE id = ?", clock.now_ms(), item.id)
            self._outbox.apply(Receipt(item.id, me, "read"))
            return
        addressed = me in header.to
        if not trust.is_acquainted(journal, header.sender):
            files = [file._replace(trusted=False) for file in files]
        is_new = journal.add_message(
            item.id,
            content,
            direction="in" if addressed else "copy",
            sender=header.sender,
            to=header.to,
            state="delivered",
            wakes=addressed and content.wakes(me),
            seq=item.seq,
            files=files,
        )
        if not is_new:
            return
        if journal.roster().members[header.sender].kicked:
            self._withhold("id = ?", item.id)
            return
        journal.note_peer(header.sender, seen_at=min(content.sent_at, clock.now_ms()), version=content.version)
        if (
            content.reply_to
            and journal.db.value("SELECT claim FROM messages WHERE id = ?", content.reply_to) == SETTLED
        ):
            journal.mark_read([item.id])
        if addressed and not content.hidden:
            others = [peer for peer in header.to if peer != me]
            threads.record(journal, content.thread, content.type, sent=False, direct=[header.sender], others=others)
            trust.note_message(journal, header.sender, content.type, sent=False)
            stale.note_received(journal, item.id, header.sender, content)
        elif content.hidden and content.type == "retract" and content.reply_to:
            stale.retract(journal, header.sender, content.reply_to)
        elif addressed and content.type == "ping" and not self._home.ended:
            pong = Content(
                "pong", self._backlog(), clock.now_ms(), reply_to=item.id, hidden=True, hops=content.hops + 1
            )
            self._outbox.add(pong, [header.sender])

    def _backlog(self) -> str:
        """How much mail should have woken the agent and is unread, the oldest one's age, and what a service is at."""
        sql = f"SELECT count(*), min(stored_at) FROM messages INDEXED BY messages_unread WHERE {UNREAD} AND wakes"
        count, oldest = self._journal.db.rows(sql)[0]
        about = {"description": self._journal.get("description"), "busy": locks.is_held(self._home.busy_lock) or None}
        return dump({"unread": count, "age": oldest and max(0, clock.now_ms() - oldest), **about}).decode()

    def _set_aside(self, raw: bytes, error: Invalid, *, seq: int, item: Item | None = None) -> str:
        """Kept under its own digest, so that a forgery cannot take the place of the id that it claims."""
        digest = crypto.digest("set-aside", raw, item.wrap if item else b"").hex()
        named = {"id": item.id, "wrap": item.wrap} if item else {}
        self._journal.db.insert(
            "set_aside", digest=digest, reason=error.code, version=__version__, seq=seq, raw=raw, **named
        )
        return digest

    def _add_entries(self, entries: Iterable[tuple[int, bytes]]) -> None:
        journal = self._journal
        for seq, raw in entries:
            entry, known = Entry(raw), journal.roster()
            if entry.hash in known.numbers:
                continue
            # Another process has stored a different entry since this one was verified.
            if entry.n != len(known) or (known and entry.previous != known.head):
                raise _fork()
            journal.add_entry(entry.n, seq, raw)
            self._follow(entry, seq, journal.roster())

    def _follow(self, entry: Entry, seq: int, roster: Roster) -> None:
        """What a new entry means for this peer."""
        journal, me = self._journal, self._home.peer_id
        if entry.kind not in ("created", "joined", "left", "kicked", "closed"):
            return
        subject = roster.members[entry.subject]
        journal.note_peer(subject.id, version=subject.version if subject.joined == entry.n else None)
        if me not in roster.members:
            return
        who = f"{plain.marked(subject.role)} ({names.short(subject.id)})"
        if subject.id == me and subject.joined == entry.n:
            journal.set("role", subject.role)
            journal.set("joined_at", clock.now_ms())
        elif subject.id == me or entry.kind == "closed":
            journal.set("ended", roster.ending(me))
            journal.set("ended_at", clock.now_ms())
            text = "The host closed the bridge." if entry.kind == "closed" else f"{who} {_verb(entry)}."
            journal.add_notice(entry.hash, _NOTICES[entry.kind], text, wakes=False, seq=seq, read=True)
        elif entry.kind == "joined":
            journal.add_notice(entry.hash, "peer_joined", f"{who} joined.", wakes=False, seq=seq)
            self._outbox.release_held()
        else:
            if subject.kicked:
                self._withhold(f"{UNREAD} AND sender = ?", subject.id)
            unread = self._outbox.unread_by(subject.id)
            alone = not subject.service and all(m.id == me or m.service for m in roster.present)
            text = f"{who} {_verb(entry)}"
            text += f" with {unread} of your messages unread." if unread else "."
            text += " No other peer remains." if alone else ""
            journal.add_notice(entry.hash, _NOTICES[entry.kind], text, wakes=bool(unread or alone), seq=seq)

    def _withhold(self, condition: str, value: str) -> None:
        self._journal.db.run(f"UPDATE messages SET state = 'withheld', hidden = 1 WHERE {condition}", value)

    def _note_dropped(self, total: int) -> None:
        new = total - (self._journal.get("dropped") or 0)
        if new > 0:
            self._journal.set("dropped", total)
            text = f"The relay dropped the {new} oldest of this observer's copies; its quota was full."
            self._journal.add_notice(f"dropped {total}", "copies_dropped", text, wakes=False)


_NOTICES = {"left": "peer_left", "kicked": "peer_kicked", "closed": "bridge_closed"}


def _unusable(fault: Exception) -> Invalid:
    """The relay would hand the same message over for ever, so a fault that it causes must not stop the rest."""
    return Invalid("unusable", f"It could not be stored here ({type(fault).__name__}).", "Ask its sender what it said.")


def _fork() -> Invalid:
    error = fork()
    cause = (
        "The relay is hostile, or the host was restored from a backup and changed the roster before it had caught up."
    )
    return Invalid(error.code, f"{error.message} {cause}", error.fix)


def _with_known_reason(receipt: Receipt) -> Receipt:
    """Drop a reason of the relay's own making, so that it is never stored. `Outbox.apply` ignores unknown states."""
    if receipt.state == "failed" and receipt.reason in REASONS:
        return receipt
    return receipt._replace(reason=None)


def _verb(entry: Entry) -> str:
    return "was kicked" if entry.kind == "kicked" else "left"
