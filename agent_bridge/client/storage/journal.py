"""A peer's SQLite file: its settings, its roster and the messages that it holds."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from agent_bridge.system import clock
from agent_bridge.system.database import Database

from .peer_state import PeerState, SettingsTable, WakeState
from .schema import MIGRATIONS
from .tables.approvals import ApprovalsTable
from .tables.history import HistoryQueries
from .tables.inbox import InboxQueries
from .tables.loops import LoopsTable
from .tables.messages import MessagesTable
from .tables.outbox import OutboxTable
from .tables.peers import PeersTable
from .tables.presence_reports import PresenceReportsTable
from .tables.pruning import PruningQueries
from .tables.repeats import RepeatsTable
from .tables.requests import RequestsTable
from .tables.roster import RosterTable
from .tables.search_index import SearchIndex
from .tables.set_aside import SetAsideTable
from .tables.spending import SpendingTable
from .tables.threads import ThreadsTable
from .tables.transfers import TransfersTable


class Journal:
    """Owns all SQL on one peer's mail, as named methods grouped by subject.

    Any thread may call it, and other processes may have the same file open. A method is one statement or one
    transaction. To make several calls happen together or not at all, put them in `transaction()`.
    """

    def __init__(self, db: Database) -> None:
        db.migrate("client", MIGRATIONS)
        self._db = db
        self.settings = SettingsTable(db)
        self.state = PeerState(self.settings)
        self.wake_state = WakeState(self.settings)
        self.entries = RosterTable(db)
        self.messages = MessagesTable(db, self.state)
        self.inbox = InboxQueries(db)
        self.search_index = SearchIndex(db, self.settings, self.entries.roster)
        self.history = HistoryQueries(db, self.entries.roster, self.search_index)
        self.outbox = OutboxTable(db)
        self.set_aside = SetAsideTable(db)
        self.repeats = RepeatsTable(db)
        self.peers = PeersTable(db)
        self.presence_reports = PresenceReportsTable(db)
        self.requests = RequestsTable(db)
        self.threads = ThreadsTable(db)
        self.loops = LoopsTable(db)
        self.spending = SpendingTable(db)
        self.approvals = ApprovalsTable(db)
        self.pruning = PruningQueries(db)
        self.transfers = TransfersTable(db)

    def transaction(self) -> AbstractContextManager[None]:
        """Take the write lock until the block ends. One inside another is part of it."""
        return self._db.transaction()

    def savepoint(self) -> AbstractContextManager[None]:
        """Inside a transaction: if the block raises, undo only its own writes."""
        return self._db.savepoint()

    def snapshot(self) -> AbstractContextManager[None]:
        """For a short block that only reads: see one state of the journal. It makes several queries cheaper."""
        return self._db.snapshot()

    def revision(self) -> tuple[int, int]:
        """Return a value that changes whenever any process writes."""
        return self._db.revision()

    def tables_of(self, package: str, migrations: Sequence[str]) -> Database:
        """Return the database for a package that keeps tables of its own beside the mail, such as the task board.

        Its writes share the journal's transactions. It must leave the mail's tables alone.
        """
        self._db.migrate(package, migrations)
        return self._db

    def give_back_space(self, *, rewrite: bool = False) -> None:
        """Shrink the file by what has been deleted from it. With `rewrite`, as far as it can be."""
        self._db.give_back_space(rewrite=rewrite)

    def is_intact(self) -> bool:
        return bool(self._db.value("PRAGMA quick_check(1)") == "ok")

    def require_known_tables(self) -> None:
        """Raise if a newer version of the program has migrated the file since it was opened."""
        self._db.migrate("client", MIGRATIONS)

    def require_in_place(self) -> None:
        """Raise if the file was moved, deleted or replaced."""
        self._db.require_in_place()

    def now_for_peers(self) -> int:
        """Return the time to count from in what is sent.

        By a clock that is behind, an expiry or a due time would arrive already past, so the relay's is used. A clock
        that is ahead only makes them later, and is left alone, since the relay's may be the wrong one.
        """
        return clock.bounded(clock.now_ms() + max(0, self.state.clock_offset))
