"""Reading from the storage what a reply tells a peer: roster entries, mail, receipts and presence."""

from collections.abc import Callable, Sequence

from agent_bridge.protocol import limits
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import Call, Presence, Receipt, Update

from .polls import Poll, daemon_name
from .queues import Quota, mail_usage
from .store import Store


class UpdateReader:
    """Builds a relay's replies. It owns nothing and writes no row. Call it inside the bridge's transaction."""

    def __init__(self, store: Store, quota: Quota, now_ms: Callable[[], int]) -> None:
        self._store = store
        self._quota = quota
        self._now_ms = now_ms

    def roster_page(self, roster: Roster, start: int, length: int | None = None) -> Update:
        """Return an update with one page of entries from number `start`, as if the roster ended at `length`."""
        length = length or len(roster)
        wanted = max(0, min(length - start, limits.PAGE_ITEMS))
        entries = tuple(self._store.entries(roster.bridge_id, start, wanted)) if wanted else ()
        return Update(length, roster.hashes[length - 1], entries, more=start + wanted < length)

    def update_for(
        self, roster: Roster, peer: str, call: Call, poll: Poll | None = None, room: int | None = None
    ) -> Update:
        """Return what a peer lacks and asks for. With a poll, start where its last update ended, and advance it."""
        bridge = roster.bridge_id
        gone = roster.members[peer].gone
        # A peer that has gone learns that, and nothing that happened afterwards.
        update = self.roster_page(roster, call.roster, None if gone is None else gone + 1)
        if gone is None and (call.expects is not None or call.presence):
            forgotten = call.expects is not None and self._store.seq_of(bridge, call.expects) is None
            presence = self.presence(bridge, peers_named(roster, call.about)) if call.presence else ()
            update = update._replace(forgotten=forgotten, presence=presence)
        last_receipt_seq = None
        # Mail waits for the last page of entries, which the reader needs in order to verify it.
        if call.fetch and gone is None and not update.more:
            mail, more = self._store.queue(bridge, peer, poll.mail_seq if poll else 0, room)
            news = self._store.news(bridge, peer, poll.receipt_seq if poll else 0)
            if news:
                last_receipt_seq, _ = news[-1]
            update = update._replace(
                mail=tuple(mail),
                receipts=tuple(receipt for _, receipt in news),
                dropped=self._store.activity(bridge, peer).dropped,
                more=more or len(news) == limits.PAGE_ITEMS,
            )
        if poll:
            poll.advance_past(update, last_receipt_seq)
            if roster.ending(peer) and not update.more:
                poll.over = True
        return update

    def receipts(self, header: Header) -> tuple[Receipt, ...]:
        """Return a message's receipt from each of its addressees."""
        receipts = []
        for peer in header.to:
            if stored := self._store.receipt(header.bridge, header.id, peer):
                receipt, _ = stored
                receipts.append(receipt)
        return tuple(receipts)

    def presence(self, bridge: str, peers: Sequence[str]) -> tuple[Presence, ...]:
        """Return what the relay has seen of each of these peers."""

        def ago(moment: int | None) -> int | None:
            return None if moment is None else max(0, self._now_ms() - moment)

        listeners = self._store.listeners(bridge, [*peers, *map(daemon_name, peers)])
        found = []
        for peer in peers:
            activity = self._store.activity(bridge, peer)
            listening = peer in listeners
            seen_ago = 0 if listening else ago(activity.seen_at)
            usage = mail_usage(self._store, bridge, peer).values()
            queued = sum(used.messages for used in usage)
            fullness = self._quota.fullness(usage)
            has_daemon = daemon_name(peer) in listeners
            found.append(Presence(peer, listening, seen_ago, ago(activity.woke_at), queued, fullness, has_daemon))
        return tuple(found)


def peers_named(roster: Roster, about: tuple[str, ...]) -> list[str]:
    """Return the ids of the present peers that `about` names by role or by the start of an id. Empty names all."""
    if not about:
        return [member.id for member in roster.present]
    return [member.id for member in roster.present if member.role in about or member.id.startswith(about)]
