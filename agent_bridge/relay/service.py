"""What the relay does, apart from HTTP. Each operation is one transaction, whose news goes out on its commit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from agent_bridge.protocol import envelope, limits, request
from agent_bridge.protocol.errors import Invalid, forged, malformed
from agent_bridge.protocol.keys import WRAP_BYTES
from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.roster import Entry, Roster, code_refusal
from agent_bridge.protocol.wire import Call, Presence, Update
from agent_bridge.system import clock

from .polls import Poll
from .queues import Queues, Quota, mail_usage, over_quota
from .replays import RECORD_LIFE_MS, ReplayGuard
from .store import News, Store

# A request that changes nothing else is worth a synced write only this often.
_SEEN_STEP_MS = 10_000


class Relay:
    def __init__(
        self, store: Store, token: str, *, quota: Quota | None = None, now_us: Callable[[], int] = clock.now_us
    ) -> None:
        self._store, self._token, self._quota, self._now_us = store, token, quota or Quota(), now_us
        self._rosters: dict[str, tuple[Roster, int]] = {}
        """Each with the seq of its last entry, by which it is known to be what the storage holds."""
        self._replays = ReplayGuard(store)

    def now(self) -> int:
        return self._now_us() // 1000

    # Operations that anyone may call. What they carry proves itself.

    def bridge_for(self, operation: str, call: Call) -> str:
        """Which bridge one of these is about. It takes no lock."""
        return self._founded(call).bridge_id if operation == "create" else self._invited_to(call)[0]

    def create(self, call: Call) -> Update:
        roster = self._founded(call)
        with self._transaction(roster.bridge_id) as (known, queues):
            if not known:
                if self._store.totals()[0] >= self._quota.bridges:
                    raise over_quota()
                _check_depth(Entry(call.entries[0]))
                self._add_entries(known, queues, call.entries)
            return self._roster_page(roster, 0)

    def lookup(self, call: Call) -> Update:
        bridge, locator = self._invited_to(call)
        with self._transaction(bridge) as (roster, _):
            roster.invites[locator].check(self.now())
            return self._roster_page(roster, call.roster)

    def join(self, call: Call) -> Update:
        bridge, locator = self._invited_to(call)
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
            # No further, or a replay of this request would show the roster for ever.
            page = self._roster_page(roster, call.roster, entry.n + 1)
            return page._replace(proof=request.admission_proof(self._token, entry.hash))

    # Operations for peers.

    def knows(self, who: Credentials) -> bool:
        """Whether `authenticate` can do without the storage. A peer's keys never change."""
        return who.bridge in self._rosters and who.peer in self._rosters[who.bridge][0].members

    def authenticate(self, operation: str, who: Credentials) -> None:
        cached = self._rosters.get(who.bridge)
        roster = cached[0] if cached and who.peer in cached[0].members else self._roster(who.bridge, who.peer)
        who.verify(operation, roster.members[who.peer].keys.sign)

    def record_refused(self, operation: str, who: Credentials, upload_bytes: int = 0) -> None:
        """Use up an authenticated request that was refused, or a copy could succeed once the cause had passed."""
        with self._transaction(who.bridge, who.peer) as (_, queues):
            self._replays.record(operation, who, queues.now, upload_bytes)

    def sync(self, who: Credentials, call: Call, room: int | None = None) -> Update:
        """`room`, here and for polls, is how many bytes of mail the reply may have. None is a full page."""
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("sync", who, queues.now)
            self._take_reports(roster, queues, who, call)
            return self._update(roster, who.peer, call, room=room)

    def full_page(self, who: Credentials, call: Call) -> Update:
        """Make the reply to a `sync` again, with room for a full page. `sync` has admitted the request."""
        with self._transaction(who.bridge, who.peer) as (roster, _):
            return self._update(roster, who.peer, call)

    def append(self, who: Credentials, call: Call) -> Update:
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("append", who, queues.now, sum(map(len, call.entries)))
            self._take_reports(roster, queues, who, call)
            if roster.ending(who.peer) is None:
                for entry in _own_last_entries(who.peer, call.entries):
                    if entry.hash not in roster.numbers:
                        _check_depth(entry)
                roster = self._add_entries(roster, queues, call.entries)
            return self._update(roster, who.peer, call, room=0)

    def send(self, who: Credentials, call: Call) -> Update:
        if call.envelope is None:
            raise malformed("`send` takes an envelope")
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("send", who, queues.now, len(call.envelope))
            self._take_reports(roster, queues, who, call)
            update = self._update(roster, who.peer, call._replace(fetch=False))
            if update.forgotten or envelope.head_of(call.envelope) not in roster.numbers:
                return update
            header = envelope.verify(call.envelope, roster)
            if header.sender != who.peer:
                raise forged("an envelope that is not the caller's")
            seq = self._store.seq_of(who.bridge, header.id)
            if seq is None:
                if (
                    roster.ending(who.peer)
                    or not all(map(roster.is_present, header.to))
                    or set(header.observers) != set(roster.observers(who.peer, header.to))
                ):
                    return update
                if any(len(call.wraps.get(p, b"")) != WRAP_BYTES for p in (*header.to, *header.observers)):
                    raise malformed("a recipient has no wrap")
                seq = queues.accept(header, call.envelope, call.wraps)
            receipts = filter(None, (self._store.receipt(who.bridge, header.id, peer) for peer in header.to))
            return update._replace(
                seq=seq,
                receipts=tuple(receipt for receipt, _ in receipts),
                presence=() if roster.ending(who.peer) else self._presence(who.bridge, header.to),
            )

    def open_poll(self, who: Credentials, call: Call, room: int | None = None) -> tuple[Poll, Update]:
        poll = Poll(who, call)
        with self._transaction(who.bridge, who.peer) as (roster, queues):
            self._replays.admit("poll", who, queues.now)
            # The nonce is a write anyway. A listener that dies at once has to leave a trace, for the coordinator.
            self._take_reports(roster, queues, who, call, seen_step=-1)
            wanted = call._replace(fetch=not call.watch, presence=call.presence or call.watch)
            first = self._update(roster, who.peer, wanted, poll, room)
            if poll.listening:
                self._store.set_listener(who.bridge, who.peer, poll.id)
            return poll, first

    def advance_poll(self, poll: Poll, room: int | None = None, *, promised: bool = False) -> Update | None:
        """What has happened since the poll's last update, if anything has or an update is `promised`."""
        with self._transaction(poll.bridge, poll.peer) as (roster, _):
            if len(roster) < poll.roster:
                raise Invalid("unknown_bridge", "The storage has been restored, so the peer has to ask afresh.")
            wanted = Call(roster=poll.roster, fetch=not poll.watching, presence=poll.watching)
            update = self._update(roster, poll.peer, wanted, poll, room)
        return update if update.entries or update.mail or update.receipts or promised else None

    def close_poll(self, poll: Poll) -> None:
        self._store.clear_listener(poll.bridge, poll.peer, poll.id)
        with self._transaction(poll.bridge, poll.peer) as (_, queues):
            activity, queues.presence_changed = self._store.activity(poll.bridge, poll.peer), poll.listening
            if self.now() - (activity.seen_at or 0) > _SEEN_STEP_MS:
                self._store.set_activity(poll.bridge, poll.peer, activity._replace(seen_at=self.now()))

    # Upkeep.

    def write_entry(self, bridge: str, write: Callable[[Roster], bytes | None]) -> None:
        """For the host, on its own relay's storage. The entry is judged like any other."""
        with self._transaction(bridge) as (roster, queues):
            raw = write(roster) if roster else None
            if raw:
                self._add_entries(roster, queues, [raw])

    def restore_entries(self, bridge: str, entries: Sequence[bytes]) -> None:
        """For the host, on its own stopped relay's storage: add what it lacks of the host's whole roster."""
        with self._transaction(bridge) as (roster, queues):
            self._add_entries(roster, queues, entries[len(roster) :])

    def roster_grew(self, roster: Roster) -> None:
        """Is called in the transaction that has added entries, for a subclass to act on."""

    def prune(self, bridge: str) -> bool:
        """A little at a time. Returns whether there is more to do."""
        now, store = self.now(), self._store
        with store.transaction(bridge):
            if now - (store.holding(bridge).closed_at or now) > limits.RECEIPT_LIFE_MS:
                store.purge(bridge)
                self._rosters.pop(bridge, None)
                self._replays.forget(bridge)
                return False
            return store.prune(bridge, now - limits.RECEIPT_LIFE_MS, now - RECORD_LIFE_MS)

    def is_needed(self) -> bool:
        """Whether any bridge is open, or was just closed and has a peer that is yet to fetch everything."""
        return any(
            held.closed_at is None or (self.now() - held.closed_at < limits.DRAIN_MS and not self._is_drained(bridge))
            for bridge, held in self._store.bridges().items()
        )

    def _is_drained(self, bridge: str) -> bool:
        roster = self._roster(bridge)
        return all(
            self._store.activity(bridge, member.id).roster == len(roster) and not self._queued(bridge, member.id)
            for member in roster.present
        )

    def _roster(self, bridge: str, peer: str | None = None) -> Roster:
        """Another process may have added to it, and a restore or a failed commit taken from it."""
        roster, seq = self._rosters.get(bridge) or (Roster(), 0)
        if self._store.last_entry(bridge) != (len(roster) - 1, seq):
            stored = self._store.entries(bridge, max(0, len(roster) - 1))
            if roster and [one for one, _ in stored[:1]] == [seq]:
                roster = roster.replay(raw for _, raw in stored[1:])
            else:
                stored = self._store.entries(bridge, 0)
                roster = Roster().replay(raw for _, raw in stored)
            if stored:
                self._rosters[bridge] = roster, stored[-1][0]
            else:
                self._rosters.pop(bridge, None)
        if peer and not roster:
            raise Invalid("unknown_bridge", "This relay does not hold that bridge.")
        if peer and peer not in roster.members:
            raise Invalid("unknown_peer", "That peer is not in this relay's roster.")
        return roster

    @contextmanager
    def _transaction(self, bridge: str, peer: str | None = None) -> Iterator[tuple[Roster, Queues]]:
        with self._store.transaction(bridge):
            queues = Queues(self._store, bridge, self._quota, self._now_us())
            yield self._roster(bridge, peer), queues
            if queues.to_wake or queues.presence_changed:
                self._store.announce(News(bridge, queues.to_wake, queues.presence_changed))

    def _founded(self, call: Call) -> Roster:
        roster = Roster().extend(_only_entry(call))
        if not request.proves_creation(self._token, roster.bridge_id, call.proof or b""):
            raise Invalid("not_allowed", "This relay takes only its operator's bridges.")
        return roster

    def _invited_to(self, call: Call) -> tuple[str, str]:
        bridge = self._store.bridge_of(call.locator) if call.locator else None
        if bridge is None or call.locator is None:
            raise code_refusal("code_wrong")
        return bridge, call.locator

    def _add_entries(self, roster: Roster, queues: Queues, entries: Iterable[bytes]) -> Roster:
        length = len(roster)
        for raw in entries:
            before, roster = roster, roster.extend(raw)
            if roster is before:
                continue
            entry = Entry(raw)
            # A full bridge can still be left and closed.
            if entry.n >= self._quota.entries and entry.kind not in ("left", "kicked", "closed"):
                raise over_quota()
            locator = entry.locator if entry.kind == "invited" else None
            self._store.add_entry(roster.bridge_id, entry.n, queues.next_seq(), raw, locator)
            if entry.kind in ("left", "kicked"):
                queues.empty(entry.subject)
            elif entry.kind == "closed":
                self._store.mark_closed(roster.bridge_id, queues.now)
            queues.to_wake.update(member.id for member in before.present)
        if len(roster) > length:
            self.roster_grew(roster)
        return roster

    def _take_reports(
        self, roster: Roster, queues: Queues, who: Credentials, call: Call, seen_step: int = _SEEN_STEP_MS
    ) -> None:
        if not roster.is_present(who.peer):
            return
        first_reads = [queues.acknowledge(who.peer, ack) for ack in call.acks]
        for receipt in call.seen:
            self._store.clear_news(who.bridge, who.peer, receipt)
        old = self._store.activity(who.bridge, who.peer)
        new = old._replace(
            roster=max(old.roster, min(call.roster, len(roster))),
            woke_at=queues.now if any(first_reads) else old.woke_at,
        )
        if new != old or queues.now - (old.seen_at or 0) > seen_step:
            self._store.set_activity(who.bridge, who.peer, new._replace(seen_at=queues.now))
            queues.presence_changed = True

    def _roster_page(self, roster: Roster, start: int, length: int | None = None) -> Update:
        length = length or len(roster)
        wanted = max(0, min(length - start, limits.PAGE_ITEMS))
        entries = tuple(self._store.entries(roster.bridge_id, start, wanted)) if wanted else ()
        return Update(length, roster.hashes[length - 1], entries, more=start + wanted < length)

    def _update(
        self, roster: Roster, peer: str, call: Call, poll: Poll | None = None, room: int | None = None
    ) -> Update:
        bridge, gone = roster.bridge_id, roster.members[peer].gone
        # One who has gone learns that, and nothing that happened afterwards.
        update = self._roster_page(roster, call.roster, None if gone is None else gone + 1)
        if gone is None:
            update = update._replace(
                forgotten=call.expects is not None and self._store.seq_of(bridge, call.expects) is None,
                presence=self._presence(bridge, _meant(roster, call.about)) if call.presence else (),
            )
        news = []
        # Mail waits for the last page of entries, which the reader needs in order to verify it.
        if call.fetch and gone is None and not update.more:
            mail, more = self._store.queue(bridge, peer, poll.mail if poll else 0, room)
            news = self._store.news(bridge, peer, poll.news if poll else 0)
            update = update._replace(
                mail=tuple(mail),
                receipts=tuple(receipt for _, receipt in news),
                dropped=self._store.activity(bridge, peer).dropped,
                more=more or len(news) == limits.PAGE_ITEMS,
            )
        if poll:
            poll.passed(update, news[-1][0] if news else None)
            if roster.ending(peer) and not update.more:
                poll.over = True
        return update

    def _presence(self, bridge: str, peers: Sequence[str]) -> tuple[Presence, ...]:
        def ago(moment: int | None) -> int | None:
            return None if moment is None else max(0, self.now() - moment)

        found, listeners = [], self._store.listeners(bridge, peers)
        for peer in peers:
            activity = self._store.activity(bridge, peer)
            listening = peer in listeners
            seen_ago = 0 if listening else ago(activity.seen_at)
            usage = mail_usage(self._store, bridge, peer).values()
            queued, fullness = sum(used.messages for used in usage), self._quota.fullness(usage)
            found.append(Presence(peer, listening, seen_ago, ago(activity.woke_at), queued, fullness))
        return tuple(found)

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


def _meant(roster: Roster, about: tuple[str, ...]) -> list[str]:
    return [m.id for m in roster.present if not about or m.role in about or m.id.startswith(about)]
