"""JSON-RPC and webhooks, driven by plain curl against real agents."""

import base64
import hmac
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import httpx
import pytest

from tests.client.test_shared_polls import ASKS, Answerer
from tests.support import needs
from tests.support.projects import is_alive, until
from tests.support.web import Recorder

pytestmark = needs.need(needs.program("curl"), "needs curl")
EXAMPLES = Path(__file__).parents[2] / "examples"


class Curl:
    def __init__(self, url, token):
        self.url = url
        self.bearer = f"Authorization: Bearer {token}"
        self.called = set()

    def http(self, path, data=None, *headers):
        line = ["curl", "-sS", "--noproxy", "*", "-w", "\n%{http_code}", self.url + path, *(f"-H{h}" for h in headers)]
        line += [] if data is None else ["--data-binary", "@-"]
        text, _, status = subprocess.check_output(line, input=data or "", encoding="utf-8", timeout=90).rpartition("\n")
        return int(status), json.loads(text) if text.startswith(("{", "[")) else text

    def raw(self, text):
        return self.http("/rpc", text, self.bearer)[1]

    def __call__(self, method, expect="result", **params):
        self.called.add(method)
        reply = self.raw(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        assert expect in reply, reply
        return reply[expect]


def serve(project, *flags, **options):
    process = project.start("serve", "--port", 0, "--json", *flags, **options)
    return process, Curl(**json.loads(process.stdout.readline()))


def python(project, *arguments):
    process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=project.path, env=project.world.env)
    project.world.started.append(process)
    return process


@pytest.mark.slow
def test_curl_drives_every_method(world, fleet):
    fleet.add_all(up="print(last.upper() + '!' * ('alpha' in given))", yes="print('1')", bad="sys.exit('broken')")
    fleet.add("off", start=False)
    process, rpc = serve(fleet.project)
    ran = rpc("agent.run", agentName="up", prompt="alpha", runner="kilo", metadata={"ticket": 7})
    assert (ran["content"], ran["isError"]) == ([{"type": "text", "text": "ALPHA!"}], False)
    assert rpc("agent.run", agentName="up", prompt="b", sessionId=ran["sessionId"])["content"][0]["text"] == "B!"
    a2a = rpc("agent.a2a", fromAgent="someone-else", toAgent="up", prompt="c", externalKey="+1555")
    assert (a2a["from"], a2a["to"], a2a["content"][0]["text"]) == ("backend", "up", "C")
    assert rpc("agent.run", agentName="bad", prompt="x")["isError"]
    all_of = rpc("agent.broadcast", fromAgent="x", prompt="d")
    assert (all_of["total"], all_of["successCount"], all_of["results"][0]["content"][0]["text"]) == (4, 2, "D")
    assert rpc("agent.broadcast", prompt="d", targets=["bad", "yes"], race=True)["successCount"] == 1
    steps = [{"agentName": "up", "promptPrefix": "Say"}, {"agentName": "bad"}, {"agentName": "yes"}]
    piped = rpc("agent.pipeline", initiator="x", prompt="e", steps=steps, totalTimeoutMs=60_000)
    assert (piped["totalSteps"], piped["executedSteps"], piped["allSuccess"], piped["outputs"][0]["output"]) == (
        3,
        2,
        False,
        "E",
    )
    best = rpc("agent.fanout", prompt="f", targets=["yes", "up"], mergeStrategy="best")
    assert (best["winner"], best["merged"], best["totalResults"]) == ("yes", "1", 2)
    assert rpc("agent.query", prompt="g", targets=["up", "off"], agentTimeoutMs=30_000)["successCount"] == 1
    callback = Recorder(world, (200, ""))
    task = rpc("agent.delegate", toAgent="up", prompt="h", callbackUrl=callback.url)
    assert until(lambda: callback.bodies)[0]["taskId"] == task["taskId"] and task["status"] == "delegated"
    assert rpc("message.get", id=task["messageId"])["response"] == "H"
    assert [rpc("agent.status", agentName=name)["status"] for name in ("up", "off")] == ["idle", "offline"]
    assert rpc("agent.kill", agentName="up")["killed"] is False and rpc("agent.list")["stats"]["total"] == 4
    assert rpc("message.get", id=ran["messageId"])["metadata"] == {"ticket": 7}
    assert rpc("message.replay", id=ran["messageId"])["metadata"]["replayOf"] == ran["messageId"]
    assert rpc("message.history", toAgent="up", limit=2, offset=1, sinceHours=1)["messages"][0]["prompt"] == "h"
    assert rpc("message.history", status="failed")["count"] == rpc("message.stats")["failed"] == 4
    assert rpc("session.list")["count"] == rpc("session.stats")["total"] > 3
    conversation = {"agentName": "up", "externalKey": "+1555"}
    assert rpc("session.get", **conversation)["turns"] == 1 and rpc("session.delete", **conversation)["deleted"]
    assert rpc("webhook.sms", From="+1666", Body="hi") == {
        "text": "hi",
        "from": "+1666",
        "externalKey": "+1666",
        "dispatched": False,
    }
    assert rpc("health.ping")["pong"]
    for code, method, params in [
        (-32004, "session.get", conversation),
        (-32004, "agent.run", {"agentName": "nobody", "prompt": "x"}),
        (-32005, "agent.run", {"agentName": "off", "prompt": "x"}),
        (-32005, "agent.fanout", {"targets": ["off"], "prompt": "x"}),
        (-32602, "agent.run", {"agentName": "up", "prompt": 1}),
        (-32602, "agent.fanout", {"targets": ["up"], "prompt": "x", "mergeStrategy": "longest"}),
        (-32003, "webhook.sms", {"from": "a", "text": "b", "autoDispatch": True}),
        (-32000, "agent.run", {"agentName": "up", "prompt": "ghp_" + "aB3dE6gH9" * 4}),
    ]:
        assert rpc(method, "error", **params)["code"] == code, (method, params)
    health = rpc.http("/health")[1]
    assert set(health.pop("rpcMethods")) == rpc.called and (health["status"], health["peerCount"]) == ("online", 4)
    steps = [{"agentName": "up"}] * 5
    rpc.raw(json.dumps({"jsonrpc": "2.0", "method": "agent.pipeline", "params": {"prompt": "last", "steps": steps}}))
    assert rpc.http("/shutdown", "", rpc.bearer)[0] == 200 and process.wait(60) == 0
    # Each step echoes the quoted output of the one before.
    assert [run.prompt.lower().strip('"\\') for run in fleet.agents.runs("up", status="done", n=5)] == ["last"] * 5


SPECIFIED = """
import asyncio
from agent_bridge import Agent
agent = Agent("maths")
agent.method("subtract")(lambda minuend, subtrahend: minuend - subtrahend)
agent.method("sum")(lambda *numbers: sum(numbers))
for name in ("update", "notify_hello", "notify_sum"):
    agent.method(name)(lambda *numbers: open("notified", "a").write("x"))
@agent.method("get_data")
async def get_data():
    return ["hello", 5]
agent.serve(port=0)
"""


def test_the_cases_of_the_specification_and_the_same_methods_from_a_peer(fleet, mobile):
    project = fleet.project
    python(project, "-c", SPECIFIED)
    port = until(lambda: next((one.port for one in fleet.agents.list()), None))
    rpc = Curl(f"http://127.0.0.1:{port}", json.loads((project.state / "gateway.json").read_text())["token"])

    def call(method, params=None, **request_id):
        return {"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params}), **request_id}

    def result(value, request_id):
        return {"jsonrpc": "2.0", "result": value, "id": request_id}

    def error(code, message, request_id=None):
        return {"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": request_id}

    invalid = error(-32600, "Invalid Request")
    unparsed = error(-32700, "Parse error")
    batch = [
        call("sum", [1, 2, 4], id="1"),
        call("notify_hello", [7]),
        call("subtract", [42, 23], id="2"),
        {"foo": "boo"},
    ]
    batch += [call("foo.get", {"name": "myself"}, id="5"), call("get_data", id="9")]
    replies = [
        result(7, "1"),
        result(19, "2"),
        invalid,
        error(-32601, "Method not found", "5"),
        result(["hello", 5], "9"),
    ]
    for request, reply in [
        (call("subtract", [42, 23], id=1), result(19, 1)),
        (call("subtract", [23, 42], id=2), result(-19, 2)),
        (call("subtract", {"subtrahend": 23, "minuend": 42}, id=3), result(19, 3)),
        (call("subtract", {"minuend": 42, "subtrahend": 23}, id=4), result(19, 4)),
        (call("update", [1, 2, 3, 4, 5]), ""),
        (call("foobar"), ""),
        (call("foobar", id="1"), error(-32601, "Method not found", "1")),
        ('{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]', unparsed),
        (call(1, "bar"), invalid),
        ('[{"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"}, {"jsonrpc": "2.0", "method"]', unparsed),
        ([], invalid),
        ([1], [invalid]),
        ([1, 2, 3], [invalid] * 3),
        (batch, replies),
        ([call("notify_sum", [1, 2, 4]), call("notify_hello", [7])], ""),
        (call("sum", [1], id=None), result(1, None)),
    ]:
        assert rpc.raw(request if isinstance(request, str) else json.dumps(request)) == reply, request
    until(lambda: (project.path / "notified").read_text() == "xxxx")
    assert rpc("subtract", "error", minuend=1)["code"] == -32602
    assert rpc("subtract", "error", minuend="a", subtrahend=1)["code"] == -32603

    assert mobile.fails("call", "maths", "sum", "[1]")["code"] == "declined"
    fleet.agents.update("maths", allow=["mobile"])
    assert mobile.run("call", "maths", "subtract", '{"minuend": 42, "subtrahend": 23}').out == "19\n"
    assert mobile.fails("call", "maths", "divide")["code"] == "unknown_method"
    assert project.fails("agent", "start", "maths", "--restart")["code"] == "no_runner"


def test_an_agents_own_endpoint_answers_while_the_relay_is_down(fleet):
    fleet.add("solo")
    fleet.project.kill_relay()
    started = fleet.project.json("agent", "start", "solo", "--port", 0)
    rpc = Curl(started["url"], started["token"])
    assert rpc.http("/health")[1]["agent"] == "solo"
    assert rpc("agent.run", prompt="here")["content"][0]["text"] == "here"
    assert rpc("agent.run", "error", prompt=started["token"])["data"]["code"] == "never_sendable"
    assert rpc("agent.broadcast", "error", prompt="x")["code"] == -32005
    rpc.http("/shutdown", "", rpc.bearer)
    until(lambda: not is_alive(started["pid"]))


def test_without_the_token_or_from_a_page_nothing_runs(fleet):
    fleet.add("a")
    process, rpc = serve(fleet.project)
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "agent.run", "params": {"agentName": "a", "prompt": "x"}})
    for path in ("/rpc", "/shutdown"):
        for headers, status in [
            ([], 401),
            ([rpc.bearer + "x"], 401),
            ([rpc.bearer, "Origin: http://127.0.0.1:1"], 403),
        ]:
            refused = rpc.http(path, call, *headers)
            assert (refused[0], refused[1]["error"]["code"]) == (status, -32000)
    for chunked in ([], ["Transfer-Encoding: chunked"]):
        assert rpc.http("/rpc", call + " " * 2_100_000, rpc.bearer, *chunked)[0] == 413
    with httpx.Client(trust_env=False) as stranger:
        assert any(stranger.post(f"{rpc.url}/rpc").status_code == 429 for _ in range(5000))
    assert fleet.statuses("a") == [] and rpc("health.ping")["pong"] and process.poll() is None
    assert (
        fleet.project.fails("send", "--type", "answer", "--body", rpc.bearer, "--to", "a")["code"] == "never_sendable"
    )


def test_a_webhook_is_checked_handed_over_once_and_kept_through_an_outage(fleet):
    fleet.add("desk")
    project = fleet.project
    flags = ["--webhook", "sms=desk", "--public-url", "https://example.test"]
    assert project.fails("serve", "--port", 0, *flags)["code"] == "no_secret"
    _, rpc = serve(project, *flags, env={"TWILIO_AUTH_TOKEN": "twilio", "AGENT_BRIDGE_WEBHOOK_SECRET": "json"})
    form = {"Body": "héllo & more", "From": "+1555", "MessageSid": "SM1"}
    signed = "https://example.test/webhook/sms" + "".join(name + value for name, value in form.items())
    twilio = "X-Twilio-Signature: " + base64.b64encode(hmac.digest(b"twilio", signed.encode(), "sha1")).decode()
    assert rpc.http("/webhook/sms", urlencode(form | {"Body": "forged"}), twilio)[0] == 401
    assert rpc.http("/webhook/other", urlencode(form), twilio)[0] == 404
    for _ in "12":
        assert rpc.http("/webhook/sms", urlencode(form), twilio)[1].endswith("<Response/>")
    until(lambda: fleet.statuses("desk") == ["done"])

    def post(text, age=0):
        at = int(time.time()) - age
        signature = hmac.digest(b"json", f"{at}.{text}".encode(), "sha256").hex()
        return rpc.http("/webhook/sms", text, f"X-Agent-Bridge-Signature: t={at},v1={signature}")

    project.kill_relay()
    text = json.dumps({"id": 9, "from": "ana", "text": "in the dark"})
    assert [post(text, age=600)[0], post("{}")[0], rpc.http("/webhook/sms", text)[0]] == [401, 400, 401]
    assert [post(text)[1], post(text)[1]] == [{"duplicate": False}, {"duplicate": True}]
    project.host()
    until(lambda: fleet.statuses("desk") == ["done", "done"])
    assert [run.answer for run in fleet.agents.runs()] == ['"in the dark"', '"héllo & more"']
    assert {session.key for session in fleet.agents.sessions()} == {"ana", "+1555"}


def test_fifty_calls_at_once_share_the_peers_polls(backend, mobile, proxy):
    _, rpc = serve(mobile)
    batch = [
        {"jsonrpc": "2.0", "id": n, "method": "agent.run", "params": {"agentName": "backend", "prompt": str(n)}}
        for n in range(ASKS)
    ]
    with ThreadPoolExecutor(1) as pool:
        answering = pool.submit(Answerer(backend).answer_all)
        replies = rpc.raw(json.dumps(batch))
        answering.result()
    assert [reply["result"]["content"][0]["text"] for reply in replies] == [f"re {n}" for n in range(ASKS)]
    assert len(proxy.seen("poll")) == 1


def test_serve_hosts_a_bridge_in_a_folder_that_has_none(world):
    project = world.project("app")
    process, rpc = serve(project)
    assert project.json("status")["role"] == "owner"
    assert rpc("agent.list")["agents"] == []
    assert rpc.http("/shutdown", "", rpc.bearer)[0] == 200
    assert process.wait(60) == 0


@needs.posix
def test_ctrl_c_lets_a_call_that_is_under_way_finish(fleet):
    fleet.add("slow", "time.sleep(3); print(last)")
    # A shell's background job ignores SIGINT, and so would everything that the tests start from one.
    process, rpc = serve(fleet.project, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(rpc, "agent.run", agentName="slow", prompt="still here")
        until(lambda: fleet.statuses("slow") == ["running"])
        process.send_signal(signal.SIGINT)
        assert call.result()["content"][0]["text"] == "still here"
    process.finish(expect=130)


def test_the_example_runs(world):
    project = world.project("example")
    workers = [python(project, EXAMPLES / f"{name}_worker.py") for name in ("risk", "pricing")]
    out = subprocess.check_output(
        [sys.executable, EXAMPLES / "coordinator.py"], cwd=project.path, env=world.env, text=True
    )
    assert out.splitlines() == ["10 ACME for 1200: approved", "500 ACME for 60000: refused", "1 GLOBEX: unknown_symbol"]
    project.run("close")
    assert [worker.wait(60) for worker in workers] == [0, 0]
