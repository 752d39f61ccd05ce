"""The environment variables that the docs list, and an effect of each."""

import base64
import hmac
import json
import re
import subprocess
import sys

import httpx

from tests.public_api.program import python_line, runner_flags, start_server
from tests.public_api.surface import Surface
from tests.support.projects import free_port, until
from tests.support.web import Recorder

_VARIABLE = re.compile(r"\b(?:AGENT_BRIDGE_[A-Z_]+|[A-Z_]+_(?:API_KEY|BASE_URL|AUTH_?TOKEN|NGROK_PATH))\b")
_SECRET = "a-secret-that-is-long-enough"
_KEY_FOR_MODEL = {
    "claude": "ANTHROPIC_API_KEY",
    "gpt": "OPENAI_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "glm": "GLM_API_KEY",
    "minimax": "MINIMAX_CN_API_KEY",
    "another": "OPENROUTER_API_KEY",
}
_MODEL_REPLY = 'data: {"choices": [{"delta": {"content": "Yes."}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'


def observe_docs(program):
    surface = Surface()
    for variable in _VARIABLE.findall(program.manual()):
        surface[variable].offers.add("is in the docs")
    return surface


def observe(program):
    surface = Surface()
    backend, mobile = program.pair()
    for probe in (_folder_and_peer, _numbers, _listener, _ring, _agents, _gateway, _team_relay):
        for variable, effect, was_seen in probe(program, backend, mobile):
            if was_seen:
                surface[variable].offers.add(effect)
    return surface


# Each probe yields a variable, an effect that it should have, and whether that effect was seen.


def _folder_and_peer(program, backend, mobile):
    status = backend.json("status", env={"AGENT_BRIDGE_DIR": str(mobile.state)})
    yield "AGENT_BRIDGE_DIR", "names the state folder", status["role"] == "mobile"
    result = backend.run("status", env={"AGENT_BRIDGE_AS": "nobody"}, expect=None)
    yield "AGENT_BRIDGE_AS", "picks the peer", result.code == 1


def _numbers(program, backend, mobile):
    wait = ["wait", "--timeout", 0]
    host = ["host", "--role", "backend", "--local", "--port", free_port()]
    readers = {
        "AGENT_BRIDGE_WAKE_LIMIT": (mobile, wait),
        "AGENT_BRIDGE_OUTAGE_SECONDS": (mobile, wait),
        "AGENT_BRIDGE_HOPS": (mobile, ["send", "--type", "ack"]),
        "AGENT_BRIDGE_HEARTBEAT_SECONDS": (program.project("heartbeat"), host),
        "AGENT_BRIDGE_TUNNEL_SECONDS": (program.project("tunnel"), host),
    }
    for variable, (project, command) in readers.items():
        result = project.run("--json", *command, env={variable: "many"}, expect=None)
        is_refused = result.json.get("error", {}).get("code") == "bad_setting"
        yield variable, f"is read as a number by {command[0]}", is_refused


def _listener(program, backend, mobile):
    agent = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    program.world.started.append(agent)
    listener = mobile.start("wait", "--json", "--timeout", 30, env={"AGENT_BRIDGE_AGENT_PID": str(agent.pid)})
    until(lambda: mobile.json("status")["listening"])
    agent.communicate(b"\n")
    error = listener.finish(expect=None).error
    yield "AGENT_BRIDGE_AGENT_PID", "ends a listener with that process", error["code"] == "agent_gone"


def _ring(program, backend, mobile):
    backend.send("Wake up.")
    code = "import os; open('rung', 'w').write(str('AGENT_BRIDGE_LINE' in os.environ))"
    mobile.start("ring", "--exec", python_line(code))
    rung = mobile.path / "rung"
    was_set = until(lambda: rung.exists() and rung.read_text())
    yield "AGENT_BRIDGE_LINE", "is set for the command of ring", was_set == "True"


def _agents(program, backend, mobile):
    created = backend.json("agent", "create", "lister", *runner_flags("import os; print(*os.environ)"))
    yield "AGENT_BRIDGE_DATA", "holds the profiles", created["path"].startswith(program.world.env["AGENT_BRIDGE_DATA"])
    backend.json("agent", "start", "lister")
    receiver = Recorder(program.world, (200, ""))
    secret = {"AGENT_BRIDGE_CALLBACK_SECRET": _SECRET}
    backend.json("delegate", "lister", "List them.", "--callback", receiver.url, env=secret)
    headers, body = until(lambda: receiver.requests)[0]
    seconds, signature = re.fullmatch(r"t=(\d+),v1=(\w+)", headers["X-Agent-Bridge-Signature"]).groups()
    expected = hmac.digest(_SECRET.encode(), f"{seconds}.".encode() + body, "sha256").hex()
    yield "AGENT_BRIDGE_CALLBACK_SECRET", "signs callbacks", signature == expected
    names = json.loads(body)["content"][0]["text"].split()
    for variable in ("AGENT_BRIDGE_AGENT", "AGENT_BRIDGE_RUN", "AGENT_BRIDGE_HOPS"):
        yield variable, "is set for a runner", variable in names


def _gateway(program, backend, mobile):
    secrets = {name: f"{name}-{_SECRET}" for name in ("AGENT_BRIDGE_WEBHOOK_SECRET", "TWILIO_AUTH_TOKEN")}
    server = start_server(backend, "serve", "--webhook", "sms=lister", env=secrets | {"AGENT_BRIDGE_TOKEN": _SECRET})
    yield "AGENT_BRIDGE_TOKEN", "is the gateways' token", server["token"] == _SECRET
    with httpx.Client(headers={"authorization": f"Bearer {server['token']}"}, trust_env=False, timeout=60) as http:
        yield from _webhooks(http, f"{server['url']}/webhook/sms", secrets)
        yield from _model_keys(http, f"{server['url']}/rpc", backend)


def _webhooks(http, url, secrets):
    body = json.dumps({"from": "+15550100", "text": "Hello"}).encode()
    digest = hmac.digest(secrets["AGENT_BRIDGE_WEBHOOK_SECRET"].encode(), body, "sha256")
    reply = http.post(url, content=body, headers={"x-hub-signature-256": f"sha256={digest.hex()}"})
    yield "AGENT_BRIDGE_WEBHOOK_SECRET", "checks JSON webhooks", reply.is_success
    form = {"Body": "Hello", "From": "+15550100"}
    signed = url + "".join(name + value for name, value in form.items())
    digest = hmac.digest(secrets["TWILIO_AUTH_TOKEN"].encode(), signed.encode(), "sha1")
    reply = http.post(url, data=form, headers={"x-twilio-signature": base64.b64encode(digest).decode()})
    yield "TWILIO_AUTH_TOKEN", "checks Twilio's webhooks", reply.is_success


def _model_keys(http, url, owner):
    provider = Recorder(owner.world, (200, _MODEL_REPLY))
    owner.json("agent", "create", "thinker", "--runner", "openai", "--model", "gpt", "--base-url", provider.url)
    keys = {variable: f"the-key-for-{model}" for model, variable in _KEY_FOR_MODEL.items()}
    owner.json("agent", "start", "thinker", env=keys)
    for model, variable in _KEY_FOR_MODEL.items():
        provider.requests.clear()
        params = {"agentName": "thinker", "prompt": "Ready?", "model": model}
        http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "agent.run", "params": params})
        sent = [headers["authorization"] for headers, _ in provider.requests]
        yield variable, f"is the key for the model `{model}`", sent == [f"Bearer {keys[variable]}"]


def _team_relay(program, backend, mobile):
    operator = program.project("operator")
    database = operator.path / "named.db"
    operator.env = {"AGENT_BRIDGE_RELAY_TOKEN": _SECRET, "AGENT_BRIDGE_RELAY_DB": str(database)}
    relay = start_server(operator, "relay", "serve")
    yield "AGENT_BRIDGE_RELAY_DB", "names the relay's database", database.exists()
    hosted = operator.run("host", "--role", "backend", "--relay", relay["address"], expect=None)
    yield "AGENT_BRIDGE_RELAY_TOKEN", "lets a host create a bridge", hosted.code == 0
