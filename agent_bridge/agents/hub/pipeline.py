"""Feeding each peer's output to the next."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.agents import authorship
from agent_bridge.agents.authorship import Part
from agent_bridge.agents.records import Answer, Piped
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.errors import BridgeError

from .request_files import RequestFile
from .requester import Requester, unsent
from .requests import Request

# These errors say that the pipeline's own caller has given up.
_GIVING_UP = ("cancelled", "run_timeout")


class Step(NamedTuple):
    peer: str
    prefix: str
    """The caller's own words, which go before what the step is passed."""

    @classmethod
    def parse(cls, given: str | tuple[str, str]) -> "Step":
        """Return the step for `PEER`, `PEER:PREFIX` or such a pair."""
        if not isinstance(given, str):
            return cls(*given)
        peer, _, prefix = given.partition(":")
        return cls(peer, prefix)


def run(requester: Requester, peer_dir: PeerDir, first: Request, steps: Sequence[Step], *, accumulate: bool) -> Piped:
    """Run the steps until one fails. `first` has the prompt and its files, and the timeout for them all."""
    requester.catch_up()
    members = [requester.one(step.peer) for step in steps]
    deadline = time.monotonic() + first.timeout
    done: list[Answer] = []
    for member, step in zip(members, steps, strict=True):
        parts = _input_of(step, first.text, done, accumulate=accumulate)
        text, quoted = authorship.compose(peer_dir.roster(), parts)
        is_last = len(done) + 1 == len(steps)
        options = first.options._replace(quoted=quoted)
        try:
            files = _files_of(requester, first, done, accumulate=accumulate)
            timeout = max(0, deadline - time.monotonic())
            request = Request(text, timeout, options=options, needs_text=not is_last, files=files, redact=first.redact)
            answer = requester.attempt(member.id, request)
        except BridgeError as error:
            if not done or error.code in _GIVING_UP:
                raise
            # The earlier steps' outputs are worth keeping.
            answer = unsent(member, error)
        done.append(answer)
        if not answer.ok:
            break
    return Piped(ok=done[-1].ok, final=done[-1].answer, steps=tuple(done))


def _files_of(requester: Requester, first: Request, done: Sequence[Answer], *, accumulate: bool) -> list[RequestFile]:
    """Return a step's files. The caller's go where its prompt does, and an earlier step's where its output does."""
    files = list(first.files) if accumulate or not done else []
    for output in done if accumulate else done[-1:]:
        files += requester.fetch_files(output)
    return files


def _input_of(step: Step, prompt: str, done: Sequence[Answer], *, accumulate: bool) -> list[Part]:
    """Return what a step is given, with a blank line between the parts."""
    parts = [Part(step.prefix.strip())]
    if accumulate or not done:
        parts.append(Part(prompt))
    passed_on = done if accumulate else done[-1:]
    parts += [Part(output.answer or "", output.peer_id, titled=accumulate) for output in passed_on]
    spaced = []
    for part in parts:
        if part.text:
            spaced += [Part(""), part]
    return spaced[1:]
