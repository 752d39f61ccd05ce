"""The methods that give a prompt to one agent or several."""

import os

from agent_bridge.agents.records import Merged
from agent_bridge.api.hub import DEFAULT_TIMEOUT, QUERY_TIMEOUT, failure
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.protocol.errors import BridgeError

from . import views
from .views import View


def run(gateway: Gateway, params: Params) -> View:
    return _ask(gateway, params, gateway.target(params, "agentName"))


def a2a(gateway: Gateway, params: Params) -> View:
    agent = gateway.target(params, "toAgent")
    return _ask(gateway, params, agent) | {"from": gateway.peer_towards(agent).role, "to": agent}


def broadcast(gateway: Gateway, params: Params) -> View:
    is_race = params.flag("race")
    merge = "first_success" if is_race else "concat"
    merged = _fan_out(gateway, params, merge, params.texts("targets") or ("*",))
    results = [
        {"agentName": answer.role, "success": answer.ok, "content": views.content(answer), **views.beside_text(answer)}
        for answer in merged.results
    ]
    return {
        "from": gateway.peer().role,
        "targets": [answer.role for answer in merged.results],
        "total": len(results),
        "successCount": _successes(merged),
        "race": is_race,
        "results": results,
    }


def fanout(gateway: Gateway, params: Params) -> View:
    merge = params.optional_text("mergeStrategy") or "concat"
    merged = _fan_out(gateway, params, merge, params.texts("targets"))
    return {
        "winner": merged.winner,
        "merged": merged.merged,
        "totalResults": len(merged.results),
        "successCount": _successes(merged),
        "results": _texts(merged),
        "tally": merged.tally,
    }


def query(gateway: Gateway, params: Params) -> View:
    timeout = params.seconds("agentTimeoutMs", QUERY_TIMEOUT)
    merged = gateway.hub().query(params.text("prompt"), params.texts("targets"), timeout=timeout)
    _require_anyone_online(merged)
    return {"totalQueried": len(merged.results), "successCount": _successes(merged), "results": _texts(merged)}


def pipeline(gateway: Gateway, params: Params) -> View:
    steps = [(step.text("agentName"), step.optional_text("promptPrefix") or "") for step in params.objects("steps")]
    accumulate = params.flag("accumulateContext")
    timeout = params.seconds("totalTimeoutMs", DEFAULT_TIMEOUT)
    piped = gateway.hub().pipeline(params.text("prompt"), steps, accumulate=accumulate, timeout=timeout)
    outputs = [
        {"agentName": step.role, "output": views.text(step), "success": step.ok, **views.beside_text(step)}
        for step in piped.steps
    ]
    return {
        "totalSteps": len(steps),
        "executedSteps": len(outputs),
        "allSuccess": piped.ok,
        "outputs": outputs,
        "finalOutput": piped.final,
    }


def delegate(gateway: Gateway, params: Params) -> View:
    agent = gateway.target(params, "toAgent")
    callback = params.optional_text("callbackUrl")
    hub = gateway.peer_towards(agent).hub_for(gateway.calls.check)
    task = hub.delegate(agent, params.text("prompt"), callback=callback)
    return {"taskId": task.id, "status": "delegated", "messageId": task.id}


def _ask(gateway: Gateway, params: Params, agent: str) -> View:
    """Ask one agent. Its failure is a result with `isError`, unless it is not running at all."""
    # The caller's own name for the conversation serves as its id, so that it works for an agent on any machine.
    key = params.optional_text("externalKey") or params.optional_text("sessionId") or f"rpc-{os.urandom(8).hex()}"
    metadata = params.optional_object("metadata")
    timeout = params.seconds("timeoutMs", DEFAULT_TIMEOUT)
    model = params.optional_text("model")
    answer = gateway.ask(agent, params.text("prompt"), timeout, key=key, model=model, metadata=metadata)
    if answer.error == "offline":
        raise failure(answer)
    return {
        "messageId": answer.run,
        "sessionId": key,
        "content": views.content(answer),
        "isError": not answer.ok,
        **views.beside_text(answer),
    }


def _fan_out(gateway: Gateway, params: Params, merge: str, targets: tuple[str, ...]) -> Merged:
    judge = None
    if merge == "best":
        # Scripts that were written for Overmind name no judge, so the first target is one.
        judge = params.optional_text("judge") or next(iter(targets), None)
    timeout = params.seconds("agentTimeoutMs", DEFAULT_TIMEOUT)
    merged = gateway.hub().fanout(params.text("prompt"), targets, merge=merge, judge=judge, timeout=timeout)
    _require_anyone_online(merged)
    return merged


def _require_anyone_online(merged: Merged) -> None:
    if all(answer.error == "offline" for answer in merged.results):
        raise BridgeError("offline", "None of those agents is running.", "Start them: agent-bridge agent start --all")


def _successes(merged: Merged) -> int:
    return sum(answer.ok for answer in merged.results)


def _texts(merged: Merged) -> list[View]:
    return [
        {"agentName": answer.role, "success": answer.ok, "text": views.text(answer), **views.beside_text(answer)}
        for answer in merged.results
    ]


METHODS = {
    "agent.run": run,
    "agent.a2a": a2a,
    "agent.broadcast": broadcast,
    "agent.pipeline": pipeline,
    "agent.fanout": fanout,
    "agent.delegate": delegate,
    "agent.query": query,
}
