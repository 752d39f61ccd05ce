"""An agent's runs. Each names the request that asked for it, and no request has two."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.agents.authorship import FileSource, Passage, Writer
from agent_bridge.agents.records import Run, RunStatus
from agent_bridge.presentation import plain
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.database import Database

from .schema import LARGEST_INTEGER

_MOST_EXCHANGES = 100
_TASK_ID_CHARACTERS = 25


class RunKind(StrEnum):
    """What was asked for, which a replay keeps to."""

    PROMPT = "prompt"
    READ_ONLY = "read_only"
    CALL = "call"


class NewRun(NamedTuple):
    id: str
    request: str
    caller: str
    caller_role: str
    session: str | None
    prompt: str
    passages: Sequence[Passage] | None
    files: Sequence[FileSource]
    writer: Writer
    kind: RunKind
    replay_of: str | None
    metadata: Mapping[str, Any] | None


class Outcome(NamedTuple):
    status: RunStatus
    answer: str | None = None
    error: str | None = None
    detail: str | None = None


class Progress(NamedTuple):
    """What a run has written and spent. None is what its runner has not reported."""

    output: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Totals(NamedTuple):
    """As much of a run as statistics need."""

    status: str
    seconds: float | None
    cost: float | None
    input_tokens: int | None
    output_tokens: int | None


class Spending(NamedTuple):
    usd: float
    tokens: int


class Exchange(NamedTuple):
    """An earlier request in a conversation, and its answer."""

    passages: list[Passage]
    answer: str


class Authorship(NamedTuple):
    """How a run's request was shown, and whose memory it used."""

    passages: list[Passage]
    writer: Writer
    files: list[FileSource]


class RunsTable:
    """Owns the SQL on the table `runs`. Any thread may call it.

    Every method that returns several runs gives the newest first, unless it says otherwise.
    """

    def __init__(self, db: Database, agent: str) -> None:
        self._db = db
        self._agent = agent

    # Recording.

    def add(self, run: NewRun) -> None:
        """Record a run as running, unless its request has one already."""
        self._db.insert(
            "runs",
            id=run.id,
            request=run.request,
            caller=run.caller,
            caller_role=run.caller_role,
            session=run.session,
            prompt=run.prompt,
            passages=None if run.passages is None else json.dumps(run.passages, ensure_ascii=False),
            writer=run.writer.id,
            writer_role=run.writer.role,
            kind=run.kind,
            status=RunStatus.RUNNING,
            started_at=clock.now_ms(),
            replay_of=run.replay_of,
            metadata=json.dumps(run.metadata) if run.metadata else None,
            files=json.dumps({"sources": run.files}) if run.files else None,
        )

    def note_files(self, run_id: str, shown: Sequence[Passage]) -> None:
        """Record what a run's runner was told of its files, for the conversation's history."""
        self._set_in_files(run_id, "shown", shown)

    def note_returned(self, run_id: str, paths: Sequence[Path]) -> None:
        if paths:
            self._set_in_files(run_id, "returned", list(map(str, paths)))

    def note_worktree(self, run_id: str, worktree: Path, branch: str | None) -> None:
        self._db.run("UPDATE runs SET worktree = ?, branch = ? WHERE id = ?", str(worktree), branch, run_id)

    def add_to_detail(self, run_id: str, text: str) -> None:
        self._db.run("UPDATE runs SET detail = detail || ' ' || ? WHERE id = ?", text, run_id)

    def _set_in_files(self, run_id: str, key: str, value: object) -> None:
        with self._db.transaction():
            stored = json.loads(self._db.value("SELECT files FROM runs WHERE id = ?", run_id) or "{}")
            self._db.run("UPDATE runs SET files = ? WHERE id = ?", json.dumps(stored | {key: value}), run_id)

    def note_progress(self, run_id: str, progress: Progress) -> None:
        sql = "UPDATE runs SET output = ?, input_tokens = ?, output_tokens = ?, cost = ? WHERE id = ?"
        self._db.run(sql, *progress, run_id)

    def finish(self, run_id: str, outcome: Outcome) -> None:
        sql = "UPDATE runs SET status = ?, answer = ?, error = ?, detail = ?, ended_at = ? WHERE id = ?"
        self._db.run(sql, *outcome, clock.now_ms(), run_id)

    def interrupt_running(self, error: BridgeError) -> None:
        sql = "UPDATE runs SET status = 'interrupted', error = ?, detail = ?, ended_at = ? WHERE status = 'running'"
        self._db.run(sql, error.code, error.message, clock.now_ms())

    def request_kill(self) -> int:
        """Ask the agent's process to end every run that is under way, and return how many that is."""
        return self._db.run("UPDATE runs SET kill = 1 WHERE status = 'running'")

    def is_kill_requested(self, run_id: str) -> bool:
        return bool(self._db.value("SELECT kill FROM runs WHERE id = ?", run_id))

    # Finding.

    def latest(self, most: int, *, status: str | None, caller: str | None, since_ms: int) -> list[Run]:
        """Return the runs that match. `caller` is a role or a peer id, and None matches all."""
        condition = "ifnull(?, status) = status AND ifnull(?, caller) IN (caller, caller_role) AND started_at >= ?"
        return self._select(condition, status, caller, since_ms, most=most)

    def running(self) -> list[Run]:
        return self._select("status = 'running'")

    def with_id_prefix(self, prefix: str, most: int) -> list[Run]:
        return self._select("id >= ? AND id < ?", prefix, prefix + "~", most=most)

    def in_session(self, session_id: str) -> list[Run]:
        return self._select("session = ?", session_id)

    def latest_for_task(self, task_id: str) -> Run | None:
        found = self._select("substr(request, 1, ?) = ?", _TASK_ID_CHARACTERS, task_id, most=1)
        return found[0] if found else None

    def finished_for(self, request: str) -> Run | None:
        """Return a request's run, if it has one that has ended."""
        found = self._select("request = ? AND status != 'running'", request)
        return found[0] if found else None

    def totals(self) -> list[Totals]:
        sql = "SELECT status, (ended_at - started_at) / 1000.0, cost, input_tokens, output_tokens FROM runs"
        rows = self._db.rows(sql)
        return [Totals(*row) for row in rows]

    def spent_since(self, since_ms: int) -> Spending:
        """Return what the runs that started since then have reported, those under way included."""
        sql = "SELECT total(cost), total(input_tokens) + total(output_tokens) FROM runs WHERE started_at >= ?"
        usd, tokens = self._db.rows(sql, since_ms)[0]
        return Spending(usd, int(tokens))

    def kind_of(self, run_id: str) -> RunKind:
        return RunKind(self._db.value("SELECT kind FROM runs WHERE id = ?", run_id))

    def writer_if_running(self, run_id: str) -> Writer | None:
        """Return whose memory a run uses. There is none once it has ended, or if version 0.1.0 is running it."""
        sql = "SELECT writer, writer_role FROM runs WHERE id = ? AND status = 'running' AND writer IS NOT NULL"
        row = self._db.row(sql, run_id)
        return Writer(*row) if row else None

    def authorship_of(self, run_id: str) -> Authorship | None:
        row = self._db.row("SELECT * FROM runs WHERE id = ?", run_id)
        if row is None:
            return None
        writer = Writer(row["writer"] or row["caller"], row["writer_role"] or row["caller_role"])
        return Authorship(_passages(row), writer, [FileSource(*source) for source in _in_files(row, "sources")])

    def history(self, session_id: str, characters: int) -> list[Exchange]:
        """Return the latest exchanges that fit in this many characters, the oldest first.

        The very latest is always among them. Each side of an exchange is cut to half of the room that is left.
        """
        exchanges: list[Exchange] = []
        sql = "SELECT * FROM runs WHERE session = ? AND status = 'done' ORDER BY rowid DESC LIMIT ?"
        for row in self._db.rows(sql, session_id, _MOST_EXCHANGES):
            answer = row["answer"] or ""
            room = characters // 2
            # The files come last here, so that they are what is cut if the request is too long.
            shown = [Passage(*passage) for passage in _in_files(row, "shown")]
            characters -= len(row["prompt"]) + sum(len(passage.text) for passage in shown) + len(answer)
            if characters < 0 and exchanges:
                break
            exchanges.append(Exchange(_cut([*_passages(row), *shown], room), answer[:room]))
        return exchanges[::-1]

    def _select(self, condition: str, *values: object, most: int = LARGEST_INTEGER) -> list[Run]:
        sql = f"SELECT * FROM runs WHERE {condition} ORDER BY rowid DESC LIMIT ?"
        return [self._to_run(row) for row in self._db.rows(sql, *values, min(most, LARGEST_INTEGER))]

    def _to_run(self, row: sqlite3.Row) -> Run:
        return Run(
            id=row["id"],
            agent=self._agent,
            caller=row["caller"],
            caller_role=row["caller_role"],
            session=row["session"],
            prompt=row["prompt"],
            status=row["status"],
            answer=row["answer"],
            error=row["error"],
            detail=row["detail"],
            started_at=clock.to_datetime(row["started_at"]),
            seconds=None if row["ended_at"] is None else (row["ended_at"] - row["started_at"]) / 1000,
            cost_usd=row["cost"],
            replay_of=row["replay_of"],
            metadata=json.loads(row["metadata"] or "null"),
            output=row["output"],
            input_tokens=row["input_tokens"],
            output_tokens=row["output_tokens"],
            files=tuple(map(Path, _in_files(row, "returned"))),
            worktree=row["worktree"] and Path(row["worktree"]),
            branch=row["branch"],
        )


def _in_files(row: sqlite3.Row, key: str) -> list[Any]:
    """Return one list of the column `files`: their `sources`, how they were `shown`, or those `returned`."""
    return list(json.loads(row["files"] or "{}").get(key, ()))


def _passages(row: sqlite3.Row) -> list[Passage]:
    if row["passages"] is None:
        # Version 0.1.0 did not record whether the caller was passing on another's words.
        return [Passage(row["prompt"], f"{plain.marked(row['caller_role'])} sent")]
    return [Passage(*passage) for passage in json.loads(row["passages"])]


def _cut(passages: Sequence[Passage], characters: int) -> list[Passage]:
    """Return the start of a request, up to this many characters."""
    kept = []
    for passage in passages:
        if characters <= 0:
            break
        kept.append(passage._replace(text=passage.text[:characters]))
        characters -= len(passage.text)
    return kept
