"""The errors that the hub raises when it gets no answer."""

from agent_bridge.agents.records import Answer
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError, TimedOut

# After these, another peer may do. Any other failure has its own fix in its detail, if it has one.
_WRONG_PEER = ("offline", "declined", "undelivered", "breaker_open", "unknown_method")


class Unanswered(BridgeError):
    """A peer failed or declined. `answer` has the particulars, such as its run."""

    answer: Answer


class NoAnswerInTime(TimedOut):
    """The caller's own time ran out. `answer` has what the agent had written by then."""

    answer: Answer


def hop_limit() -> BridgeError:
    cause = f"The hop limit of {limits.HOPS} is reached: agents are asking each other in a cycle."
    return BridgeError("hop_limit", cause, "Answer without asking further.")


def failure(answer: Answer) -> BridgeError:
    """Return the error to raise for an answer that is not `ok`."""
    if answer.error == "timeout":
        late = NoAnswerInTime("timeout", answer.detail or "", "An answer that comes later arrives as mail.")
        late.answer = answer
        return late
    if answer.error == "hop_limit":
        return hop_limit()
    # The detail may be a peer's own words, so it is quoted.
    cause = f"{plain.marked(answer.role)} gave no answer ({answer.error}): {wording.quote(answer.detail or '')}"
    fix = "Mend that, and ask again."
    if answer.error in _WRONG_PEER:
        fix = "See who can be asked: agent-bridge discover"
    error = Unanswered(answer.error or "failed", cause, fix)
    error.answer = answer
    return error
