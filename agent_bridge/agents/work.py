"""One run: from a request to a recorded outcome. It is recorded before the runner starts, so nothing runs twice."""

import json
import logging
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_bridge.client import wording
from agent_bridge.client.caller import OWN_NAME
from agent_bridge.client.courier import Courier
from agent_bridge.client.guards import secrets
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock, files

from . import environment, instructions, runners
from .authorship import ON_BEHALF, Passage, Writer
from .hub import Hub, hop_limit
from .profile import Profile, Settings
from .records import Run
from .runners import Reply, SessionLost, Transient, Turn
from .store import Store, new_id

log = logging.getLogger("agent_bridge.agent")

_HISTORY_CHARACTERS = 24_000
_RECALLED = 5
_MOST_CALLS = 12
_RETRY_SECONDS = (0.5, 2, 6)
_KILL_CHECK_SECONDS = 0.2
_DETAIL_CHARACTERS = 600
_STATUSES = {"run_timeout": "timeout", "cancelled": "cancelled", "interrupted": "interrupted", "declined": "declined"}


@dataclass(eq=False)
class Job:
    request: str
    """Names what asked for it. One request has one run, ever."""
    caller: str
    caller_role: str
    prompt: str
    """As it was written, for a plain program and for the record."""
    passages: Sequence[Passage]
    """The same for a model, with who wrote each."""
    writer: Writer
    key: str = ""
    thread: str = ""
    hops: int = 0
    read_only: bool = False
    model: str = ""
    replay_of: str | None = None
    metadata: Mapping[str, Any] | None = None
    most_bytes: int = limits.BODY_BYTES
    refusal: BridgeError | None = None
    """It is only to be recorded as this."""
    method: Callable[[], str] | None = None
    """In place of the runner."""
    stop: BridgeError | None = None
    """Set from another thread to end it."""
    done: threading.Event = field(default_factory=threading.Event)

    @property
    def conversation(self) -> tuple[str, str, str]:
        return self.caller, self.key, "" if self.key else self.thread


def interrupted(agent: str) -> BridgeError:
    return BridgeError("interrupted", f"{agent} stopped while it was working on this, and has not run it again.")


def recover(store: Store) -> int:
    """For an agent that is not at work: end what its crash left running, and record that. Returns how many runs."""
    left, error = store.runs("status = 'running'"), interrupted(store.agent)
    if left:
        from agent_bridge.system import processes

        processes.kill_marked(runners.RUN_ID, [run.id for run in left])
        sql = "UPDATE runs SET status = 'interrupted', error = ?, detail = ?, ended_at = ? WHERE status = 'running'"
        store.db.run(sql, error.code, error.message, clock.now_ms())
    return len(left)


class Work:
    def __init__(self, profile: Profile, store: Store, courier: Courier, job: Job, *, has_session: bool) -> None:
        self._profile, self._store, self._courier, self._job = profile, store, courier, job
        self._has_session, self._id = has_session, new_id("run")
        self._environment: dict[str, str] = {}
        self._key_name = ""
        self._deadline = self._next_kill_check = 0.0
        self._timeout = 0
        self._session: dict[str, Any] = {}
        self._cost: float | None = None

    def run(self) -> Run:
        job, answer = self._job, None
        try:
            if job.refusal or job.hops >= limits.HOPS:
                raise job.refusal or hop_limit()
            settings = self._begin()
            answer = self._clean(job.method() if job.method else self._converse(settings))
            if len(answer.encode()) > job.most_bytes:
                raise BridgeError("answer_too_large", f"The answer is over the limit of {job.most_bytes // 1024} KiB.")
        except BridgeError as error:
            return self._end(None, error)
        except Exception as error:
            log.exception("%s failed", self._id)
            return self._end(None, BridgeError("internal", f"{self._profile.name} has a bug ({type(error).__name__})."))
        return self._end(answer, None)

    def _begin(self) -> Settings:
        job, profile, home = self._job, self._profile, self._courier.home
        settings = profile.settings()
        if job.read_only and not settings.read_only:
            # Its extra arguments may be what lets it write.
            settings = settings._replace(read_only=True, args=())
        settings, self._key_name = settings._replace(model=job.model or settings.model), settings.api_key_env
        self._timeout, self._deadline = settings.timeout, time.monotonic() + settings.timeout / 1000
        self._environment = environment.load(profile, home.folder.project, self._key_name) | {
            runners.RUN_ID: f"{self._id} {home.peer_id}",
            OWN_NAME: profile.name,
            "AGENT_BRIDGE_DIR": str(home.folder.path),
            "AGENT_BRIDGE_AS": home.peer_id,
            "AGENT_BRIDGE_HOPS": str(job.hops + 1),
            ON_BEHALF: job.writer.token,
        }
        with self._store.db.transaction():
            if not job.method:
                where = job.caller, job.caller_role, job.key, job.thread, settings.runner, settings.session_idle
                self._session = dict(self._store.open_session(*where))
                if not self._has_session:
                    # Another run is in the runner's own session, so this one is given the history as text.
                    self._session["native"] = None
            self._insert()
        log.info("%s started for %s", self._id, job.caller_role)
        return settings

    def _insert(self) -> None:
        job = self._job
        is_declined = job.refusal is not None and job.refusal.code == "declined"
        self._store.db.insert(
            "runs",
            id=self._id,
            request=job.request,
            caller=job.caller,
            caller_role=job.caller_role,
            session=self._session.get("id"),
            # A stranger's words are not worth the disk.
            prompt=wording.cut(job.prompt, 200) if is_declined else job.prompt,
            passages=None if is_declined or job.method else json.dumps(job.passages, ensure_ascii=False),
            writer=job.writer.id,
            writer_role=job.writer.role,
            kind="call" if job.method else "read_only" if job.read_only else "prompt",
            status="running",
            started_at=clock.now_ms(),
            replay_of=job.replay_of,
            metadata=(job.metadata and json.dumps(job.metadata)) or None,
        )

    def _converse(self, settings: Settings) -> str:
        job, store = self._job, self._store
        is_plain = settings.plain and settings.runner == "command"
        earlier = store.history(self._session["id"], _HISTORY_CHARACTERS) if self._session and not is_plain else []
        turn = Turn(
            agent=self._profile.name,
            settings=settings,
            instructions=instructions.for_agent(self._profile),
            heading=instructions.heading(job.caller_role),
            history=[(instructions.request(asked), answer) for asked, answer in earlier],
            text=job.prompt
            if is_plain
            else instructions.request(job.passages, store.recall(job.prompt, _RECALLED, job.writer)),
            session=self._session.get("native"),
            workspace=files.make_folder(self._profile.workspace),
            environment=self._environment,
            check=self._check,
            may_store=not job.read_only,
        )
        for _ in range(_MOST_CALLS + 1):
            reply = self._ask_runner(turn)
            if is_plain or not (call := instructions.call_in(reply.text)):
                return reply.text
            hub = Hub(
                self._courier, hops=job.hops + 1, check=self._check, read_only=job.read_only, on_behalf=job.writer.token
            )
            result = instructions.carry_out(
                self._clean(call), store, job.writer, hub, self._deadline - time.monotonic(), read_only=job.read_only
            )
            self._check()
            turn = turn._replace(
                heading=instructions.RESULT_HEADING,
                history=[*turn.history, (turn.text, reply.text)],
                text=result,
                session=reply.session,
            )
        raise BridgeError("runner_failed", f"The runner made {_MOST_CALLS} calls and gave no answer.")

    def _ask_runner(self, turn: Turn) -> Reply:
        delays = list(_RETRY_SECONDS)
        while True:
            self._check()
            try:
                reply = runners.run(turn)
                break
            except SessionLost:
                turn = turn._replace(session=None)
            except Transient as error:
                if not delays:
                    raise
                log.info("%s tries again: %s", self._id, error.code)
                again_at = time.monotonic() + delays.pop(0) * random.uniform(0.7, 1)
                while time.monotonic() < again_at:
                    self._check()
                    time.sleep(0.05)
        if reply.cost is not None:
            before = self._session.get("native_cost", 0) if reply.cost_is_total and turn.session else 0
            self._cost = (self._cost or 0) + (reply.cost - before if reply.cost >= before else reply.cost)
        self._session |= {"native": reply.session, "native_cost": reply.cost or 0}
        return reply

    def _check(self) -> None:
        job, now = self._job, time.monotonic()
        if now >= self._next_kill_check and not job.stop:
            self._next_kill_check = now + _KILL_CHECK_SECONDS
            if self._store.db.value("SELECT kill FROM runs WHERE id = ?", self._id):
                job.stop = BridgeError("cancelled", f"The run was killed on the machine of {self._profile.name}.")
        if job.stop:
            raise job.stop
        if now > self._deadline:
            raise BridgeError("run_timeout", f"{self._profile.name} did not finish in {wording.span(self._timeout)}.")

    def _clean(self, text: str) -> str:
        """Nobody is there to approve a secret, so every one is masked."""
        text = environment.masked(text.encode(errors="replace").decode(), self._environment, self._key_name)
        return secrets.masked(self._courier.home, text)

    def _end(self, answer: str | None, error: BridgeError | None) -> Run:
        db, now, detail = self._store.db, clock.now_ms(), None
        status = _STATUSES.get(error.code, "failed") if error else "done"
        if error:
            try:
                detail = " ".join(self._clean(str(error)).split())
            except BridgeError:
                detail = "Its error held a secret."
            half = _DETAIL_CHARACTERS // 2
            detail = detail if len(detail) <= 2 * half else f"{detail[:half]}…{detail[-half:]}"
        with db.transaction():
            self._insert()
            sql = "UPDATE runs SET status = ?, answer = ?, error = ?, detail = ?, ended_at = ?, cost = ? WHERE id = ?"
            db.run(sql, status, answer, error and error.code, detail, now, self._cost, self._id)
            db.run(
                "UPDATE sessions SET used_at = ?, turns = turns + ?, native = ?, native_cost = ?,"
                " cost = iif(?5 IS NULL, cost, ifnull(cost, 0) + ?5) WHERE id = ?",
                *(now, error is None, self._session.get("native"), self._session.get("native_cost", 0)),
                *(self._cost, self._session.get("id")),
            )
        # Not the detail, in which a runner may have repeated the prompt.
        log.info("%s %s%s", self._id, status, f" ({error.code}; see `runs show`)" if error else "")
        return self._store.runs("request = ?", self._job.request)[0]
