"""The requests that reach an agent through its own endpoint, with no relay. They are its owner's."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.errors import BridgeError

from . import authorship
from .authorship import Passage
from .hub.requests import Request
from .ids import new_id
from .job import Job
from .job_queue import JobQueue
from .records import Answer, Run
from .recovery import interrupted
from .store import Store

# The request of such a job is of this kind. It is in no journal.
DIRECT = "here"
_STOP_SECONDS = 3


class DirectRequests:
    """Makes jobs of requests whose endpoint has checked that they are the owner's. Any thread may call it."""

    def __init__(self, peer_dir: PeerDir, store: Store, queue: JobQueue) -> None:
        self._peer_dir = peer_dir
        self._store = store
        self._queue = queue

    def ask(self, request: Request) -> Answer:
        """Run a prompt, and return its answer or its failure."""
        owner = self._peer_dir.roster().members[str(self._peer_dir.state.owner)]
        job = Job(
            request=new_id(DIRECT),
            caller=owner.id,
            caller_role=owner.role,
            prompt=request.text,
            passages=[Passage(request.text)],
            writer=authorship.OWNER,
            key=request.options.key,
            model=request.options.model,
            metadata=request.options.metadata,
        )
        self._queue.submit(job)
        if not job.done.wait(request.timeout):
            self._queue.cancel(job, BridgeError("run_timeout", "It did not finish in the time that its caller gave."))
            job.done.wait(_STOP_SECONDS)
        run = self._queue.outcome(job.request)
        if run is None:
            raise interrupted(self._store.agent)
        return _as_answer(self._peer_dir.peer_id, run)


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
        output=run.output if run.error else None,
        input_tokens=run.input_tokens,
        output_tokens=run.output_tokens,
    )
