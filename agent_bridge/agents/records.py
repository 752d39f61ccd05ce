"""What the API returns of agents and of the hub."""

from datetime import datetime
from pathlib import Path
from typing import Any

from agent_bridge.client.records import Record


class AgentInfo(Record):
    name: str
    runner: str
    model: str
    description: str
    allow: tuple[str, ...]
    read_only: bool
    path: Path
    project: Path | None
    """Where it was last created or started."""
    peer_id: str | None
    state: str
    """`idle`, `busy` or `stopped`."""
    pid: int | None
    port: int | None
    breaker: str
    """`closed`, `open` or `half_open`."""
    problem: str | None
    """What is wrong with its profile."""


class Run(Record):
    id: str
    agent: str
    caller: str
    caller_role: str
    session: str | None
    prompt: str
    status: str
    """`running`, `done`, `failed`, `timeout`, `interrupted`, `cancelled` or `declined`."""
    answer: str | None
    error: str | None
    """A stable code."""
    detail: str | None
    started_at: datetime
    seconds: float | None
    cost_usd: float | None
    replay_of: str | None
    metadata: dict[str, Any] | None


class Session(Record):
    id: str
    agent: str
    caller: str
    caller_role: str
    key: str | None
    thread: str | None
    created_at: datetime
    used_at: datetime
    turns: int
    cost_usd: float | None


class Memory(Record):
    id: int
    agent: str
    text: str
    stored_at: datetime
    writer: str
    """`owner`, a caller's peer id, or `unknown` for what version 0.1.0 stored during a run."""
    writer_role: str
    """The same in words. For a caller that passed on another's request, it says so."""


class Listing(Record):
    peer_id: str
    role: str
    name: str
    description: str
    state: str
    """`idle`, `busy` or `offline`."""
    persistent: bool


class Answer(Record):
    peer_id: str
    role: str
    ok: bool
    answer: str | None
    error: str | None
    """Such as `timeout`, `offline`, `interrupted`, `declined`, `outrun` or `hop_limit`."""
    detail: str | None
    seconds: float
    run: str | None
    session: str | None


class Merged(Record):
    ok: bool
    merged: str | None
    winner: str | None
    """The role whose answer it is, for a merge that picks one."""
    tally: dict[str, int] | None
    tie: bool
    results: tuple[Answer, ...]
    verdict: Answer | None
    """The judge's."""


class Piped(Record):
    ok: bool
    final: str | None
    steps: tuple[Answer, ...]
    """Those that ran. Unless it is `ok`, the last one failed."""
