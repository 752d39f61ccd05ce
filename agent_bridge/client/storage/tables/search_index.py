"""An index of every three characters in a long history, which tells a search the few messages worth reading.

Mail is stored without it, since indexing a message takes longer than storing it. The index follows in batches, and a
search reads whatever it does not yet cover. So a short history never has one, and it can be deleted at any time.
"""

from collections.abc import Callable, Iterator, Sequence

from agent_bridge.client.storage import search
from agent_bridge.client.storage.peer_state import Settings, SettingsTable, number
from agent_bridge.protocol.roster import Roster
from agent_bridge.system.database import Database

MIGRATIONS = (
    "CREATE VIRTUAL TABLE search_index USING fts5"
    " (text, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1')",
)
SEARCHED_COLUMNS = (
    "id || ' ' || type || ' ' || replace(type, '_', ' ') || ifnull(' #' || thread, ''), sender, body, attachments"
)
# A search simply reads this many, so a shorter history needs no index.
UNINDEXED_MESSAGES = 2000
# Reading or writing a batch holds up the journal's writers, so both are kept small.
_BATCH_MESSAGES = 1000
_BATCH_CHARACTERS = 150_000
_MOST_TRIGRAMS = 32
# Every search asks for this. It stands for a notice that may get new words, and a body too long to index quickly.
_ANYTHING = "\x01\x02\x03"
_IS_ALWAYS_READ = "(origin = 'bridge' AND type = 'held_up') OR length(CAST(body AS BLOB)) > 64000"


class _Progress(Settings):
    indexed_through = number("search_indexed")
    """The position of the last message that the index covers."""


class SearchIndex:
    """Owns the index's table, and the record of how far it has got."""

    def __init__(self, db: Database, settings: SettingsTable, roster: Callable[[], Roster]) -> None:
        self._db = db
        self._progress = _Progress(settings)
        self._roster = roster

    def is_behind(self) -> bool:
        return self._last_position() - self._progress.indexed_through > UNINDEXED_MESSAGES

    def extend(self) -> None:
        """Index one batch of the oldest messages that are not covered, in one transaction."""
        self._db.migrate("search", MIGRATIONS)
        with self._db.transaction():
            start = self._progress.indexed_through
            end = self._end_of_batch(start)
            roles = {member.id: member.role for member in self._roster().members.values()}
            sql = (
                f"SELECT position, {_IS_ALWAYS_READ}, {SEARCHED_COLUMNS} FROM messages"
                " WHERE position > ? AND position <= ? AND NOT hidden"
            )
            for position, is_always_read, *columns in self._db.rows(sql, start, end):
                text = _ANYTHING if is_always_read else _indexable(search.searched_text(roles, *columns))
                self._db.run("INSERT INTO search_index (rowid, text) VALUES (?, ?)", position, text)
            self._progress.indexed_through = end

    def clear(self) -> None:
        """Delete the index, which would otherwise keep traces of messages that have been emptied."""
        with self._db.transaction():
            if self._progress.indexed_through:
                self._db.run("INSERT INTO search_index (search_index) VALUES ('delete-all')")
                self._progress.indexed_through = 0

    def candidates(self, terms: Sequence[str]) -> Iterator[Sequence[int]]:
        """Yield batches of positions, the highest first, among which is every message that has all the terms."""
        query = _query(terms)
        highest = self._last_position()
        while highest > 0:
            # A `prune` may clear the index between two batches.
            with self._db.snapshot():
                covered = self._progress.indexed_through if query else 0
                if highest > covered:
                    batch: Sequence[int] = range(highest, max(covered, highest - _BATCH_MESSAGES), -1)
                else:
                    sql = "SELECT rowid FROM search_index WHERE search_index MATCH ? AND rowid <= ?"
                    batch = self._db.column(f"{sql} ORDER BY rowid DESC LIMIT ?", query, highest, _BATCH_MESSAGES)
            if not batch:
                return
            yield batch
            highest = batch[-1] - 1

    def _end_of_batch(self, start: int) -> int:
        sql = "SELECT position, length(CAST(body AS BLOB)) FROM messages WHERE position > ? ORDER BY position LIMIT ?"
        end = start
        characters = 0
        for position, length in self._db.rows(sql, start, _BATCH_MESSAGES):
            if characters >= _BATCH_CHARACTERS:
                break
            end = position
            characters += length
        return end

    def _last_position(self) -> int:
        return int(self._db.value("SELECT max(position) FROM messages") or 0)


def _indexable(text: str) -> str:
    """Return text with its spacing as a phrase is compared, and without the NUL at which SQLite would stop reading."""
    return " ".join(text.split()).replace("\0", " ")


def _query(terms: Sequence[str]) -> str | None:
    """Return the index's query for all the terms, or None if none of them has three characters."""
    texts = (term.replace("\0", " ") for term in terms)
    trigrams = dict.fromkeys(text[at : at + 3] for text in texts for at in range(len(text) - 2))
    quoted = ['"' + trigram.replace('"', '""') + '"' for trigram in trigrams]
    return f'({" AND ".join(quoted[:_MOST_TRIGRAMS])}) OR "{_ANYTHING}"' if quoted else None
