"""The large files that this peer sends or is sent, and how far each has got."""

from enum import StrEnum
from typing import NamedTuple

from agent_bridge.protocol.blobs import Blob
from agent_bridge.states import Way
from agent_bridge.system.database import Database

RETRACTED = "its message was retracted"


class Phase(StrEnum):
    ON_REQUEST = "on_request"
    """A download that nobody has asked for."""
    MOVING = "moving"
    RELAYED = "relayed"
    """An upload that the relay has whole. Its chunks are kept until they are fetched, in case the relay loses them."""
    RELEASING = "releasing"
    """All that remains is to tell the relay that it can delete its copy."""
    OVER = "over"


class StoredTransfer(NamedTuple):
    message: str
    way: Way
    owner: str
    blob: Blob
    path: str
    """Where the file is or will be, relative to the state folder."""
    phase: Phase
    expires_at: int
    done: int = 0
    """How many bytes have moved. It is written about once a second."""
    problem: str | None = None
    """Why it is held up, or once it is over or releasing, why it failed."""

    @property
    def key(self) -> tuple[str, int]:
        return self.message, self.blob.file

    @property
    def has_failed(self) -> bool:
        return self.problem is not None and self.phase in (Phase.RELEASING, Phase.OVER)


class TransfersTable:
    """Holds one row for each large file of each message."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, transfer: StoredTransfer) -> None:
        columns = transfer._asdict()
        del columns["blob"]
        self._db.insert("transfers", **columns, **transfer.blob._asdict())

    def of_message(self, message_id: str) -> list[StoredTransfer]:
        return self._select("message = ? ORDER BY file", message_id)

    def get(self, message_id: str, file: int) -> StoredTransfer | None:
        return next(iter(self._select("message = ? AND file = ?", message_id, file)), None)

    def unfinished(self) -> list[StoredTransfer]:
        return self._select("phase != 'over' ORDER BY expires_at, file")

    def set_phase(self, transfer: StoredTransfer, phase: Phase, problem: str | None = None) -> None:
        sql = "UPDATE transfers SET phase = ?, problem = ? WHERE message = ? AND file = ?"
        self._db.run(sql, phase, problem, *transfer.key)

    def stop(self, message_id: str) -> None:
        """Give up a retracted message's files that are still on their way."""
        sql = "UPDATE transfers SET phase = 'releasing', problem = ? WHERE message = ?"
        self._db.run(f"{sql} AND phase NOT IN ('releasing', 'over')", RETRACTED, message_id)

    def set_progress(self, transfer: StoredTransfer, done: int, problem: str | None = None) -> None:
        sql = "UPDATE transfers SET done = ?, problem = ? WHERE message = ? AND file = ? AND phase = 'moving'"
        self._db.run(sql, done, problem, *transfer.key)

    def _select(self, clauses: str, *values: object) -> list[StoredTransfer]:
        return [
            StoredTransfer(
                message=row["message"],
                way=Way(row["way"]),
                owner=row["owner"],
                blob=Blob(*(row[field] for field in Blob._fields)),
                path=row["path"],
                phase=Phase(row["phase"]),
                expires_at=row["expires_at"],
                done=row["done"],
                problem=row["problem"],
            )
            for row in self._db.rows(f"SELECT * FROM transfers WHERE {clauses}", *values)
        ]
