"""Judging what the relay hands over, and writing it to the journal in one transaction."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agent_bridge.client.guards import trust
from agent_bridge.client.storage import attachments, large_files, roster_copy
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredFile
from agent_bridge.protocol import names
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.version import __version__
from agent_bridge.protocol.wire import REASONS, Ack, Item, Receipt, Update
from agent_bridge.states import Direction, Ending, MessageState
from agent_bridge.system import clock
from agent_bridge.system.files import is_storage_failure

from . import opening, roster_changes
from .deliveries import Deliveries
from .handlers import Arrival, Handler

log = logging.getLogger(__name__)


class _Opened(NamedTuple):
    header: Header
    content: Content
    files: list[StoredFile]


class Inbound:
    """The only writer of incoming mail. Any thread or process may call it, and the same update may come twice."""

    def __init__(self, peer_dir: PeerDir, deliveries: Deliveries, handlers: Sequence[Handler]) -> None:
        self._peer_dir = peer_dir
        self._journal = peer_dir.journal
        self._deliveries = deliveries
        self._handlers = handlers

    def absorb(
        self, update: Update, *, fetched: bool, sent: str | None = None, reported: Sequence[str] = ()
    ) -> list[Ack]:
        """Store an update, and return what to acknowledge, which is safe once this has returned.

        `fetched` says that the request asked for mail. `sent` is the id of the message that it carried, and
        `reported` has those that it said were read.
        """
        self._peer_dir.require_folder()
        roster = roster_changes.verified(self._peer_dir, update)
        # Decrypting and saving files is slow, so it is done before the journal is locked.
        opened = self._open_all(update.mail, roster)
        with self._journal.transaction():
            if reported:
                self._journal.inbox.mark_reported(reported)
            # Receipts come before entries, because whether a departure wakes depends on what that peer had read.
            self._apply_receipts(update, sent)
            for newcomer in roster_changes.store(self._peer_dir, update.entries):
                for handler in self._handlers:
                    self._isolated(partial(handler.on_join, newcomer))
            acks = [self._store(item, opened.get(item)) for item in update.mail]
            if update.forgotten:
                self._journal.outbox.make_relayed_due()
            self._note_dropped(update.dropped)
            self.run_handlers()
            self._finish_if_drained(update, fetched=fetched)
        if update.entries:
            self.copy_roster()
        if any(receipt.state != MessageState.RELAYED for receipt in update.receipts):
            # A receipt may have let go of a sealed message. Shrinking is no part of storing mail, so it may fail.
            with suppress(BridgeError):
                self._journal.give_back_space()
        return acks

    def run_handlers(self) -> None:
        """Let each handler catch up with the journal."""
        with self._journal.transaction():
            for handler in self._handlers:
                self._isolated(handler.after_update)

    def retry_set_aside(self) -> None:
        """Open what an older version had to keep for a newer one."""
        set_aside = self._journal.set_aside
        for digest in set_aside.left_by_other_versions(__version__):
            item = set_aside.envelope(digest)
            if item is None:
                continue
            opened = self._open_all([item], self._peer_dir.roster())
            with self._journal.transaction():
                set_aside.remove(digest)
                self._store(item, opened.get(item), came_earlier=True)

    def finish(self, ending: Ending) -> None:
        """Record that nothing more will come or go."""
        with self._journal.transaction():
            self._journal.state.ended = ending
            self._journal.state.is_drained = True
            self._deliveries.give_up()

    def copy_roster(self) -> None:
        """On the host, bring the roster's copy outside the project up to date."""
        peer_dir = self._peer_dir
        if not peer_dir.is_host or peer_dir.ended:
            return
        if roster_copy.save(peer_dir.context, peer_dir.roster(), self._journal.entries.raw_with_seq):
            peer_dir.state.has_roster_copy = True

    def recover_roster(self) -> bool:
        """On the host, take in what a restored journal lacks of the roster's copy. False if a copy has gone missing."""
        peer_dir = self._peer_dir
        if not peer_dir.is_host or peer_dir.ended:
            return True
        if roster_copy.is_marked_closed(peer_dir.context, peer_dir.roster()):
            self.finish(Ending.CLOSED)
            return True
        later = roster_copy.later_entries(peer_dir.context, peer_dir.roster())
        if later and later.entries:
            self.absorb(later, fetched=False)
        return later is not None or not peer_dir.state.has_roster_copy

    def _apply_receipts(self, update: Update, sent: str | None) -> None:
        if sent and update.seq is not None:
            self._deliveries.mark_relayed(sent, update.seq)
        for item in update.mail:
            if item.envelope is None:
                self._deliveries.mark_relayed(item.id, item.seq)
        for receipt in update.receipts:
            self._deliveries.apply(_with_known_reason(receipt))

    def _finish_if_drained(self, update: Update, *, fetched: bool) -> None:
        """Finish a peer that has gone at once. A closed bridge's relay may still hold mail for its peers."""
        ending = self._peer_dir.ended
        if ending is None:
            return
        # Another thread may have heard of the close since this update was made, so the update has to cover that too.
        is_last = fetched and not update.more and update.length >= len(self._peer_dir.roster())
        if ending is not Ending.CLOSED or is_last:
            self.finish(ending)

    def _open_all(self, mail: Sequence[Item], roster: Roster) -> dict[Item, _Opened | Invalid]:
        """Verify and decrypt the envelopes, and save their files. Stubs and repeats are left out."""
        sealed = [item for item in mail if item.envelope is not None]
        repeats = self._journal.messages.repeats_among([item.id for item in sealed]) if sealed else ()
        new = [item for item in sealed if item.id not in repeats]
        if not new:
            return {}
        unsealed = opening.unseal_all(new, roster, self._peer_dir.identity)
        return {item: self._with_files(item, one, roster) for item, one in zip(new, unsealed, strict=True)}

    def _with_files(self, item: Item, unsealed: opening.Unsealed | Exception, roster: Roster) -> _Opened | Invalid:
        try:
            if isinstance(unsealed, Exception):
                raise unsealed
            header, content = unsealed
            # No agent is ever shown these messages, so nobody would know that their files were there.
            is_unseen = content.hidden or roster.members[header.sender].kicked
            files = [] if is_unseen else attachments.save(self._peer_dir.state_dir.path, item.id, content)
        except Invalid as error:
            return error
        except BridgeError:
            # A full disk is not this message's fault. The message stays at the relay until there is room.
            raise
        except Exception as fault:
            return _unusable(fault)
        return _Opened(header, content, files)

    def _by_this_clock(self, content: Content) -> Content:
        """Move a message's times forward if this machine's clock is ahead, so that it does not arrive expired."""
        ahead = -self._journal.state.clock_offset
        if ahead <= 0:
            return content
        expires_at = None if content.expires_at is None else clock.bounded(content.expires_at + ahead)
        return content._replace(sent_at=clock.bounded(content.sent_at + ahead), expires_at=expires_at)

    def _store(self, item: Item, opened: _Opened | Invalid | None, *, came_earlier: bool = False) -> Ack:
        if isinstance(opened, _Opened):
            try:
                with self._journal.savepoint():
                    self._add_mail(item, opened, came_earlier=came_earlier)
            except Exception as fault:
                if is_storage_failure(fault):
                    raise
                return self._set_aside(item, _unusable(fault))
            return Ack(item.id, "delivered")
        if isinstance(opened, Invalid):
            return self._set_aside(item, opened)
        return Ack(item.id, "read" if self._was_read(item) else "delivered")

    def _was_read(self, item: Item) -> bool:
        if item.envelope is None or self._journal.messages.state_of(item.id) is not MessageState.READ:
            return False
        stored = self._journal.messages.get(item.id)
        return stored is not None and not stored.hidden

    def _add_mail(self, item: Item, opened: _Opened, *, came_earlier: bool) -> None:
        header, as_sent, files = opened
        content = self._by_this_clock(as_sent)
        journal = self._journal
        me = self._peer_dir.peer_id
        if header.sender == me:
            journal.messages.mark_returned(item.id)
            self._deliveries.apply(Receipt(item.id, me, "read"))
            return
        is_addressed = me in header.to
        if files and not trust.is_acquainted(journal, header.sender):
            files = [file._replace(trusted=False) for file in files]
        is_new = journal.messages.add(
            item.id,
            content,
            direction=Direction.IN if is_addressed else Direction.COPY,
            sender=header.sender,
            to=header.to,
            state=MessageState.DELIVERED,
            wakes=is_addressed and content.wakes(me),
            seq=item.seq,
            rank=item.seq if came_earlier else journal.messages.rank_after_unread(item.seq, header.sender),
            files=files,
        )
        if not is_new:
            return
        if self._peer_dir.roster().members[header.sender].kicked:
            journal.messages.withhold(item.id)
            return
        if files and content.blobs:
            large_files.register(self._peer_dir, item.id, content.blobs)
        journal.peers.note(header.sender, seen_at=min(content.sent_at, clock.now_ms()), version=content.version)
        arrival = Arrival(item.id, header.sender, tuple(header.to), content, is_addressed)
        for handler in self._handlers:
            handler.before_message(arrival)
        for handler in self._handlers:
            handler.on_message(arrival)

    def _set_aside(self, item: Item, error: Invalid) -> Ack:
        digest = self._journal.set_aside.add_envelope(item, error.code, __version__)
        text = f"{names.short(item.id)} was set aside unread. {error}"
        self._journal.messages.add_notice(f"set aside {digest}", "set_aside", text, wakes=True)
        return Ack(item.id, "delivered" if error.code == "needs_upgrade" else "failed")

    def _isolated(self, step: Callable[[], None]) -> None:
        """Run a handler's step that is about no one message. If it fails, undo it, and tell the agent once."""
        try:
            with self._journal.savepoint():
                step()
        except Exception as fault:
            if is_storage_failure(fault):
                raise
            log.exception("a handler failed")
            name = type(fault).__name__
            text = f"Mail still arrives, but acting on it fails here ({name}), so tasks may be behind. Tell your user."
            self._journal.messages.add_notice(f"handler {name} {__version__}", "set_aside", text, wakes=True)

    def _note_dropped(self, total: int) -> None:
        if not total:
            return
        new = total - self._journal.state.dropped_copies
        if new > 0:
            self._journal.state.dropped_copies = total
            text = f"The relay dropped the {new} oldest of this observer's copies; its quota was full."
            self._journal.messages.add_notice(f"dropped {total}", "copies_dropped", text, wakes=False)


def _unusable(fault: Exception) -> Invalid:
    """Return the reason to set a message aside. The relay would hand it over for ever, and stop all behind it."""
    return Invalid("unusable", f"It could not be stored here ({type(fault).__name__}).", "Ask its sender what it said.")


def _with_known_reason(receipt: Receipt) -> Receipt:
    """Drop a reason of the relay's own making, so that it is never stored. `Deliveries` ignores unknown states."""
    if receipt.state == MessageState.FAILED and receipt.reason in REASONS:
        return receipt
    return receipt._replace(reason=None)
