"""One run: from a job to a recorded outcome. It is recorded before the runner starts, so nothing runs twice."""

import logging
import time
from collections.abc import Callable

from tenacity import RetryCallState

from agent_bridge.client.guards import secrets
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.config import method_call
from agent_bridge.config.caller import OWN_NAME
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import cancellation, clock

from . import authorship, budget, environment, instructions, runners
from .authorship import ON_BEHALF
from .hub.errors import hop_limit
from .hub.hub import Hub
from .hub.run_scope import RunScope
from .ids import new_id
from .job import Job
from .output import BreakNote, RunOutput
from .profile import Profile, Settings
from .progress import ProgressRecorder
from .records import RunStatus
from .runners import Reply, SessionLost, Transient, Turn, calls, retries
from .store import NewRun, OpenSession, Outcome, Store
from .workplace import folder_secrets
from .workplace.workplace import Workplace, cwd_of

log = logging.getLogger("agent_bridge.agent")

_HISTORY_CHARACTERS = 24_000
_MOST_RECALLED = 5
_KILL_CHECK_SECONDS = 0.2
_DETAIL_CHARACTERS = 600
_SHORTEST_SECRET = 8
# A declined request is a stranger's words, which are not worth the disk.
_DECLINED_PROMPT_CHARACTERS = 200
# Every other error makes a run `failed`.
_STATUS_BY_ERROR = {
    "run_timeout": RunStatus.TIMEOUT,
    "cancelled": RunStatus.CANCELLED,
    "interrupted": RunStatus.INTERRUPTED,
    "declined": RunStatus.DECLINED,
}


class Execution:
    """Carries out one job, and owns that run's deadline, environment, session and cost.

    The job's own thread calls `run`, once. A runner may call `Turn.check` from threads of its own.
    """

    def __init__(
        self,
        profile: Profile,
        store: Store,
        mailbox: Mailbox,
        job: Job,
        *,
        may_resume: bool,
        on_begin: Callable[[], None],
    ) -> None:
        """`may_resume` says that no other run is in this conversation. `on_begin` is not called for a refusal."""
        self._on_begin = on_begin
        self._profile = profile
        self._store = store
        self._mailbox = mailbox
        self._job = job
        self._may_resume = may_resume
        self._id = new_id("run")
        self._environment: dict[str, str] = {}
        self._key_name = ""
        self._folder_secrets: list[str] = []
        self._scope = RunScope()
        self._workplace: Workplace | None = None
        self._timeout_ms = 0
        self._deadline = 0.0
        self._next_kill_check = 0.0
        self._calls_made = 0
        self._session: OpenSession | None = None
        self._progress = self._new_recorder()

    def run(self) -> Outcome:
        """Carry out the job and record how it ended. This raises only if that cannot be recorded."""
        try:
            outcome = Outcome(RunStatus.DONE, answer=self._answer())
        except BridgeError as error:
            outcome = self._failed(error)
        except Exception as fault:
            log.exception("%s failed", self._id)
            outcome = self._failed(BridgeError("internal", f"{self._profile.name} has a bug ({type(fault).__name__})."))
        outcome = self._with_note(outcome, self._workplace.close() if self._workplace else "")
        self._record_end(outcome)
        if self._workplace:
            self._workplace.tidy()
        return outcome

    def _answer(self) -> str:
        job = self._job
        if job.refusal:
            raise job.refusal
        if job.hops >= limits.HOPS:
            raise hop_limit()
        settings = self._settings()
        self._require_budget(settings)
        self._begin(settings)
        answer = self._masked(self._call(job.method)) if job.method else self._as_runners(self._converse(settings))
        if len(answer.encode()) > job.most_bytes:
            raise BridgeError("answer_too_large", f"The answer is over the limit of {job.most_bytes // 1024} KiB.")
        if self._workplace:
            self._workplace.collect_files(self._known_secrets())
        return answer

    def _call(self, method: Callable[[], str]) -> str:
        """Call a Python agent's method. The requests that it makes carry on from this run, and end with it."""
        job = self._job
        peer_id = self._mailbox.peer_dir.peer_id
        call = method_call.MethodCall(peer_id, job.hops + 1, job.writer.token, job.read_only, *self._scope)
        with method_call.answering(call), cancellation.checked_by(self._check):
            return method()

    # Starting.

    def _settings(self) -> Settings:
        """Return the agent's settings, with the job's own model and restrictions applied."""
        settings = self._profile.settings()
        if self._job.read_only and not settings.read_only:
            # The runner's extra arguments may be what lets it write.
            settings = settings._replace(read_only=True, args=())
        return settings._replace(model=self._job.model or settings.model)

    def _require_budget(self, settings: Settings) -> None:
        refusal = None if self._job.method else budget.refusal(self._store, settings)
        if refusal:
            raise refusal

    def _new_recorder(self) -> ProgressRecorder:
        output = RunOutput(self._as_runners, self._known_secrets())
        return ProgressRecorder(self._store.runs, self._id, output, self._job.forward_output)

    def _begin(self, settings: Settings) -> None:
        self._key_name = settings.api_key_env
        self._timeout_ms = settings.timeout
        self._deadline = time.monotonic() + settings.timeout / 1000
        self._scope = RunScope(self._job.callers, clock.now_ms() + settings.timeout)
        self._environment = self._runner_environment()
        if not self._job.method and (cwd := cwd_of(self._profile, settings, self._mailbox.peer_dir.state_dir.project)):
            self._folder_secrets = folder_secrets.in_folder(cwd)
        self._progress = self._new_recorder()
        with self._store.transaction():
            if not self._job.method:
                self._session = self._open_session(settings)
            self._record_start()
        log.info("%s started for %s", self._id, self._job.caller_role)
        self._job.has_begun = True
        self._on_begin()

    def _runner_environment(self) -> dict[str, str]:
        peer_dir = self._mailbox.peer_dir
        return environment.load(self._profile, peer_dir.state_dir.project, self._key_name) | {
            runners.RUN_ID: f"{self._id} {peer_dir.peer_id}",
            OWN_NAME: self._profile.name,
            "AGENT_BRIDGE_DIR": str(peer_dir.state_dir.path),
            "AGENT_BRIDGE_AS": peer_dir.peer_id,
            "AGENT_BRIDGE_HOPS": str(self._job.hops + 1),
            ON_BEHALF: self._job.writer.token,
            **self._scope.variables(),
        }

    def _open_session(self, settings: Settings) -> OpenSession:
        job = self._job
        session = self._store.sessions.open(job.conversation, job.caller_role, settings.runner, settings.session_idle)
        # A runner that is given no session to resume gets the history as text.
        return session if self._may_resume else session._replace(native_id=None)

    def _open_workplace(self, settings: Settings) -> Workplace:
        assert self._session
        # Two runs must not write in one worktree, or take each other's files for their own.
        name = self._session.id if self._may_resume else self._id
        self._workplace = Workplace(self._profile, self._store, self._mailbox, self._job, self._id, name)
        self._workplace.open(settings, self._check)
        return self._workplace

    # Talking to the runner.

    def _converse(self, settings: Settings) -> str:
        """Give the runner turns, and make the calls that it asks for, until it answers."""
        turn = self._first_turn(settings)
        while True:
            reply = self._ask_with_retries(turn)
            call = None if runners.is_plain(settings) else instructions.call_in(reply.text, turn.peer_data())
            if call is None:
                return reply.text
            self._progress.output.end_turn_with_call()
            result = self._make_call(call)
            self._check()
            turn = turn._replace(
                heading=instructions.RESULT_HEADING,
                history=[*turn.history, (turn.text, reply.text)],
                text=result,
                session=reply.session,
            )

    def _first_turn(self, settings: Settings) -> Turn:
        job = self._job
        assert self._session
        workplace = self._open_workplace(settings)
        if runners.is_plain(settings):
            earlier = []
            text = job.prompt
        else:
            earlier = self._store.runs.history(self._session.id, _HISTORY_CHARACTERS)
            recalled = self._store.memory.related_to(job.subject, _MOST_RECALLED, job.writer)
            text = instructions.request([*workplace.passages, *job.passages], recalled)
        return Turn(
            agent=self._profile.name,
            settings=settings,
            instructions="\n".join([instructions.for_agent(self._profile), *workplace.instructions()]),
            heading=instructions.heading(job.caller_role),
            history=[(instructions.request(exchange.passages), exchange.answer) for exchange in earlier],
            text=text,
            session=self._session.native_id,
            workspace=workplace.cwd,
            folders=workplace.folders,
            environment=workplace.environment(self._environment),
            check=self._check,
            may_store=not job.read_only,
            emit=self._emit,
            count_tokens=self._progress.count_tokens,
            count_cost=self._count_cost,
            make_call=self._make_call,
        )

    def _emit(self, piece: str) -> None:
        if not isinstance(piece, BreakNote):
            self._progress.output.add(piece)
        elif self._job.is_watched:
            # The caller cannot take back what it has shown, and a second try would read as more of the first.
            raise BridgeError("runner_failed", "The model's answer broke off while it was being sent.", "Ask again.")
        else:
            self._progress.output.break_off(piece)

    def _make_call(self, call: str) -> str:
        if self._calls_made == calls.MOST_IN_A_RUN:
            raise BridgeError("runner_failed", f"The runner made {self._calls_made} calls and gave no answer.")
        self._calls_made += 1
        job = self._job
        # A call leads to another turn, and so to more spending.
        self._progress.record()
        self._require_budget(self._profile.settings())
        hub = Hub(
            self._mailbox,
            job.hops + 1,
            self._check,
            read_only=job.read_only,
            on_behalf=job.writer.token,
            scope=self._scope,
        )
        timeout = self._deadline - time.monotonic()
        methods = self._profile.settings().methods
        return instructions.carry_out(
            self._masked(call), self._store.memory, job.writer, hub, timeout, read_only=job.read_only, methods=methods
        )

    def _ask_with_retries(self, turn: Turn) -> Reply:
        retrying = retries.retrying(self._check, self._log_retry)
        try:
            return retrying(self._ask_runner, turn)
        except SessionLost:
            return retrying(self._ask_runner, turn._replace(session=None))

    def _ask_runner(self, turn: Turn) -> Reply:
        assert self._session
        self._check()
        if not turn.session:
            self._session = self._session._replace(native_cost=0)
        reply = runners.run(turn)
        self._session = self._session._replace(native_id=reply.session)
        return reply

    def _count_cost(self, usd: float, is_total: bool) -> None:
        assert self._session
        counted = self._session.native_cost if is_total else 0
        # A total that has fallen is that of a session which the runner has begun again.
        self._progress.add_cost(usd - counted if usd >= counted else usd)
        # A runner that fails before it has loaded its session reports a total of nothing.
        if is_total and usd:
            self._session = self._session._replace(native_cost=usd)

    def _log_retry(self, state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, Transient)
        log.info("%s tries again: %s", self._id, error.code)

    def _check(self) -> None:
        """Raise if the run has been stopped, has been killed by a command, or is out of time."""
        job = self._job
        name = self._profile.name
        now = time.monotonic()
        if now >= self._next_kill_check and not job.stop_reason:
            self._next_kill_check = now + _KILL_CHECK_SECONDS
            if self._store.runs.is_kill_requested(self._id):
                job.stop_reason = BridgeError("cancelled", f"The run was killed on the machine of {name}.")
        if job.stop_reason:
            raise job.stop_reason
        if now > self._deadline:
            raise BridgeError("run_timeout", f"{name} did not finish in {wording.span(self._timeout_ms)}.")
        self._progress.record_if_due()

    # Recording.

    def _known_secrets(self) -> list[str]:
        """Return the secrets that are known by their values: the runner's keys, and those in its folder."""
        values = [*environment.secret_values(self._environment, self._key_name), *self._folder_secrets]
        return [value for value in values if len(value) >= _SHORTEST_SECRET]

    def _masked(self, text: str) -> str:
        """Return the text with every secret masked, since nobody is there to approve one."""
        text = text.encode(errors="replace").decode()
        text = environment.masked(text, self._environment, self._key_name)
        return secrets.masked(self._mailbox.peer_dir, text, self._folder_secrets)

    def _as_runners(self, text: str) -> str:
        """Return a runner's text masked, and with nothing in it that could pass for a note of the agent's own."""
        return authorship.without_notes(self._masked(text))

    def _failed(self, error: BridgeError) -> Outcome:
        try:
            detail = " ".join(self._as_runners(str(error)).split())
        except BridgeError:
            detail = "Its error held a secret."
        if len(detail) > _DETAIL_CHARACTERS:
            half = _DETAIL_CHARACTERS // 2
            detail = f"{detail[:half]}…{detail[-half:]}"
        return Outcome(_STATUS_BY_ERROR.get(error.code, RunStatus.FAILED), error=error.code, detail=detail)

    def _with_note(self, outcome: Outcome, note: str) -> Outcome:
        """Return the outcome with what the agent's own process has to say of the run's branch and files."""
        if not note:
            return outcome
        try:
            note = self._masked(wording.escape(note))
        except BridgeError:
            note = "A note on its files held a secret. Its owner can see them with `runs show`."
        if outcome.answer is None:
            return outcome._replace(detail=f"{outcome.detail} {note}")
        if written := self._progress.output.whole():
            # A caller that has watched the output sees the note in the same place as it has in the answer.
            blank_line = "\n\n"[len(written) - len(written.rstrip("\n")) :]
            self._progress.output.end_with(blank_line + authorship.with_note("", note))
        return outcome._replace(answer=authorship.with_note(outcome.answer, note))

    def _record_start(self) -> None:
        job = self._job
        is_declined = job.refusal is not None and job.refusal.code == "declined"
        run = NewRun(
            id=self._id,
            request=job.request,
            caller=job.caller,
            caller_role=job.caller_role,
            session=self._session.id if self._session else None,
            prompt=wording.cut(job.prompt, _DECLINED_PROMPT_CHARACTERS) if is_declined else job.prompt,
            passages=None if is_declined or job.method else job.passages,
            files=() if is_declined else job.files,
            writer=job.writer,
            kind=job.kind,
            replay_of=job.replay_of,
            metadata=job.metadata,
        )
        self._store.runs.add(run)

    def _record_end(self, outcome: Outcome) -> None:
        progress = self._progress.finish(outcome.answer)
        with self._store.transaction():
            # A job that was refused, or that could not begin, has no row yet.
            self._record_start()
            self._store.runs.note_progress(self._id, progress)
            self._store.runs.note_returned(self._id, self._workplace.returned if self._workplace else ())
            self._store.runs.finish(self._id, outcome)
            if self._session:
                self._store.sessions.record_run(self._session, progress.cost, is_answered=outcome.error is None)
        # The log leaves out the error's detail, in which a runner may have repeated the prompt.
        reason = f" ({outcome.error}; see `runs show`)" if outcome.error else ""
        log.info("%s %s%s", self._id, outcome.status, reason)
