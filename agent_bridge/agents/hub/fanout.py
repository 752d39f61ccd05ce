"""Asking several peers at once, and merging their answers."""

import time
from collections.abc import Sequence

from agent_bridge.agents.records import Answer, Merged
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock

from . import merging
from .merging import Choice, Merge
from .requester import Requester, unsent
from .requests import Request

_JUDGING_SECONDS = 60


def run(requester: Requester, request: Request, to: Sequence[str], merge: Merge, judge: str | None = None) -> Merged:
    """Return the merged answers. The results are in the order in which the peers were named."""
    requester.catch_up()
    members = requester.resolve(to)
    if not members:
        raise _no_peers(requester)
    judging_member = requester.one(judge) if judge else None
    request = request._replace(first_wins=merge is Merge.FIRST_SUCCESS, needs_text=merge is not Merge.CONCAT)
    deadline = time.monotonic() + request.timeout
    by_peer = {answer.peer_id: answer for answer in requester.absent(members, to)}
    by_arrival = requester.collect([member for member in members if member.id not in by_peer], request)
    by_peer |= {answer.peer_id: answer for answer in by_arrival}
    results = [by_peer[member.id] for member in members]
    successes = [answer for answer in (by_arrival if request.first_wins else results) if answer.ok]
    if not successes:
        choice = Choice()
    elif merge is Merge.CONCAT:
        choice = merging.concat(successes)
    elif merge is Merge.VOTE:
        choice = merging.vote(successes)
    elif judging_member and len(successes) > 1:
        verdict = _ask_judge(requester, judging_member, request, successes, deadline)
        choice = merging.judged(verdict, successes)
    else:
        choice = merging.first(successes)
    return choice.with_results(results)


def _no_peers(requester: Requester) -> BridgeError:
    if requester.options.callers:
        return BridgeError("no_peers", "Every other peer is waiting for this run.", "Answer without asking.")
    return BridgeError("no_peers", "No other peer is in this bridge.", "Start one: agent-bridge agent start NAME")


def _ask_judge(
    requester: Requester, judge: Member, request: Request, answers: Sequence[Answer], deadline: float
) -> Answer:
    # If a slow peer has used up the time, the answers that did come are still worth a verdict.
    timeout = max(deadline - time.monotonic(), min(request.timeout, _JUDGING_SECONDS))
    # The verdict has a conversation of its own, or a judge that is also a candidate would remember its own answer.
    options = requester.options._replace(key=f"judging {clock.now_us()}", read_only=True)
    question = merging.question_for_judge(request.text, answers)
    try:
        return requester.attempt(judge.id, Request(question, timeout, options=options))
    except BridgeError as error:
        return unsent(judge, error)
