"""Adding messages, finding them by id or type, and marking them."""

import json
from collections.abc import Iterable, Sequence

from agent_bridge.client.storage.peer_state import PeerState
from agent_bridge.client.storage.rows import StoredFile, StoredMessage, Visibility
from agent_bridge.protocol import body, crypto
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.message import Content
from agent_bridge.states import Direction, MessageState, Origin
from agent_bridge.system import clock
from agent_bridge.system.database import Database

# The claim of a request whose replies nobody wants any more. They are history, not mail.
SETTLED = "settled"
_AMONG = "id IN (SELECT value FROM json_each(?))"
_AWAITS_RETURN = "direction = 'out' AND recipients IS sender AND read_at IS NULL"


class MessagesTable:
    """Stores every message that this peer has sent, received or been given a copy of."""

    def __init__(self, db: Database, state: PeerState) -> None:
        self._db = db
        self._state = state

    def add(
        self,
        message_id: str,
        content: Content,
        *,
        direction: Direction,
        sender: str | None,
        to: Sequence[str],
        state: MessageState,
        wakes: bool,
        origin: Origin = Origin.PEER,
        seq: int | None = None,
        rank: int | None = None,
        files: Iterable[StoredFile] = (),
        claim: str | None = None,
        derived: bool = False,
    ) -> bool:
        """Store a message. Returns False if the journal has it already."""
        return self._db.insert(
            "messages",
            id=message_id,
            seq=seq,
            rank=rank or seq or self._rank_without_seq(direction),
            origin=origin,
            direction=direction,
            sender=sender,
            recipients=" ".join(to),
            type=content.type,
            thread=content.thread,
            reply_to=content.reply_to,
            sent_at=content.sent_at,
            stored_at=clock.now_ms(),
            expires_at=content.expires_at,
            state=state,
            wakes=wakes,
            hidden=content.hidden,
            claim=claim,
            derived=derived,
            is_json=body.is_json(content.body),
            attachments=json.dumps([file._asdict() for file in files]),
            fields=content.fields(),
            body=content.body,
        )

    def add_notice(
        self,
        event: str,
        kind: str,
        text: str,
        *,
        wakes: bool,
        seq: int | None = None,
        about: str | None = None,
        read: bool = False,
    ) -> None:
        """Store a message from the bridge itself. However often one `event` is seen, it gives one notice."""
        thread = about and self._db.value("SELECT thread FROM messages WHERE id = ?", about)
        self.add(
            self.derived_id(event),
            Content(kind, text, clock.now_ms(), thread=thread, reply_to=about),
            origin=Origin.BRIDGE,
            direction=Direction.IN,
            sender=None,
            to=[self._state.peer_id],
            state=MessageState.READ if read else MessageState.DELIVERED,
            wakes=wakes,
            seq=seq,
        )

    def withdraw_notice(self, event: str) -> None:
        """Take back a notice that has not been shown."""
        sql = "UPDATE messages SET state = 'read', retracted = 1 WHERE id = ? AND state = 'delivered'"
        self._db.run(sql, self.derived_id(event))

    def renew_notice(self, event: str, text: str) -> None:
        """Give a notice new words if it has not been shown, and put it back if it was withdrawn."""
        sql = "UPDATE messages SET state = 'delivered', retracted = 0, body = ? WHERE id = ?"
        self._db.run(f"{sql} AND (retracted OR state = 'delivered')", text, self.derived_id(event))

    def add_derived(self, event: str, content: Content, sender: str, to: str, visibility: Visibility) -> bool:
        """Store this peer's own wording of a hidden message. Returns False if that `event` has been told of."""
        is_mail = visibility is not Visibility.LOG
        return self.add(
            self.derived_id(event),
            content,
            direction=Direction.IN if is_mail else Direction.COPY,
            sender=sender,
            to=[self._state.peer_id if is_mail else to],
            state=MessageState.DELIVERED,
            wakes=visibility is Visibility.WAKE,
            derived=True,
        )

    def derived_id(self, event: str) -> str:
        """Return the id of the notice or derived message that tells of an event."""
        return "msg_" + base32(crypto.digest("notice", self._state.peer_id, event), 20)

    def get(self, message_id: str) -> StoredMessage | None:
        return next(iter(self._select("id = ?", message_id)), None)

    def with_ids(self, message_ids: Sequence[str]) -> list[StoredMessage]:
        """Return those of these messages that are stored, in the order given."""
        found = {message.id: message for message in self._select(_AMONG, json.dumps(message_ids))}
        return [found[message_id] for message_id in message_ids if message_id in found]

    def repeats_among(self, message_ids: Sequence[str]) -> set[str]:
        """Return those that are stored, apart from any from this peer to itself that has yet to come back."""
        sql = f"SELECT id FROM messages WHERE {_AMONG} AND NOT ({_AWAITS_RETURN})"
        return set(self._db.column(sql, json.dumps(message_ids)))

    def state_of(self, message_id: str) -> MessageState | None:
        state = self._db.value("SELECT state FROM messages WHERE id = ?", message_id)
        return None if state is None else MessageState(state)

    def relayed_or_failed(self, message_ids: Sequence[str]) -> list[StoredMessage]:
        """Return those of these messages that have a seq or have failed, in the order in which they were stored."""
        clauses = f"{_AMONG} AND (seq OR state = 'failed') ORDER BY position"
        return self._select(clauses, json.dumps(message_ids))

    def with_id_prefix(self, prefix: str, most: int) -> list[StoredMessage]:
        return self._select("id >= ? AND id < ? AND state != 'withheld' LIMIT ?", prefix, prefix + "~", most)

    def stored_after(self, position: int, most: int) -> list[StoredMessage]:
        return self._select("position > ? ORDER BY position LIMIT ?", position, most)

    def hidden_after(self, kind: str, position: int, most: int = -1) -> list[StoredMessage]:
        """Return the hidden messages of one type, in the order in which they were stored."""
        return self._select("hidden AND type = ? AND position > ? ORDER BY position LIMIT ?", kind, position, most)

    def latest_hidden_bodies(self, kind: str) -> dict[str, str]:
        """Return the body of each sender's latest hidden message of one type."""
        sql = "SELECT sender, body, max(position) FROM messages WHERE hidden AND type = ? GROUP BY sender"
        return {row["sender"]: row["body"] for row in self._db.rows(sql, kind)}

    def replies_to(self, message_id: str) -> list[StoredMessage]:
        return self._select("reply_to = ? ORDER BY rank, position", message_id)

    def reply_body(self, message_id: str, sender: str, kind: str) -> str | None:
        """Return the body of one peer's reply of one type, if it has made one."""
        # The plus keeps SQLite on the index by parent.
        sql = "SELECT body FROM messages WHERE reply_to = ? AND sender = ? AND +type = ?"
        text: str | None = self._db.value(sql, message_id, sender, kind)
        return text

    def set_files(self, message_id: str, files: Iterable[StoredFile]) -> None:
        listed = json.dumps([file._asdict() for file in files])
        self._db.run("UPDATE messages SET attachments = ? WHERE id = ?", listed, message_id)

    def set_claim(self, message_id: str, claim: str) -> None:
        """Name who awaits the replies to one of this peer's messages."""
        self._db.run("UPDATE messages SET claim = ? WHERE id = ? AND direction = 'out'", claim, message_id)

    def is_settled(self, message_id: str) -> bool:
        return bool(self._db.value("SELECT claim FROM messages WHERE id = ?", message_id) == SETTLED)

    def is_awaiting_return(self, message_id: str) -> bool:
        """Tell whether this is a message from this peer to itself that has not come back yet."""
        return self._db.row(f"SELECT 1 FROM messages WHERE id = ? AND {_AWAITS_RETURN}", message_id) is not None

    def mark_returned(self, message_id: str) -> None:
        self._db.run("UPDATE messages SET read_at = ? WHERE id = ?", clock.now_ms(), message_id)

    def mark_crossed(self, message_id: str) -> None:
        self._db.run("UPDATE messages SET crossed = 1 WHERE id = ?", message_id)

    def mark_retracted(self, message_id: str, sender: str) -> bool:
        """Keep a message from waking, if `sender` wrote it. Returns whether that changed anything."""
        sql = (
            "UPDATE messages SET retracted = 1, wakes = 0 WHERE id = ? AND sender = ? AND NOT retracted AND NOT hidden"
        )
        return self._db.run(sql, message_id, sender) > 0

    def withhold(self, message_id: str) -> None:
        self._db.run("UPDATE messages SET state = 'withheld', hidden = 1 WHERE id = ?", message_id)

    def rank_after_unread(self, seq: int, sender: str) -> int:
        """Return the seq, unless it would sort a message before unread mail that came earlier from the same sender.

        That happens if a page from before a relay's restore is stored after one from after it.
        """
        sql = (
            "SELECT max(rank) FROM messages INDEXED BY messages_unread"
            " WHERE direction = 'in' AND state = 'delivered' AND NOT hidden AND rank > ? AND sender = ?"
        )
        rank: int = self._db.value(sql, seq, sender) or seq
        return rank

    def _select(self, clauses: str, *values: object) -> list[StoredMessage]:
        rows = self._db.rows(f"SELECT * FROM messages WHERE {clauses}", *values)
        return list(map(StoredMessage.from_row, rows))

    def _rank_without_seq(self, direction: Direction) -> int:
        """Return a rank that sorts after what came before. The relay's seq is a time in microseconds."""
        latest: int = self._db.value("SELECT max(rank) FROM messages") or 0
        return max(latest, clock.now_us()) if direction == Direction.OUT else latest
