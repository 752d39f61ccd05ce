"""The tool of `--with agents` that asks any peers: the hub's verbs, as one tool with many actions."""

from agent_bridge.agents.records import Merged, Piped
from agent_bridge.protocol import names

from .call import Call
from .tool import FLAG, SECONDS, TEXT, TEXTS, Tool, about, brief_marked, one_of

_ANSWER_FIELDS = "role answer error detail"


def _hub(call: Call) -> object:
    hub = call.hub
    match call["action"]:
        case "discover":
            return [brief_marked(listing, "role state description") for listing in hub.discover()]
        case "status" if "task" in call:
            return brief_marked(call.peer.tasks.get(call["task"]), "state assignee_role result note")
        case "status":
            wanted = call.get("peer")
            found = [listing for listing in hub.discover() if wanted in (None, listing.role, listing.peer_id)]
            return [brief_marked(listing, "role state") for listing in found]
        case "send":
            answer = hub.ask(call["peer"], call["prompt"], **call.given("key", "timeout"))
            return brief_marked(answer, "answer")
        case "delegate":
            task = hub.delegate(call["peer"], call["prompt"])
            return {"task": names.short(task.id)}
        case "pipeline":
            return _piped(hub.pipeline(call["prompt"], call["steps"], **call.given("accumulate", "timeout")))
        case "fanout":
            return _merged(hub.fanout(call["prompt"], call["peers"], **call.given("merge", "judge", "timeout")))
        case "query":
            return _merged(hub.query(call["prompt"], call["peers"], **call.given("timeout")))
        case _:
            return _merged(hub.broadcast(call["prompt"], **call.given("race", "timeout")))


def _piped(piped: Piped) -> object:
    """Return a pipeline's outcome, with its steps only if one failed."""
    shown = brief_marked(piped, "ok final")
    if not piped.ok:
        shown["steps"] = [brief_marked(step, _ANSWER_FIELDS) for step in piped.steps]
    return shown


def _merged(merged: Merged) -> object:
    """Return the winning answer and the failures, or if the merge picks no winner, every answer."""
    if merged.winner:
        shown = brief_marked(merged, "ok merged winner tally tie")
        answers = [answer for answer in merged.results if not answer.ok]
    else:
        shown = brief_marked(merged, "ok")
        answers = list(merged.results)
    return shown | {"results": [brief_marked(answer, _ANSWER_FIELDS) for answer in answers]}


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
            "judge": TEXT,
            "race": FLAG,
            "key": TEXT,
            "task": TEXT,
            "timeout": SECONDS,
        },
        required=("action",),
    ),
)
