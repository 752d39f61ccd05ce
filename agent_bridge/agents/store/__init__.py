"""One agent's own SQLite file: its runs, its conversations, its memory and the peers that it serves."""

from contextlib import AbstractContextManager

from agent_bridge.agents.profile import Profile
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.database import Database

from .allowed import AllowedTable
from .memory import MemoryTable, ProviderName
from .runs import NewRun, Outcome, Progress, RunKind, RunsTable
from .schema import MIGRATIONS
from .sessions import Conversation, OpenSession, SessionsTable

__all__ = [
    "Conversation",
    "MemoryTable",
    "NewRun",
    "OpenSession",
    "Outcome",
    "Progress",
    "ProviderName",
    "RunKind",
    "RunsTable",
    "Store",
    "erase_before_deletion",
]


class Store:
    """Owns all SQL on one agent's `agent.db`, as named methods grouped by table. No other agent opens the file.

    Any thread may call it, and the owner's commands may have the file open while the agent runs.
    """

    def __init__(self, profile: Profile) -> None:
        self.agent = profile.name
        self._db = Database(profile.path / "agent.db")
        self._db.migrate("agent", MIGRATIONS)
        self.runs = RunsTable(self._db, self.agent)
        self.sessions = SessionsTable(self._db, self.agent)
        self.memory = MemoryTable(self._db, profile)
        self.allowed = AllowedTable(self._db)

    def transaction(self) -> AbstractContextManager[None]:
        """Make the calls inside the block happen together or not at all."""
        return self._db.transaction()


def erase_before_deletion(profile: Profile) -> None:
    """Delete what an agent keeps outside its folder, which is its memory if that is in PostgreSQL."""
    try:
        store = Store(profile)
    except BridgeError:
        # Deleting the agent is the way out of a damaged file, and nothing else can say where its memory was.
        return
    try:
        store.memory.location.erase_from_postgres()
    except BridgeError as error:
        fix = f"{error.fix} Or leave it there: agent-bridge memory move --agent {profile.name} --to sqlite --discard"
        raise BridgeError(error.code, f"The agent was not deleted. {error.message}", fix) from error
