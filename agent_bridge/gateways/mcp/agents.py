"""The tools of `--with agents` that manage and ask the user's own persistent agents."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from agent_bridge.agents.records import AgentInfo, Run, RunStatus
from agent_bridge.api.agents import runner_choices
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.protocol.errors import BridgeError

from .call import Call
from .hub import shown_answer
from .tool import COUNT, FLAG, SECONDS, TEXT, TEXTS, Tool, about, brief, one_of

_NAME = {"name": TEXT}
_RUN = _NAME | {"prompt": TEXT, "key": about(TEXT, "names the conversation")}
_SETTINGS = {
    "runner": one_of(" ".join(runner_choices())),
    "prompt": about(TEXT, "standing instructions"),
    "model": TEXT,
    "description": TEXT,
    "allow": about(TEXTS, "peers that it also serves"),
    "command": TEXT,
    "base_url": TEXT,
    "read_only": FLAG,
    "cwd": about(TEXT, "folder to work in"),
    "concurrency": COUNT,
    "daily_usd": {"type": "number", "minimum": 0},
    "daily_tokens": {"type": "integer", "minimum": 0},
    "methods": about(TEXTS, "PEER:METHOD that it may call"),
}
_RUNS_AT_ONCE = 16
_OUTPUT_CHARACTERS = 8000


def _create(call: Call) -> object:
    created = call.agents.create(call["name"], **call.given(*_SETTINGS))
    return _summary_with_warnings(call, created)


def _list(call: Call) -> object:
    return [_summary(agent) for agent in call.agents.list(everywhere=True)]


def _delete(call: Call) -> None:
    call.agents.delete(call["name"])


def _update(call: Call) -> object:
    updated = call.agents.update(call["name"], **call.given(*_SETTINGS, "add_allow"))
    return _summary_with_warnings(call, updated)


def _configs(call: Call) -> object:
    agents = call.agents
    chosen = [agents.get(call["name"])] if "name" in call else agents.list()
    return [
        brief(agent, "name runner model description allow read_only") | {"prompt": agents.prompt(agent.name)}
        for agent in chosen
    ]


def _run_one(call: Call) -> object:
    return _run(call, call.arguments)


def _run_in_parallel(call: Call) -> object:
    with ThreadPoolExecutor(_RUNS_AT_ONCE) as pool:
        return list(pool.map(partial(_run_or_describe_failure, call), call["runs"]))


def _run_or_describe_failure(call: Call, run: dict[str, Any]) -> dict[str, Any]:
    try:
        return _run(call, run)
    except BridgeError as error:
        return {"role": run["name"], "error": error.code, "detail": error.message}


def _run(call: Call, run: dict[str, Any]) -> dict[str, Any]:
    """Ask one agent. `run` has the properties of `_RUN`."""
    timeout = call.get("timeout", DEFAULT_TIMEOUT)
    answer = call.agents.run(run["name"], run["prompt"], timeout=timeout, key=run.get("key"), check=call.check)
    return shown_answer(answer, "role answer")


def _control(call: Call) -> object:
    agents = call.agents
    name = call["name"]
    match call["action"]:
        case "start":
            agents.start(name)
        case "restart":
            agents.start(name, restart=True)
        case "stop":
            agents.stop(name)
        case "kill":
            agents.kill(name)
        case "stream":
            return _stream(call)
    return _summary(agents.get(name))


def _stream(call: Call) -> object:
    """Return a run's output from the cursor on. Without one, that is all of the current or latest run's."""
    name = call["name"]
    if "cursor" in call:
        run, start = _at_cursor(call)
    elif latest := call.agents.runs(name, status=RunStatus.RUNNING, n=1) or call.agents.runs(name, n=1):
        run = latest[0]
        start = 0
    else:
        return "It has had no run."
    # A run that is done keeps its output only if that is not its answer.
    written = run.output or run.answer or ""
    piece = written[start : start + _OUTPUT_CHARACTERS]
    end = start + len(piece)
    shown = brief(run, "status error detail") | {"output": piece, "cursor": f"{run.id}:{end}"}
    if end < len(written):
        shown["more"] = True
    elif run.answer and run.answer != written:
        shown["answer"] = run.answer
    return shown


def _at_cursor(call: Call) -> tuple[Run, int]:
    found = re.fullmatch(r"(run_\w+):([0-9]{1,12})", call["cursor"])
    run = call.agents.find_run(found[1]) if found else None
    if not (found and run and run.agent == call.agents.stored_name(call["name"])):
        raise BridgeError("usage", "That is not a cursor of this agent's.", "Give the last one returned, or none.")
    return run, int(found[2])


def _summary(agent: AgentInfo) -> dict[str, Any]:
    condition = "" if agent.condition == agent.state else " condition"
    return brief(agent, f"name state runner description problem{condition}")


def _summary_with_warnings(call: Call, agent: AgentInfo) -> dict[str, Any]:
    summary = _summary(agent)
    if warnings := call.agents.cautions(agent.name):
        summary["warnings"] = warnings
    return summary


TOOLS = (
    Tool(
        "create_agent",
        "Create a persistent agent. Only when your user asks.",
        _create,
        _NAME | _SETTINGS,
        required=("name", "runner"),
    ),
    Tool("list_agents", "List persistent agents.", _list, {}),
    Tool("delete_agent", "Delete an agent with its memory and workspace.", _delete, _NAME, required=("name",)),
    Tool(
        "update_agent_config",
        "Change an agent's settings. allow replaces the list, and add_allow adds to it.",
        _update,
        _NAME | _SETTINGS | {"add_allow": TEXTS},
        required=("name",),
    ),
    Tool("get_agent_configs", "Show agents' settings and prompts.", _configs, _NAME),
    Tool(
        "run_agent",
        "Ask one of your agents, even a stopped one.",
        _run_one,
        _RUN | {"timeout": SECONDS},
        required=("name", "prompt"),
    ),
    Tool(
        "run_agents_parallel",
        "Ask several of your agents at once, each its own prompt.",
        _run_in_parallel,
        {
            "runs": {"type": "array", "items": {"type": "object", "properties": _RUN, "required": ["name", "prompt"]}},
            "timeout": SECONDS,
        },
        required=("runs",),
    ),
    Tool(
        "agent_control",
        "Start, stop or check an agent. kill ends its current run. stream shows that run's output so far.",
        _control,
        {"action": one_of("start stop restart status kill stream"), "cursor": about(TEXT, "from the last stream")}
        | _NAME,
        required=("action", "name"),
    ),
)
