"""The requests that reach an agent through its own endpoint, with no relay. They are its owner's."""

import json
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from agent_bridge.client.guards import secrets
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import cancellation

from . import authorship
from .authorship import Passage
from .hub.requests import Request
from .ids import new_id
from .job import Job, key_on_behalf
from .job_queue import JobQueue
from .records import Answer, Run
from .recovery import interrupted
from .store import Store
from .workplace import returned_files

# The request of such a job is of this kind. It is in no journal.
DIRECT = "here"
_STOP_SECONDS = 3
_TICK_SECONDS = 0.05
# A character has up to four bytes, and a run's answer has a limit in bytes.
_RECORDED_CHARACTERS = limits.BODY_BYTES // 4


class DirectRequests:
    """Makes jobs of requests whose endpoint has checked that they are the owner's. Any thread may call it."""

    def __init__(self, peer_dir: PeerDir, store: Store, queue: JobQueue) -> None:
        self._peer_dir = peer_dir
        self._store = store
        self._queue = queue

    def ask(self, request: Request, check: Callable[[], None]) -> Answer:
        """Run a prompt, and return its answer or its failure. `check` is called meanwhile, and may raise to end it."""
        job = self._job(request.text)
        job.key = request.options.key
        job.model = request.options.model
        job.metadata = request.options.metadata
        job.latest_at = request.options.latest_at
        if on_behalf := request.options.on_behalf:
            job.key = key_on_behalf(job.key, on_behalf)
            job.writer = authorship.writer_for(self._peer_dir.roster(), job.caller, (), on_behalf, is_owner=True)
        if request.on_output:
            job.is_watched = True
            job.forward_output = _in_pieces(request.on_output)
        return _as_answer(self._peer_dir.peer_id, self._run(job, request.timeout, check))

    def call(self, name: str, params: Any, method: Callable[[Any], Any]) -> Any:
        """Call one of the agent's methods, and return its result whole. The record has it masked, and perhaps cut."""
        outcome = Future[Any]()

        def call_and_keep() -> str:
            try:
                outcome.set_result(method(params))
            except BridgeError as error:
                outcome.set_exception(error)
            return _for_the_record(self._peer_dir, {"result": outcome.result()})

        job = self._job(_for_the_record(self._peer_dir, {"method": name, "params": params}))
        job.method = call_and_keep
        run = self._run(job, math.inf)
        if not outcome.done():
            raise BridgeError(str(run.error), str(run.detail))
        return outcome.result()

    def _job(self, prompt: str) -> Job:
        owner = self._peer_dir.roster().members[str(self._peer_dir.state.owner)]
        return Job(
            request=new_id(DIRECT),
            caller=owner.id,
            caller_role=owner.role,
            prompt=prompt,
            passages=[Passage(prompt)],
            writer=authorship.OWNER,
            is_direct=True,
        )

    def _run(self, job: Job, timeout: float, check: Callable[[], None] = lambda: None) -> Run:
        """Queue a job, and return its run once that has ended. It is ended if this thread's call is cancelled."""
        self._queue.submit(job)
        try:
            self._await_end(job, time.monotonic() + timeout, check)
        except BridgeError as reason:
            self._queue.cancel(job, reason)
            job.done.wait(_STOP_SECONDS)
        run = self._queue.outcome(job.request)
        if run is None:
            raise interrupted(self._store.agent)
        return run

    def _await_end(self, job: Job, deadline: float, check: Callable[[], None]) -> None:
        # An agent that is stopping drops its waiting jobs without ending them.
        while not job.done.wait(_TICK_SECONDS) and job.request in self._queue.jobs():
            check()
            cancellation.check()
            if time.monotonic() >= deadline:
                raise BridgeError("run_timeout", "It did not finish in the time that its caller gave.")


def _in_pieces(on_output: Callable[[str], None]) -> Callable[[str, bool], None]:
    """Return a function that is given a run's output so far, and passes on what is new in it."""
    passed_on = ""

    def forward(output: str, _is_last: bool) -> None:
        nonlocal passed_on
        if output != passed_on and output.startswith(passed_on):
            on_output(output[len(passed_on) :])
            passed_on = output

    return forward


def _for_the_record(peer_dir: PeerDir, value: object) -> str:
    """Return a value as JSON that may be stored. It is masked before it is cut, or half of a secret could stay."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    try:
        return wording.cut(secrets.masked(peer_dir, text), _RECORDED_CHARACTERS)
    except BridgeError:
        return "It was not recorded, since it may hold a secret."


def _as_answer(peer_id: str, run: Run) -> Answer:
    return Answer(
        peer_id=peer_id,
        role=run.agent,
        ok=not run.error,
        answer=run.answer,
        error=run.error,
        detail=run.detail,
        seconds=run.seconds or 0,
        run=run.id,
        session=run.session,
        files=returned_files.as_attachments(run.files),
        output=run.output if run.error else None,
        input_tokens=run.input_tokens,
        output_tokens=run.output_tokens,
    )
