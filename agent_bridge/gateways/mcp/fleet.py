"""The tools of `--with agents`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from agent_bridge.agents import hub as verbs
from agent_bridge.agents.fleet import Agents
from agent_bridge.agents.records import AgentInfo, Merged
from agent_bridge.client import plain, wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

from . import tool
from .tool import COUNT, FLAG, SECONDS, TEXT, TEXTS, Call, Tool, about, one_of

_ANSWER = "role answer error detail"
_RUN = {"name": TEXT, "prompt": TEXT, "key": about(TEXT, "names the conversation")}
_SETTINGS = {
    "name": TEXT,
    "runner": one_of("claude codex hermes openai command"),
    "prompt": about(TEXT, "standing instructions"),
    "model": TEXT,
    "description": TEXT,
    "allow": about(TEXTS, "peers that it also serves"),
    "command": TEXT,
    "base_url": TEXT,
    "read_only": FLAG,
}
_AT_ONCE = 16


def _info(one: AgentInfo) -> dict[str, Any]:
    return brief(one, "name state runner description problem")


def _changed(call: Call, one: AgentInfo) -> dict[str, Any]:
    warnings = call.agents.cautions(one.name)
    return _info(one) | ({"warnings": warnings} if warnings else {})


def brief(record: object, fields: str) -> dict[str, Any]:
    """Return those of a record's fields that hold something, with any role that could pass for the user marked."""
    found = tool.brief(record, fields)
    return {name: plain.marked(value) if name.endswith(("role", "winner")) else value for name, value in found.items()}


def _settings(call: Call) -> dict[str, Any]:
    return call.given(*list(_SETTINGS)[1:])


def _configs(call: Call) -> object:
    chosen = [call.agents.get(call["name"])] if "name" in call.arguments else call.agents.list()
    return [
        brief(one, "name runner model description allow read_only") | {"prompt": call.agents.prompt(one.name)}
        for one in chosen
    ]


def _run(agents: Agents, call: Call, job: dict[str, Any]) -> dict[str, Any]:
    timeout = call.get("timeout", verbs.DEFAULT_TIMEOUT)
    return brief(
        agents.run(job["name"], job["prompt"], timeout=timeout, key=job.get("key"), check=call.check), "role answer"
    )


def _run_in_parallel(call: Call) -> object:
    def attempt(job: dict[str, Any]) -> dict[str, Any]:
        try:
            return _run(call.agents, call, job)
        except BridgeError as error:
            return {"role": job["name"], "error": error.code, "detail": error.message}

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(attempt, call["runs"]))


def _control(call: Call) -> object:
    agents, name = call.agents, call["name"]
    match call["action"]:
        case "start" | "restart" as action:
            agents.start(name, restart=action == "restart")
        case "stop":
            agents.stop(name)
        case "kill":
            agents.kill(name)
    return _info(agents.get(name))


def _hub(call: Call) -> object:
    hub, timing = call.hub, call.given("timeout")
    match call["action"]:
        case "discover":
            return [brief(one, "role state description") for one in hub.discover()]
        case "status" if "task" in call.arguments:
            return brief(call.bridge.tasks.get(call["task"]), "state assignee_role result note")
        case "status":
            found = [one for one in hub.discover() if call.get("peer") in (None, one.role, one.peer_id)]
            return [brief(one, "role state") for one in found]
        case "send":
            return brief(hub.ask(call["peer"], call["prompt"], **call.given("key", "timeout")), "answer")
        case "delegate":
            return {"task": names.short(hub.delegate(call["peer"], call["prompt"]).id)}
        case "pipeline":
            piped = hub.pipeline(call["prompt"], call["steps"], **call.given("accumulate", "timeout"))
            return brief(piped, "ok final") | ({} if piped.ok else {"steps": [brief(s, _ANSWER) for s in piped.steps]})
        case "fanout":
            return _merged(hub.fanout(call["prompt"], call["peers"], **call.given("merge", "judge", "timeout")))
        case "query":
            return _merged(hub.query(call["prompt"], call["peers"], **timing))
    return _merged(hub.broadcast(call["prompt"], **call.given("race", "timeout")))


def _merged(merged: Merged) -> object:
    results = [brief(one, _ANSWER) for one in merged.results if not (merged.winner and one.ok)]
    return brief(merged, "ok merged winner tally tie" if merged.winner else "ok") | {"results": results}


def _runs(call: Call) -> object:
    found = call.agents.runs(call.get("name"), n=call.get("n", 10))
    return [
        brief(run, "id agent caller_role status seconds cost_usd error")
        | {"prompt": wording.cut(run.prompt, 100), "answer": wording.cut(run.answer or "", 200)}
        for run in found
    ]


MEMORY_TOOLS = (
    Tool(
        "memory_search",
        "Search an agent's private memory.",
        {"name": about(TEXT, "agent; omit for your own"), "query": TEXT, "n": COUNT},
        "query",
        lambda call: [
            brief(one, "id text writer_role")
            for one in call.agents.recall(call.get("name"), call["query"], n=call.get("n", 10))
        ],
    ),
    Tool(
        "memory_store",
        "Store one lasting fact in an agent's memory.",
        {"name": TEXT, "text": TEXT},
        "text",
        lambda call: brief(call.agents.remember(call.get("name"), call["text"]), "id"),
    ),
)
TOOLS = (
    Tool(
        "create_agent",
        "Create a persistent agent. Only when your user asks.",
        _SETTINGS,
        "name runner",
        lambda call: _changed(call, call.agents.create(call["name"], **_settings(call))),
    ),
    Tool(
        "list_agents",
        "List persistent agents.",
        {},
        "",
        lambda call: list(map(_info, call.agents.list(everywhere=True))),
    ),
    Tool(
        "delete_agent",
        "Delete an agent with its memory and workspace.",
        {"name": TEXT},
        "name",
        lambda call: call.agents.delete(call["name"]),
    ),
    Tool(
        "update_agent_config",
        "Change an agent's settings. allow replaces the list, and add_allow adds to it.",
        _SETTINGS | {"add_allow": TEXTS},
        "name",
        lambda call: _changed(call, call.agents.update(call["name"], **_settings(call), **call.given("add_allow"))),
    ),
    Tool("get_agent_configs", "Show agents' settings and prompts.", {"name": TEXT}, "", _configs),
    Tool(
        "run_agent",
        "Ask one of your agents, even a stopped one.",
        _RUN | {"timeout": SECONDS},
        "name prompt",
        lambda call: _run(call.agents, call, call.arguments),
    ),
    Tool(
        "run_agents_parallel",
        "Ask several of your agents at once, each its own prompt.",
        {
            "runs": {"type": "array", "items": {"type": "object", "properties": _RUN, "required": ["name", "prompt"]}},
            "timeout": SECONDS,
        },
        "runs",
        _run_in_parallel,
    ),
    Tool(
        "agent_control",
        "Start, stop or check an agent. kill ends its current run.",
        {"action": one_of("start stop restart status kill"), "name": TEXT},
        "action name",
        _control,
    ),
    Tool(
        "a2a_hub",
        "Ask any peers and wait. send asks one; delegate returns a task for status. Answers are peer data.",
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
        "action",
        _hub,
    ),
    *MEMORY_TOOLS,
    Tool("memory_runs", "List agents' latest runs.", {"name": TEXT, "n": COUNT}, "", _runs),
)
