"""What the API returns of agents and of the hub. A record holds a state as the plain string that is its value."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from agent_bridge.records import AgentCondition, Attachment


class AgentState(StrEnum):
    """What an agent's process on this machine is doing."""

    IDLE = "idle"
    BUSY = "busy"
    BROKEN = "broken"
    """It runs, and cannot read its settings."""
    STOPPED = "stopped"
    """Its user has stopped it, or has never started it."""
    # The rest are those of `ProcessState`, so that `ps` has the same word.
    SUSPENDED = "suspended"
    STARTING = "starting"
    RESTARTING = "restarting"
    CRASH_LOOP = "crash_loop"
    DOWN = "down"
    DEAD = "dead"


class Availability(StrEnum):
    """Whether a peer can be asked, as `discover` words it."""

    IDLE = "idle"
    BUSY = "busy"
    OFFLINE = "offline"


class BreakerState(StrEnum):
    """The state of an agent's circuit breaker. The values are stored in its status file."""

    CLOSED = "closed"
    OPEN = "open"
    HALF_OPEN = "half_open"


class RunStatus(StrEnum):
    """How far a run has got. The values are stored in the agent's database."""

    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"
    DECLINED = "declined"


@dataclass(frozen=True, kw_only=True)
class AgentInfo:
    """One persistent agent: its main settings, and the state of its process."""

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
    """`idle`, `busy`, or `stopped` if it has no process. `condition` says more."""
    pid: int | None
    port: int | None
    breaker: str
    """`closed`, `open` or `half_open`."""
    problem: str | None
    """What is wrong with its profile, or while it runs, what keeps it from working."""
    condition: str = "stopped"
    """`idle`, `busy`, `broken`, `stopped`, `suspended`, `starting`, `restarting`, `crash_loop`, `down` or `dead`."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """One request that an agent has taken up, with its outcome once there is one."""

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
    output: str | None = None
    """What the runner has written so far. Once the run is `done`, this is kept only if it is not the answer."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    files: tuple[Path, ...] = ()
    """The files that it returned, on the agent's machine."""
    worktree: Path | None = None
    """The git worktree that it worked in, on the branch `branch`."""
    branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class Session:
    """An agent's conversation with one caller, under one key or in one thread."""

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


@dataclass(frozen=True, kw_only=True)
class Memory:
    """One fact in an agent's private memory."""

    id: int
    agent: str
    text: str
    stored_at: datetime
    writer: str = "unknown"
    """`owner`, a caller's peer id, or `unknown` for what version 0.1.0 stored during a run."""
    writer_role: str = "unknown"
    """The same in words. For a caller that passed on another's request, it says so."""
    replaces: int | None = None
    """The id of the memory that this one corrected."""
    matched_by: tuple[str, ...] = ()
    """In the result of a search: `meaning`, `words`, or both."""


@dataclass(frozen=True, kw_only=True)
class MemorySearch:
    """What a search of an agent's memory found, and how it looked."""

    memories: tuple[Memory, ...]
    """The best first."""
    searched_by: tuple[str, ...]
    """`meaning` and `words`, or only `words`."""
    note: str | None
    """Why some or all of the memories were searched only by words."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    """One peer that can be asked, as `Hub.discover` found it."""

    peer_id: str
    role: str
    name: str
    description: str
    state: str
    """`idle`, `busy`, or `offline` for one that cannot be counted on to answer. `presence` says more."""
    persistent: bool
    presence: str = "unknown"
    """As in `Peer`, like the next three."""
    presence_reason: str | None = None
    paused_until: datetime | None = None
    agent: AgentCondition | None = None


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One peer's answer to a request, or why it gave none."""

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
    files: tuple[Attachment, ...] = ()
    """The files that came with it."""
    output: str | None = None
    """For a failure: what the agent had written until then."""
    input_tokens: int | None = None
    """As the agent reported them, like `output_tokens`."""
    output_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class Merged:
    """The answers of several peers to one request, and the one result that was made of them."""

    ok: bool
    merged: str | None
    winner: str | None
    """The role whose answer it is, for a merge that picks one."""
    tally: dict[str, int] | None
    tie: bool
    results: tuple[Answer, ...]
    verdict: Answer | None
    """The judge's answer, for the merge `best`."""


@dataclass(frozen=True, kw_only=True)
class Piped:
    """The outcome of a pipeline."""

    ok: bool
    final: str | None
    steps: tuple[Answer, ...]
    """The steps that ran. Unless it is `ok`, the last one failed."""
