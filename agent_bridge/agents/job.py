"""One request for an agent to carry out, in the same form whether it came as mail, as a task or over HTTP."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError

from .authorship import FileSource, Passage, Writer
from .store import Conversation, RunKind


@dataclass(eq=False, kw_only=True)
class Job:
    """Once a job is submitted, only the `JobQueue` and the job's own thread change it."""

    request: str
    """The name of what asked for it, such as a message's id. One request has one run, ever."""
    caller: str
    caller_role: str
    prompt: str
    """The request as it was written, for a plain program and for the record."""
    passages: Sequence[Passage]
    """The same for a model, with who wrote each part."""
    writer: Writer
    latest_at: int = 0
    """Where the newest message starts, in a prompt that holds a transcript."""
    files: Sequence[FileSource] = ()
    task: str = ""
    """The id of the task that it is a run of."""
    earlier_branches: Sequence[str] = ()
    """The branches of the tasks that it waited for, which its own may start from."""
    key: str = ""
    thread: str = ""
    hops: int = 0
    earlier_callers: Sequence[str] = ()
    """The peers that are waiting for its caller."""
    read_only: bool = False
    model: str = ""
    replay_of: str | None = None
    metadata: Mapping[str, Any] | None = None
    most_bytes: int = limits.BODY_BYTES
    """The limit on the answer's size."""
    refusal: BridgeError | None = None
    """If this is set, nothing is run, and this is recorded as the outcome."""
    method: Callable[[], str] | None = None
    """If this is set, it is called in place of the runner."""
    forward_output: Callable[[str, bool], None] = lambda _output, _is_last: None
    """It is called often with the run's output so far, and whether that is the last call."""
    is_watched: bool = False
    """Its caller is given the output as it is made."""
    is_direct: bool = False
    """It came through the agent's own endpoint, which has its own limit on calls at once."""
    stop_reason: BridgeError | None = None
    """Another thread sets this to end the run."""
    has_begun: bool = False
    """It has left the queue, and nothing has refused it."""
    done: threading.Event = field(default_factory=threading.Event)

    @property
    def conversation(self) -> Conversation:
        return Conversation(self.caller, self.key, "" if self.key else self.thread)

    @property
    def subject(self) -> str:
        """The part of the prompt by which memories are recalled."""
        return self.prompt[self.latest_at :] or self.prompt

    @property
    def callers(self) -> list[str]:
        return [*self.earlier_callers, self.caller]

    @property
    def kind(self) -> RunKind:
        if self.method:
            return RunKind.CALL
        return RunKind.READ_ONLY if self.read_only else RunKind.PROMPT

    @property
    def needs_runner(self) -> bool:
        return self.refusal is None and self.method is None


def key_on_behalf(key: str, on_behalf: str) -> str:
    """Return the key of a conversation that is one caller's alone, or what one said would be history for the next."""
    return f"{key or 'request'} for {on_behalf}"
