"""`Bridge.hub`: asking one peer or many. A persistent agent and a person's agent that replies are asked alike."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agent_bridge.agents.records import Answer, Listing, Merged, Piped
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.presentation import wording
from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from . import discovery, fanout, pipeline
from .errors import failure
from .merging import Merge
from .outcomes import FanoutStore
from .request_files import FilePaths
from .requester import Requester, inherited_options
from .requests import CALL, Request
from .run_scope import RunScope

if TYPE_CHECKING:
    from agent_bridge.tasks.records import Task

# This is a little over an agent's own 15 minutes, so that the agent's word on a timeout comes first.
DEFAULT_TIMEOUT = 960.0
QUERY_TIMEOUT = 30.0
DISCOVER_TIMEOUT = 10.0


class Hub:
    """The verbs with which one peer asks others and waits for their answers. Get one from `Bridge.hub`.

    A peer is named by its role or id. Any number of threads may call it at once, and a listener may run beside them.
    Three attributes may be set, and are called from the thread that is waiting:

    - `on_answer` is called with each answer or failure as it comes in.
    - `check` is called about twice a second, and may raise to take the request back.
    - `on_warning` is called with each warning about a request's files, such as that a secret was masked.

    A request's `files` are paths of files or folders, and pass the same guards as those of `Bridge.send`. `redact`
    masks the secrets in them. The files that come back are in `Answer.files`.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        hops: int | None = None,
        check: Callable[[], None] = lambda: None,
        *,
        read_only: bool = False,
        on_behalf: str = "",
        scope: RunScope | None = None,
    ) -> None:
        inherited = inherited_options(mailbox.peer_dir.context)
        self._mailbox = mailbox
        self._scope = scope or RunScope.inherited(mailbox.peer_dir.context)
        self._options = inherited._replace(
            read_only=read_only,
            hops=inherited.hops if hops is None else hops,
            on_behalf=on_behalf or inherited.on_behalf,
            callers=self._scope.callers,
        )
        self.check = check
        self.on_answer: Callable[[Answer], None] = lambda _: None
        self.on_warning: Callable[[str], None] = lambda _: None

    def discover(self, timeout: float = DISCOVER_TIMEOUT) -> list[Listing]:
        """List the peers that can be asked, with what each is for and whether it is free. This wakes nobody."""
        requester = self._requester()
        requester.catch_up()
        return discovery.listings(self._mailbox, requester.resolve(["*"]), timeout)

    def ask(
        self,
        peer: str,
        prompt: str,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        thread: str | None = None,
        key: str | None = None,
        model: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        on_output: Callable[[str], None] | None = None,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Answer:
        """Ask one peer, and return its answer. A failure is raised.

        `thread` or `key` picks the conversation. Only an agent's owner can pick its `model`. `on_output` is
        called with each piece of a persistent agent's output as it is made. A quick answer may come with none.
        """
        requester = self._requester()
        request = requester.prepare(
            prompt, timeout, thread=thread, key=key, model=model, metadata=metadata, files=files, redact=redact
        )
        return _successful(requester.attempt(peer, request._replace(on_output=on_output)))

    def call(self, peer: str, method: str, params: Any = None, *, timeout: float = DEFAULT_TIMEOUT) -> Any:
        """Call a method that an agent has registered from Python, and return its result."""
        requester = self._requester()
        request = requester.prepare(json.dumps({"method": method, "params": params}, ensure_ascii=False), timeout)
        text = _successful(requester.attempt(peer, request._replace(type=CALL))).answer
        value = body.value(text) if text and body.is_json(text) else text
        return value["result"] if isinstance(value, dict) and "result" in value else value

    def delegate(
        self,
        peer: str,
        prompt: str,
        *,
        callback: str | None = None,
        priority: str = "medium",
        files: FilePaths = (),
        redact: bool = False,
    ) -> "Task":
        """Create a task for the peer. `callback` is a URL to which this machine posts its outcome."""
        # The task board is slow to load, and no other verb needs it.
        from agent_bridge.tasks.board import Tasks
        from agent_bridge.tasks.events import TITLE_CHARACTERS

        from . import callbacks

        request = self._requester().prepare(prompt, timeout=0, files=files)
        tasks = Tasks(self._mailbox, request.options.hops)
        title = wording.cut(" ".join(prompt.split()), TITLE_CHARACTERS // 2)

        def create() -> "Task":
            paths = [file.path for file in request.files]
            return tasks.create(title, prompt, to=peer, priority=priority, files=paths, redact=redact)

        task = create() if callback is None else callbacks.create_task(self._mailbox.peer_dir, callback, create)
        for warning in tasks.cautions() if request.files else ():
            self.on_warning(warning)
        return task

    def pipeline(
        self,
        prompt: str,
        steps: Iterable[str | tuple[str, str]],
        *,
        accumulate: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Piped:
        """Feed each peer's output to the next, and stop at the first failure.

        A step is `PEER`, `PEER:PREFIX` or such a pair. With `accumulate`, each is given the prompt and all earlier
        outputs. Files go where the text that they came with does. `timeout` is for them all.
        """
        parsed = [pipeline.Step.parse(step) for step in _at_least_one(steps, "step")]
        requester = self._requester()
        request = requester.prepare(prompt, timeout, files=files, redact=redact)
        return pipeline.run(requester, self._mailbox.peer_dir, request, parsed, accumulate=accumulate)

    def _fanned_out(
        self, requester: Requester, request: Request, to: Sequence[str], merge: Merge, judge: str | None = None
    ) -> Merged:
        outcome = fanout.run(requester, request, to, merge, judge)
        # The caller must get the answers even if the disk is too full to keep them for the dashboard.
        with suppress(BridgeError):
            FanoutStore(self._mailbox.journal).add(clock.now_ms(), request.text, merge.value, outcome)
        return outcome

    def fanout(
        self,
        prompt: str,
        to: Iterable[str],
        *,
        merge: str = "concat",
        judge: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Merged:
        """Ask several peers at once, and merge their answers. One peer's failure never costs another's answer.

        `merge` is `concat`, `vote`, `first_success`, or `best`, for which the peer `judge` picks one.
        """
        if merge not in list(Merge):
            raise BridgeError("usage", "There is no such merge.", f"Use one of: {', '.join(Merge)}.")
        if (merge == Merge.BEST) != (judge is not None):
            cause = "The merge `best` needs a judge, and no other takes one."
            raise BridgeError("usage", cause, "Give --merge best --judge PEER.")
        requester = self._requester()
        request = requester.prepare(prompt, timeout, files=files, redact=redact)
        return self._fanned_out(requester, request, _at_least_one(to, "peer"), Merge(merge), judge)

    def query(
        self,
        prompt: str,
        to: Iterable[str],
        *,
        timeout: float = QUERY_TIMEOUT,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Merged:
        """Ask several peers, and take what comes in time. The rest are told to stop. Agents answer read-only."""
        peers = _at_least_one(to, "peer")
        requester = self._requester()
        request = requester.prepare(prompt, timeout, files=files, redact=redact)
        request = request._replace(options=request.options._replace(read_only=True), expires=True)
        return self._fanned_out(requester, request, peers, Merge.CONCAT)

    def broadcast(
        self,
        prompt: str,
        *,
        race: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Merged:
        """Ask every other peer. With `race`, return with the first success, and tell the rest to stop."""
        merge = Merge.FIRST_SUCCESS if race else Merge.CONCAT
        return self.fanout(prompt, ["*"], merge=merge, timeout=timeout, files=files, redact=redact)

    def _requester(self) -> Requester:
        return Requester(
            self._mailbox, self._options, self.check, self.on_answer, on_warning=self.on_warning, scope=self._scope
        )


def _successful(answer: Answer) -> Answer:
    if not answer.ok:
        raise failure(answer)
    return answer


def _at_least_one(given: Iterable[Any], what: str) -> list[Any]:
    items = [given] if isinstance(given, str) else list(given)
    if not items:
        raise BridgeError("usage", f"No {what} is named.", "Name at least one.")
    return items
