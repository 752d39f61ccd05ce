"""What came of this peer's latest fan-outs. The answers are in its mail, and what they were merged into is not."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.agents.records import Answer, Merged
from agent_bridge.client.storage.journal import Journal
from agent_bridge.records import Attachment

_MIGRATIONS = ("CREATE TABLE fanouts (n INTEGER PRIMARY KEY, at INTEGER NOT NULL, prompt, merge, outcome)",)
_KEPT = 50


class Fanout(NamedTuple):
    number: int
    at: int
    prompt: str
    merge: str
    outcome: Merged


class FanoutStore:
    """Owns the table of fan-outs. Any thread may call it."""

    def __init__(self, journal: Journal) -> None:
        self._db = journal.tables_of("fanouts", _MIGRATIONS)

    def add(self, at: int, prompt: str, merge: str, outcome: Merged) -> None:
        with self._db.transaction():
            stored = json.dumps(dataclasses.asdict(outcome), default=str)
            self._db.insert("fanouts", at=at, prompt=prompt, merge=merge, outcome=stored)
            self._db.run("DELETE FROM fanouts WHERE n <= (SELECT max(n) FROM fanouts) - ?", _KEPT)

    def latest(self, most: int) -> list[Fanout]:
        rows = self._db.rows("SELECT n, at, prompt, merge, outcome FROM fanouts ORDER BY n DESC LIMIT ?", most)
        return [Fanout(number, at, prompt, merge, _merged(outcome)) for number, at, prompt, merge, outcome in rows]

    def forget(self, before_ms: int) -> None:
        self._db.run("DELETE FROM fanouts WHERE at <= ?", before_ms)


def _merged(stored: str) -> Merged:
    fields = json.loads(stored)
    fields["results"] = tuple(map(_answer, fields["results"]))
    fields["verdict"] = fields["verdict"] and _answer(fields["verdict"])
    return Merged(**fields)


def _answer(fields: dict[str, Any]) -> Answer:
    files = [Attachment(**file | {"path": Path(file["path"])}) for file in fields.pop("files", ())]
    return Answer(**fields, files=tuple(files))
