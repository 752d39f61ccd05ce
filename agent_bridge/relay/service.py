"""What the relay does, apart from HTTP. Each operation is one transaction, whose news goes out on its commit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from agent_bridge.protocol import envelope, limits, request, sodium
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import Invalid, forged, malformed
from agent_bridge.protocol.keys import WRAP_BYTES
from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.roster import Entry, Roster, code_refusal
from agent_bridge.protocol.wire import BlobCall, BlobStatus, Call, Update
from agent_bridge.system import clock

from .blobs import Blobs
from .budget import SMALL_BYTES
from .polls import Poll
from .queues import Queues, Quota, mail_usage, over_quota
from .replays import RECORD_LIFE_MS, ReplayGuard, nonce_key
from .roster_cache import RosterCache
from .store import Activity, Needs, News, Store
from .updates import UpdateReader, peers_named

# A request that changes nothing else is worth a synced write only this often.
_SEEN_STEP_MS = 10_000
# An operation on more acknowledgements, receipts and recipients than this may be slow.
_QUICK_ITEMS = 32


class Verified(NamedTuple):
    """An envelope's header, and the roster by which it has been verified."""

    header: Header
    roster: Roster


class Relay:
    """The relay's rules, with a method for each operation of the wire format.

    It owns a cache of rosters and the guard against replays. Everything else is in the `Store`, and whichever threads
    may call the store may call it. It needs no socket or event loop, and its clock is passed in. The caller must
    `authenticate` a signed request before it passes it to an operation.
    """

    def __init__(
        self, store: Store, token: str, *, quota: Quota | None = None, now_us: Callable[[], int] = clock.now_us
    ) -> None:
        self._store = store
        self._token = token
        self._quota = quota or Quota()
        self._now_us = now_us
        self._rosters = RosterCache(store)
        self._updates = UpdateReader(store, self._quota, self.now)
        self._replays = ReplayGuard(store)

    def now(self) -> int:
        """Return the relay's time in milliseconds."""
        return self._now_us() // 1000

    # Operations that anyone may call. Each carries its own proof: of the relay's token, or of a pairing code.

    def bridge_for(self, operation: str, call: Call) -> str:
        """Return the bridge that a `create`, `lookup` or `join` is about. It takes no lock."""
        if operation == "create":
            return self._new_roster(call).bridge_id
        bridge, _ = self._find_invitation(call)
        return bridge

    def create(self, call: Call) -> Update:
        """Start a bridge from its `created` entry. A repeat changes nothing."""
        roster = self._new_roster(call)
        with self._transaction(roster.bridge_id) as (known, queues):
            if not known:
                bridge_count, _ = self._store.totals()
                if bridge_count >= self._quota.bridges:
                    raise over_quota()
                _check_depth(Entry(call.entries[0]))
                self._add_entries(known, queues, call.entries)
            return self._updates.roster_page(roster, 0)

    def lookup(self, call: Call) -> Update:
        """Return a page of the roster to someone who has the locator of a code that is still good."""
        bridge, locator = self._find_invitation(call)
        with self._transaction(bridge) as (roster, _):
            roster.invites[locator].check(self.now())
            return self._updates.roster_page(roster, call.roster)

    def join(self, call: Call) -> Update:
        """Add a newcomer's `joined` entry, and return the roster up to it with a proof of admission."""
        bridge, locator = self._find_invitation(call)
        entry = Entry(_only_entry(call))
        if entry.kind != "joined" or entry.locator != locator:
            raise malformed("`join` takes the `joined` entry for its locator")
        with self._transaction(bridge) as (roster, queues):
            if entry.hash not in roster.numbers:
                was_admitted = request.proves_admission(self._token, entry.hash, call.proof or b"")
                roster.invites[locator].check(None if was_admitted else queues.now)
                if not was_admitted:
                    _check_depth(entry)
                roster = self._add_entries(roster, queues, call.entries)
                activity = self._store.activity(bridge, entry.author)
                self._store.set_activity(bridge, entry.author, activity._replace(seen_at=queues.now))
            # The page ends at this entry, or a replay of the request would show the roster for ever.
            page = self._updates.roster_page(roster, call.roster, entry.n + 1)
            return page._replace(proof=request.admission_proof(self._token, entry.hash))

    # Operations for peers.

    def knows(self, who: Credentials) -> bool:
        """Return whether `authenticate` can do without the storage."""
        return self._rosters.cached_member(who.bridge, who.peer) is not None

    def authenticate(self, operation: str, who: Credentials) -> None:
        """Refuse a request unless someone who is or was a peer of the bridge has signed it."""
        member = self._rosters.cached_member(who.bridge, who.peer)
        if member is None:
            member = self._rosters.get(who.bridge, who.peer).members[who.peer]
        who.verify(operation, member.keys.sign, sodium.verify)

    def verify_early(self, who: Credentials, call: Call) -> Verified | None:
        """Verify a call's envelope by the cached roster, so that `send` need not do it while it holds the lock.

        It refuses nothing. If it returns None, or the roster turns out to have changed, `send` judges the envelope.
        """
        roster = self._rosters.cached(who.bridge)
        if roster is None or call.envelope is None:
            return None
        try:
            return Verified(envelope.verify(call.envelope, roster, sodium.verify), roster)
        except Invalid:
            return None

    def needs_of(self, operation: str, who: Credentials, call: Call, verified: Verified | None = None) -> Needs:
        """Return what a `send`, `sync` or `poll` is going to read. It does not use the storage."""
        messages = [ack.id for ack in call.acks if ack.state == "read"]
        if call.expects:
            messages.append(call.expects)
        recipients = self._peers_named(who.bridge, call.about) if call.presence or call.watch else []
        if verified:
            messages.append(verified.header.id)
            recipients += (*verified.header.to, *verified.header.observers)
        fetches = not call.watch if operation == "poll" else call.fetch and operation == "sync"
        item_count = len(call.acks) + len(call.seen) + len(recipients)
        return Needs(
            who.bridge,
            who.peer,
            is_quick=item_count <= _QUICK_ITEMS and len(call.envelope or b"") <= SMALL_BYTES,
            nonce=nonce_key(operation, who),
            messages=messages,
            acknowledged=[ack.id for ack in call.acks],
            recipients=recipients,
            fetch_after=(0, 0) if fetches else None,
        )

    def needs_of_poll(self, poll: Poll) -> Needs:
        """Return what `advance_poll` is going to read. It does not use the storage."""
        watched = self._peers_named(poll.bridge, ()) if poll.watching else []
        return Needs(
            poll.bridge,
            poll.peer,
            is_quick=len(watched) <= _QUICK_ITEMS and not poll.more,
            is_read_only=True,
            recipients=watched,
            fetch_after=None if poll.watching else (poll.mail_seq, poll.receipt_seq),
        )

    def _peers_named(self, bridge: str, about: tuple[str, ...]) -> list[str]:
        roster = self._rosters.cached(bridge)
        return peers_named(roster, about) if roster else []

    def record_refused(self, operation: str, who: Credentials, upload_bytes: int = 0) -> None:
        """Use up an authenticated request that was refused, or a copy could succeed once the cause had passed."""
        with self._transaction(who.bridge, who.peer) as (_, queues):
            self._replays.record(operation, who, queues.now, upload_bytes)

    def sync(self, who: Credentials, call: Call, room: int | None = None) -> Update:
        """Apply the caller's acknowledgements, and return what it asks for.

        `room`, here and for polls, is how many bytes of mail the reply may have. None is a full page.
        """
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("sync", who, queues.now)
            self._record_contact(roster, queues, who, call)
            return self._updates.update_for(roster, who.peer, call, room=room)

    def full_page(self, who: Credentials, call: Call) -> Update:
        """Make the reply to a `sync` again, with room for a full page. `sync` has admitted the request."""
        with self._transaction(who.bridge, who.peer) as (roster, _):
            return self._updates.update_for(roster, who.peer, call)

    def append(self, who: Credentials, call: Call) -> Update:
        """Add roster entries: the caller's new ones, or those that a restored relay has lost."""
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("append", who, queues.now, sum(map(len, call.entries)))
            self._record_contact(roster, queues, who, call)
            if roster.ending(who.peer) is None:
                for entry in _own_last_entries(who.peer, call.entries):
                    if entry.hash not in roster.numbers:
                        _check_depth(entry)
                roster = self._add_entries(roster, queues, call.entries)
            return self._updates.update_for(roster, who.peer, call, room=0)

    def send(self, who: Credentials, call: Call, verified: Verified | None = None) -> Update:
        """Queue an envelope, once however often it is sent.

        The reply has no `seq` if the caller has to catch up with the roster and send it again.
        """
        if call.envelope is None:
            raise malformed("`send` takes an envelope")
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("send", who, queues.now, len(call.envelope))
            self._record_contact(roster, queues, who, call)
            update = self._updates.update_for(roster, who.peer, call._replace(fetch=False) if call.fetch else call)
            if update.forgotten:
                return update
            if verified and verified.roster is roster:
                header = verified.header
            elif envelope.head_of(call.envelope) in roster.numbers:
                header = envelope.verify(call.envelope, roster)
            else:
                return update
            if header.sender != who.peer:
                raise forged("an envelope that is not the caller's")
            seq = self._store.seq_of(who.bridge, header.id)
            if seq is None:
                if not _is_addressed_correctly(header, roster):
                    return update
                if any(len(call.wraps.get(peer, b"")) != WRAP_BYTES for peer in (*header.to, *header.observers)):
                    raise malformed("a recipient has no wrap")
                seq = queues.accept(header, call.envelope, call.wraps)
            addressees = () if roster.ending(who.peer) else self._updates.presence(who.bridge, header.to)
            receipts = self._updates.receipts(header)
            return update._replace(seq=seq, receipts=receipts, presence=update.presence + addressees)

    def open_poll(self, who: Credentials, call: Call, room: int | None = None) -> tuple[Poll, Update]:
        """Start a poll, and return it with its first update."""
        poll = Poll(who, call)
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("poll", who, queues.now)
            # Always record the time: the nonce is a write anyway, and the coordinator needs a trace of a listener
            # that dies at once.
            self._record_contact(roster, queues, who, call, seen_step=-1)
            wanted = call._replace(fetch=not call.watch, presence=call.presence or call.watch)
            first = self._updates.update_for(roster, who.peer, wanted, poll, room)
            if poll.listener_name:
                self._store.set_listener(who.bridge, poll.listener_name, poll.id)
                queues.presence_changed = True
            return poll, first

    def advance_poll(self, poll: Poll, room: int | None = None, *, promised: bool = False) -> Update | None:
        """Return what has happened since the poll's last update, or None if nothing has and none is `promised`."""
        with self._transaction(poll.bridge, poll.peer) as (roster, _):
            if len(roster) < poll.roster_length:
                raise Invalid("unknown_bridge", "The storage has been restored, so the peer has to ask afresh.")
            wanted = Call(roster=poll.roster_length, fetch=not poll.watching, presence=poll.watching)
            update = self._updates.update_for(roster, poll.peer, wanted, poll, room)
        has_news = update.entries or update.mail or update.receipts
        return update if has_news or promised else None

    def close_poll(self, poll: Poll) -> None:
        """Record that a poll has ended, so that its peer no longer counts as listening through it."""
        if poll.listener_name:
            self._store.clear_listener(poll.bridge, poll.listener_name, poll.id)
        with self._transaction(poll.bridge, poll.peer) as (_, queues):
            queues.presence_changed = poll.listener_name is not None
            activity = self._store.activity(poll.bridge, poll.peer)
            if not poll.unattended and self.now() - (activity.seen_at or 0) > _SEEN_STEP_MS:
                self._store.set_activity(poll.bridge, poll.peer, activity._replace(seen_at=self.now()))

    # Operations on blobs. These keep the rows, and `BlobRequests` moves the chunks.

    def blob_request(self, operation: str, who: Credentials, call: Call) -> Update:
        """Admit and judge one of the four operations. With no blob, it only shows that this relay has them."""
        chunks = call.blob.chunks if call.blob else ()
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit(operation, who, queues.now, sum(map(len, chunks)))
            blobs = self._blobs(roster)
            rules = {
                "blob_offer": blobs.offer,
                "blob_put": blobs.admit_chunks,
                "blob_get": blobs.for_reader,
                "blob_release": blobs.release,
            }
            status = rules[operation](who.peer, call.blob) if call.blob else None
            # The reply's roster is the first entry, so that a peer which has gone learns nothing of later ones.
            return Update(1, roster.hashes[0], blob=status)

    def blob_written(self, who: Credentials, call: BlobCall) -> BlobStatus:
        with self._transaction(who.bridge, who.peer) as (roster, _):
            return self._blobs(roster).note_written(who.peer, call)

    def blob_lost(self, who: Credentials, call: BlobCall) -> BlobStatus:
        with self._transaction(who.bridge, who.peer) as (roster, _):
            return self._blobs(roster).note_lost(call)

    def _blobs(self, roster: Roster) -> Blobs:
        return Blobs(self._store, roster, self._quota, self.now())

    # Upkeep.

    def write_entry(self, bridge: str, write: Callable[[Roster], bytes | None]) -> None:
        """Add the entry that `write` makes from the roster, if it makes one.

        The host calls this on its own relay's storage. The entry is judged like any other.
        """
        with self._transaction(bridge) as (roster, queues):
            raw = write(roster) if roster else None
            if raw:
                self._add_entries(roster, queues, [raw])

    def restore_entries(self, bridge: str, entries: Sequence[bytes]) -> None:
        """Add what the storage lacks of the host's whole roster. The host calls this while its own relay is stopped."""
        with self._transaction(bridge) as (roster, queues):
            self._add_entries(roster, queues, entries[len(roster) :])

    def roster_grew(self, roster: Roster) -> None:
        """Let a subclass act on new entries, in the transaction that has added them."""

    def prune(self, bridge: str) -> bool:
        """Delete some of a bridge's old records, or all of a long-closed bridge. Return whether there is more to do."""
        now = self.now()
        with self._store.transaction(bridge):
            closed_at = self._store.holding(bridge).closed_at
            if closed_at and now - closed_at > limits.RECEIPT_LIFE_MS:
                self._store.purge(bridge)
                self._rosters.forget(bridge)
                self._replays.forget(bridge)
                return False
            self._store.blobs.forget(bridge, now - limits.BLOB_LIFE_MS)
            return self._store.prune(bridge, now - limits.RECEIPT_LIFE_MS, now - RECORD_LIFE_MS)

    def is_needed(self) -> bool:
        """Return whether any bridge is open, or was just closed and has a peer that is yet to fetch everything."""
        for bridge, holding in self._store.bridges().items():
            if holding.closed_at is None:
                return True
            if self.now() - holding.closed_at < limits.DRAIN_MS and not self._is_drained(bridge):
                return True
        return False

    def _is_drained(self, bridge: str) -> bool:
        """Return whether every peer has the whole roster and all of its mail and files."""
        roster = self._rosters.get(bridge)
        for member in roster.present:
            has_whole_roster = self._store.activity(bridge, member.id).roster == len(roster)
            if not has_whole_roster or self._queued(bridge, member.id):
                return False
        return not self._store.blobs.open_in(bridge)

    @contextmanager
    def _transaction(self, bridge: str, peer: str | None = None) -> Iterator[tuple[Roster, Queues]]:
        """Lock a bridge, yield its roster and queues, and announce what the block has changed."""
        with self._store.transaction(bridge):
            queues = Queues(self._store, bridge, self._quota, self._now_us())
            yield self._rosters.get(bridge, peer), queues
            if queues.to_wake or queues.presence_changed:
                self._store.announce(News(bridge, queues.to_wake, queues.presence_changed))

    def _new_roster(self, call: Call) -> Roster:
        """Return the roster that a `create` starts, or refuse a caller that has no proof of the relay's token."""
        roster = Roster().extend(_only_entry(call))
        if not request.proves_creation(self._token, roster.bridge_id, call.proof or b""):
            raise Invalid("not_allowed", "This relay takes only its operator's bridges.")
        return roster

    def _find_invitation(self, call: Call) -> tuple[str, str]:
        """Return the bridge that the call's locator invites to, and that locator."""
        bridge = self._store.bridge_of(call.locator) if call.locator else None
        if bridge is None or call.locator is None:
            raise code_refusal("code_wrong")
        return bridge, call.locator

    def _add_entries(self, roster: Roster, queues: Queues, entries: Iterable[bytes]) -> Roster:
        """Judge and store each entry that the roster lacks, and return the longer roster."""
        length = len(roster)
        for raw in entries:
            before = roster
            roster = before.extend(raw)
            if roster is before:
                continue
            entry = Entry(raw)
            # A full bridge can still be left and closed.
            if entry.n >= self._quota.entries and entry.kind not in ("left", "kicked", "closed"):
                raise over_quota()
            locator = entry.locator if entry.kind == "invited" else None
            self._store.add_entry(roster.bridge_id, entry.n, queues.next_seq(), raw, locator)
            if entry.kind in ("left", "kicked"):
                queues.fail_all(entry.subject)
                self._blobs(roster).forget_peer(entry.subject)
            elif entry.kind == "closed":
                self._store.mark_closed(roster.bridge_id, queues.now)
            queues.to_wake.update(member.id for member in before.present)
        if len(roster) > length:
            self.roster_grew(roster)
        return roster

    def _record_contact(
        self, roster: Roster, queues: Queues, who: Credentials, call: Call, seen_step: int = _SEEN_STEP_MS
    ) -> None:
        """Apply what any call reports: its acknowledgements, the receipts that it has seen and its roster's length."""
        if not roster.is_present(who.peer):
            return
        first_reads = [queues.acknowledge(who.peer, ack) for ack in call.acks]
        has_read = any(first_reads)
        for receipt in call.seen:
            self._store.clear_news(who.bridge, who.peer, receipt)
        old = self._store.activity(who.bridge, who.peer)
        roster_length = max(old.roster, min(call.roster, len(roster)))
        woke_at = queues.now if has_read else old.woke_at
        has_changed = roster_length != old.roster or woke_at != old.woke_at
        is_due = queues.now - (old.seen_at or 0) > seen_step
        is_seen = (has_read or not call.unattended) and (has_changed or is_due)
        if not is_seen and not has_changed:
            return
        new = Activity(queues.now if is_seen else old.seen_at, woke_at, roster_length, old.dropped)
        self._store.set_activity(who.bridge, who.peer, new)
        queues.presence_changed = True

    def _queued(self, bridge: str, peer: str) -> int:
        return sum(used.messages for used in mail_usage(self._store, bridge, peer).values())


def _only_entry(call: Call) -> bytes:
    if len(call.entries) != 1:
        raise malformed("this operation takes one roster entry")
    return call.entries[0]


def _check_depth(entry: Entry) -> None:
    """Refuse a new entry that peers of version 0.1.0 may be unable to read, which would lock them out for good."""
    if entry.is_too_deep:
        raise malformed(f"a roster entry nested deeper than the limit of {limits.JSON_DEPTH}")


def _own_last_entries(peer: str, entries: Sequence[bytes]) -> Iterator[Entry]:
    """Yield the entries that may be new. One that another peer brings, or has built on, is mending a restored relay."""
    return takewhile(lambda entry: entry.author == peer, map(Entry, reversed(entries)))


def _is_addressed_correctly(header: Header, roster: Roster) -> bool:
    """Return whether an envelope's sender, addressees and observers are still right for the roster as it is now."""
    if roster.ending(header.sender) or not all(map(roster.is_present, header.to)):
        return False
    return set(header.observers) == set(roster.observers(header.sender, header.to))
