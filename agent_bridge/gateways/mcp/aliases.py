"""Other spellings of tools and arguments, as Overmind's users send them. They are accepted, and never listed."""

from typing import Any

from agent_bridge.protocol.errors import BridgeError

from .tool import Tool

TOOL_NAMES = {"run_hermes": "run_agent"}

_AGENT = {"agentName": "name"}
# For each tool, our name for each of theirs. A tool with no row has `_AGENT`, if it takes a `name`.
_ARGUMENTS = {
    "a2a_hub": {
        "target": "peer",
        "targets": "peers",
        "message": "prompt",
        "mergeStrategy": "merge",
        "callbackUrl": "callback",
        "accumulateContext": "accumulate",
        "taskId": "task",
    },
    "kanban_hub": {"taskId": "id", "assignee": "to", "parents": "after", "reason": "text", "status": "state"},
}


def translated(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments as the tool's schema names them. What has the wrong type is left for that to refuse."""
    ours = _renamed(arguments, _ARGUMENTS.get(tool.name, _AGENT if "name" in tool.properties else {}))
    match tool.name:
        case "run_agent":
            return _run(ours)
        case "run_agents_parallel" if isinstance(ours.get("runs"), list):
            ours["runs"] = [_run(run) if isinstance(run, dict) else run for run in ours["runs"]]
        case "a2a_hub" if isinstance(ours.get("steps"), list):
            ours["steps"] = [_step(step) for step in ours["steps"]]
        case "kanban_hub" if "agentName" in ours:
            # With any other action, or beside an assignee, it says who is calling, which here the token does.
            agent = ours.pop("agentName")
            if ours.get("action") in ("create", "list", "assign"):
                ours.setdefault("to", agent)
    return ours


def _renamed(arguments: dict[str, Any], our_names: dict[str, str]) -> dict[str, Any]:
    renamed = dict(arguments)
    for theirs, ours in our_names.items():
        if theirs not in renamed:
            continue
        value = renamed.pop(theirs)
        if renamed.setdefault(ours, value) != value:
            raise BridgeError("usage", f"`{theirs}` and `{ours}` are one argument, and differ.", "Give only one.")
    return renamed


def _run(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return one run's arguments without `runner`, since the agent's profile picks that."""
    return {name: value for name, value in _renamed(arguments, _AGENT).items() if name != "runner"}


def _step(step: object) -> object:
    match step:
        case {"agentName": str(agent), "promptPrefix": str(prefix)} if prefix:
            return f"{agent}:{prefix}"
        case {"agentName": str(agent)}:
            return agent
    return step
