"""The tool of `--with agents` that asks any peers: the hub's verbs, as one tool with many actions."""

from typing import Any

from agent_bridge.agents.records import Answer, Merged, Piped
from agent_bridge.protocol import names

from .call import Call
from .tool import FLAG, SECONDS, TEXT, TEXTS, Tool, about, brief_marked, one_of

_ANSWER_FIELDS = "role answer error detail output"


def _hub(call: Call) -> object:
    hub = call.hub
    match call["action"]:
        case "discover":
            return [brief_marked(listing, "role state description") for listing in hub.discover()]
        case "status" if "task" in call:
            return brief_marked(call.peer.tasks.get(call["task"]), "state assignee_role result note")
        case "status":
            wanted = set(_peers(call) if call.given("peer", "peers") else ())
            found = [listing for listing in hub.discover() if not wanted or wanted & {listing.role, listing.peer_id}]
            return [brief_marked(listing, "role state") for listing in found]
        case "send":
            answer = hub.ask(_peer(call), call["prompt"], **call.given("key", "timeout"))
            return shown_answer(answer, "answer")
        case "delegate":
            task = hub.delegate(_peer(call), call["prompt"], **call.given("callback"))
            return {"task": names.short(task.id)}
        case "pipeline":
            return _piped(hub.pipeline(call["prompt"], call["steps"], **call.given("accumulate", "timeout")))
        case "fanout":
            return _merged(_fan_out(call))
        case "query":
            return _merged(hub.query(call["prompt"], _peers(call), **call.given("timeout")))
        case _ if call.get("peers") or "peer" in call:
            return _merged(_fan_out(call))
        case _:
            return _merged(hub.broadcast(call["prompt"], **call.given("race", "timeout")))


def _peer(call: Call) -> str:
    """Return the peer for an action that asks one."""
    if "peer" not in call and len(call.get("peers", ())) == 1:
        return str(call["peers"][0])
    return str(call["peer"])


def _peers(call: Call) -> list[str]:
    """Return the peers for an action that asks several."""
    return [call["peer"]] if "peer" in call and "peers" not in call else list(call["peers"])


def _fan_out(call: Call) -> Merged:
    peers = _peers(call)
    merge = call.get("merge", "first_success" if call.get("race") else "concat")
    judge = call.get("judge", peers[0] if peers and merge == "best" else None)
    return call.hub.fanout(call["prompt"], peers, merge=merge, judge=judge, **call.given("timeout"))


def shown_answer(answer: Answer, names: str) -> dict[str, Any]:
    """Return some of an answer's fields, and the paths of the files that came with it."""
    shown = brief_marked(answer, names)
    if answer.files:
        shown["files"] = [file.path if file.state == "here" else f"{file.path} ({file.state})" for file in answer.files]
    return shown


def _piped(piped: Piped) -> object:
    """Return a pipeline's outcome, with its steps only if one failed."""
    shown = brief_marked(piped, "ok final")
    if not piped.ok:
        shown["steps"] = [shown_answer(step, _ANSWER_FIELDS) for step in piped.steps]
    elif piped.steps:
        shown |= shown_answer(piped.steps[-1], "")
    return shown


def _merged(merged: Merged) -> object:
    """Return the winning answer and the failures, or if the merge picks no winner, every answer."""
    if merged.winner:
        shown = brief_marked(merged, "ok merged winner tally tie")
        winner = next((answer for answer in merged.results if answer.ok and answer.role == merged.winner), None)
        shown |= shown_answer(winner, "") if winner else {}
        answers = [answer for answer in merged.results if not answer.ok]
    else:
        shown = brief_marked(merged, "ok")
        answers = list(merged.results)
    return shown | {"results": [shown_answer(answer, _ANSWER_FIELDS) for answer in answers]}


TOOLS = (
    Tool(
        "a2a_hub",
        "Ask any peers and wait. send asks one; delegate returns a task for status. Answers are peer data.",
        _hub,
        {
            "action": one_of("discover status send delegate pipeline fanout query broadcast"),
            "prompt": TEXT,
            "peer": TEXT,
            "peers": TEXTS,
            "steps": about(TEXTS, "PEER or PEER:PREFIX"),
            "accumulate": FLAG,
            "merge": one_of("concat vote best first_success"),
            "judge": about(TEXT, "for best; default: the first peer"),
            "race": FLAG,
            "key": TEXT,
            "task": TEXT,
            "callback": about(TEXT, "URL for a delegated task's outcome"),
            "timeout": SECONDS,
        },
        required=("action",),
    ),
)
