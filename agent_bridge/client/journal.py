"""A peer's SQLite file: its settings, its roster and the messages that it holds."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.protocol import body, crypto
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import clock
from agent_bridge.system.database import Database

from .schema import MIGRATIONS


class StoredFile(NamedTuple):
    name: str
    size: int
    sha256: str
    path: str
    """Relative to the state folder, which may be moved."""
    executable: bool
    trusted: bool


class Journal:
    def __init__(self, path: Path) -> None:
        self.db = Database(path)
        self.db.migrate("client", MIGRATIONS)
        self.db.define("has_words", _has_words)
        self._roster = Roster()
        self._last_entry = b""

    def get(self, key: str) -> Any:
        return self.db.value("SELECT value FROM settings WHERE key = ?", key)

    def set(self, key: str, value: str | int | None) -> None:
        # Looking first spares a synced write.
        if self.get(key) != value:
            self.db.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    def clock_offset(self) -> int:
        """How many milliseconds the relay's clock is ahead of this one. It is learnt once that passes 5 minutes."""
        return int(self.get("clock_offset") or 0)

    def now_for_peers(self) -> int:
        """Return the time to count from in what is sent.

        By a clock that is behind, an expiry or a due time would arrive already past, so the relay's is used. A clock
        that is ahead only makes them later, and is left alone, since the relay's may be the wrong one.
        """
        return clock.bounded(clock.now_ms() + max(0, self.clock_offset()))

    def roster(self) -> Roster:
        with self.db.reading():
            stored = self.entries(max(0, len(self._roster) - 1))
            if self._roster and stored[:1] == [self._last_entry]:
                self._roster = self._roster.replay(stored[1:])
            else:
                # The first look, or one after a rollback took entries away.
                stored = self.entries(0)
                self._roster = Roster().replay(stored)
            self._last_entry = stored[-1] if stored else b""
            return self._roster

    def entries(self, start: int, most: int = -1) -> list[bytes]:
        return self.db.column("SELECT raw FROM entries WHERE n >= ? ORDER BY n LIMIT ?", start, most)

    def entries_with_seq(self, start: int) -> list[tuple[int, bytes]]:
        """The host's own first entry has no seq, and is given 0."""
        rows = self.db.rows("SELECT seq, raw FROM entries WHERE n >= ? ORDER BY n", start)
        return [(row["seq"] or 0, row["raw"]) for row in rows]

    def add_entry(self, n: int, seq: int | None, raw: bytes) -> None:
        self.db.insert("entries", n=n, seq=seq, raw=raw)

    def message(self, message_id: str) -> sqlite3.Row | None:
        return self.db.row("SELECT * FROM messages WHERE id = ?", message_id)

    def state_of(self, message_id: str) -> str | None:
        state: str | None = self.db.value("SELECT state FROM messages WHERE id = ?", message_id)
        return state

    def add_message(
        self,
        message_id: str,
        content: Content,
        *,
        direction: str,
        sender: str | None,
        to: Sequence[str],
        state: str,
        wakes: bool,
        origin: str = "peer",
        seq: int | None = None,
        files: Iterable[StoredFile] = (),
        claim: str | None = None,
        derived: bool = False,
    ) -> bool:
        """False if the journal has it already."""
        latest = self.db.value("SELECT max(rank) FROM messages") or 0
        return self.db.insert(
            "messages",
            id=message_id,
            seq=seq,
            rank=seq or (max(latest, clock.now_us()) if direction == "out" else latest),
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
        """A message from the bridge itself. However often one `event` is seen, it gives one notice."""
        thread = about and self.db.value("SELECT thread FROM messages WHERE id = ?", about)
        self.add_message(
            self.derived_id(event),
            Content(kind, text, clock.now_ms(), thread=thread, reply_to=about),
            origin="bridge",
            direction="in",
            sender=None,
            to=[self.get("peer")],
            state="read" if read else "delivered",
            wakes=wakes,
            seq=seq,
        )

    def add_derived(self, event: str, content: Content, sender: str, to: str, show: str) -> bool:
        """Tell of a peer's hidden message, once for each `event`. `show` is `wake`, `quiet` or `log`."""
        is_mail = show != "log"
        return self.add_message(
            self.derived_id(event),
            content,
            direction="in" if is_mail else "copy",
            sender=sender,
            to=[self.get("peer") if is_mail else to],
            state="delivered",
            wakes=show == "wake",
            derived=True,
        )

    def derived_id(self, event: str) -> str:
        return "msg_" + base32(crypto.digest("notice", self.get("peer"), event), 20)

    def hidden_since(self, kind: str, position: int, most: int = -1) -> list[sqlite3.Row]:
        """The messages of this type that are for programs, in the order in which they were stored."""
        sql = "SELECT * FROM messages WHERE hidden AND type = ? AND position > ? ORDER BY position LIMIT ?"
        return self.db.rows(sql, kind, position, most)

    def mark_read(self, message_ids: Iterable[str]) -> None:
        with self.db.transaction():
            for message_id in message_ids:
                self.db.run(
                    "UPDATE messages SET state = 'read', read_at = ?, report_due = origin = 'peer' AND NOT hidden"
                    " WHERE id = ? AND direction = 'in' AND state = 'delivered'",
                    clock.now_ms(),
                    message_id,
                )

    def mark_unread(self, message_ids: Iterable[str]) -> None:
        """For mail that turns out not to have reached the agent."""
        with self.db.transaction():
            for message_id in message_ids:
                self.db.run("UPDATE messages SET state = 'delivered' WHERE id = ? AND state = 'read'", message_id)

    def note_peer(self, peer: str, *, seen_at: int | None = None, version: str | None = None) -> None:
        self.db.run(
            "INSERT INTO peers (peer, seen_at, version) VALUES (?, ?, ?) ON CONFLICT (peer) DO UPDATE SET"
            " seen_at = nullif(max(ifnull(seen_at, 0), ifnull(excluded.seen_at, 0)), 0),"
            " version = ifnull(excluded.version, version)",
            peer,
            seen_at,
            version,
        )


def _has_words(words: str, heading: str, text: str, attachments: str) -> bool:
    """Most JSON writers turn `é` into an escape, so a JSON body is searched both as written and as it reads."""
    parts = [heading, text, *(file["name"] for file in (json.loads(attachments) if attachments != "[]" else ()))]
    if "\\" in text and body.is_json(text):
        parts.append(json.dumps(body.value(text), ensure_ascii=False))
    folded = " ".join(parts).casefold()
    return all(word in folded for word in words.split())
