"""The JSON-RPC methods of `serve`: their names, parameters, results and errors.

The server publishes no schema, and ignores a parameter that it does not know. So a parameter counts as read when a
value of the wrong type is refused.
"""

import httpx

from tests.public_api.program import runner_flags, start_server
from tests.public_api.surface import Surface
from tests.support.web import Recorder

_INVALID_PARAMS = -32602
_WRONG_FOR_ANY_PARAMETER = [[]]
_ACCEPTED_AND_IGNORED = {"runner": "claude", "fromAgent": "someone", "initiator": "someone"}
_PROMPT = {"prompt": "Ready?"}
_ECHO = {"agentName": "echo"}
_RUN_OPTIONS = {"sessionId": "s", "externalKey": "k", "model": "m", "metadata": {"ticket": 1}, "timeoutMs": 60_000}
_TIMEOUT = {"agentTimeoutMs": 60_000}


class _Caller:
    """Calls methods and owns the surface that they show. Only one thread may use it."""

    def __init__(self, http):
        self.http = http
        self.surface = Surface()

    def post(self, method, params):
        return self.http.post("/rpc", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

    def call(self, method, required=None, optional=None):
        """Record which parameters a method reads, then call it without the optional ones and with them."""
        required = required or {}
        entry = self.surface[method]
        for name in required | (optional or {}):
            reply = self.post(method, required | {name: _WRONG_FOR_ANY_PARAMETER})
            if reply.get("error", {}).get("code") == _INVALID_PARAMS:
                entry.offers.add(f"reads {name}")
        result = self.record(method, required)
        if optional:
            result = self.record(method, required | optional)
        return result

    def record(self, method, params, case=None):
        reply = self.post(method, params)
        assert "result" in reply, (method, params, reply)
        self.surface[f"{method} ({case})" if case else method].add_result(reply)
        return reply["result"]

    def record_failure(self, method, params, case):
        reply = self.post(method, params)
        entry = self.surface[f"{method} ({case})"]
        entry.add_result(reply)
        entry.offers.add(f"error code {reply['error']['code']}")


def observe(program):
    owner = program.host()
    owner.json("agent", "create", "echo", *runner_flags("print(1)"))
    owner.json("agent", "start", "echo")
    server = start_server(owner, "serve")
    headers = {"authorization": f"Bearer {server['token']}"}
    with httpx.Client(base_url=server["url"], headers=headers, trust_env=False, timeout=60) as http:
        caller = _Caller(http)
        for method in http.get("/health").json()["rpcMethods"]:
            caller.surface[method].offers.add("is listed")
        run = _ask(caller)
        _look_back(caller, run)
        _hand_over(caller, Recorder(program.world, (200, "")).url)
        owner.json("agent", "stop", "echo")
        _while_stopped(caller)
    return caller.surface


def _ask(caller):
    caller.call("health.ping")
    caller.call("agent.list")
    caller.call("agent.status", _ECHO)
    caller.call("agent.kill", _ECHO)
    targets = {"targets": ["echo"]}
    run = caller.call("agent.run", _PROMPT | _ECHO, _RUN_OPTIONS)
    caller.record("agent.run", _PROMPT | _ECHO | _ACCEPTED_AND_IGNORED, case="ignored parameters")
    caller.call("agent.a2a", _PROMPT | {"toAgent": "echo"}, _RUN_OPTIONS)
    caller.call("agent.broadcast", _PROMPT, targets | _TIMEOUT | {"race": True})
    caller.call("agent.query", _PROMPT | targets, _TIMEOUT)
    caller.call("agent.fanout", _PROMPT | targets, _TIMEOUT | {"mergeStrategy": "vote"})
    caller.call("agent.fanout", _PROMPT | targets | {"mergeStrategy": "best"}, {"judge": "echo"})
    options = {"accumulateContext": True, "totalTimeoutMs": 60_000}
    caller.call("agent.pipeline", _PROMPT | {"steps": [_ECHO]}, options)
    for name in ("agentName", "promptPrefix"):
        step = _ECHO | {name: _WRONG_FOR_ANY_PARAMETER}
        caller.record_failure("agent.pipeline", _PROMPT | {"steps": [step]}, f"a step's {name} is wrong")
    return run


def _look_back(caller, run):
    filters = {"toAgent": "echo", "fromAgent": "backend", "status": "done", "limit": 5, "offset": 0, "sinceHours": 1}
    caller.call("message.history", optional=filters)
    for method in ("message.get", "message.replay"):
        caller.call(method, {"id": run["messageId"]})
    for method in ("message.stats", "session.list", "session.stats"):
        caller.call(method)
    for method in ("session.get", "session.delete"):
        caller.call(method, _ECHO | {"externalKey": run["sessionId"]})


def _hand_over(caller, callback_url):
    text = {"from": "+15550100", "text": "Hello"}
    caller.call("webhook.sms", text, {"autoDispatch": False})
    caller.call("webhook.sms", text | _ECHO | {"autoDispatch": True})
    caller.record("webhook.sms", {"payload": {"From": "+15550100", "Body": "Hello"}}, case="a provider's payload")
    caller.record_failure("webhook.sms", text | {"autoDispatch": True}, "no agent takes it")
    caller.call("agent.delegate", _PROMPT | {"toAgent": "echo"}, {"callbackUrl": callback_url})


def _while_stopped(caller):
    task = caller.post("agent.delegate", _PROMPT | {"toAgent": "echo"})["result"]
    caller.record("message.get", {"id": task["taskId"]}, case="a pending task")
    caller.record_failure("agent.run", _PROMPT | _ECHO, "offline")
    caller.record_failure("agent.status", {"agentName": "nobody"}, "no such agent")
    caller.record_failure("nonesuch", {}, "no such method")
