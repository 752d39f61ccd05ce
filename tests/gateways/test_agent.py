"""`Agent`: its one event loop, its handle on the bridge, and its own port."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge import Agent, AsyncBridge, BridgeError
from agent_bridge.protocol import limits
from tests.gateways.test_rpc import Curl, python
from tests.support import needs
from tests.support.projects import until

pytestmark = needs.need(needs.program("curl"), "needs curl")

PROGRAM = """
import asyncio, httpx, sys
from agent_bridge import Agent, Agents, BridgeError

agent = Agent("desk", allow=["*"])
client = httpx.AsyncClient(trust_env=False)
lock = asyncio.Lock()

@agent.method("fetch")
async def fetch(url):
    async with lock:
        await asyncio.sleep(0.05)
        return (await client.get(url)).json()["agent"]

barrier = asyncio.Barrier(20)
agent.method("meet")(lambda: barrier.wait())

@agent.method("everyone")
def everyone():
    return {answer.role: answer.error for answer in agent.bridge.hub.broadcast("x").results}

@agent.method("quit")
async def quit():
    sys.exit()

@agent.method("echo")
def echo(text):
    return text

@agent.method("refuse")
def refuse():
    raise BridgeError("no_stock", "It is sold out.", "Try another.")

@agent.method("ask")
def ask(peer, prompt):
    return agent.bridge.hub.ask(peer, prompt).answer

agent.serve(port=0)
"""
HOPS = "time.sleep(600 if 'hold' in last else 0); print(os.environ['AGENT_BRIDGE_HOPS'], 'Alpha' in given)"


def start_desk(fleet):
    python(fleet.project, "-c", PROGRAM)
    port = until(lambda: next((one.port for one in fleet.agents.list() if one.name == "desk"), None))
    return Curl(f"http://127.0.0.1:{port}", json.loads((fleet.project.state / "gateway.json").read_text())["token"])


def test_async_methods_share_a_client_and_a_lock_and_each_call_on_the_port_is_a_run(fleet):
    rpc = start_desk(fleet)
    url = f"{rpc.url}/health"
    assert rpc("quit", "error")["data"]["code"] == "method_failed"
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(rpc, "fetch", url=url) for _ in range(3)]
        calls += [pool.submit(fleet.hub.call, "desk", "fetch", {"url": url}, timeout=60) for _ in range(3)]
    assert [call.result() for call in calls] == ["desk"] * 6
    assert fleet.statuses("desk") == ["failed"] + ["done"] * 6

    batch = [{"jsonrpc": "2.0", "id": n, "method": "meet"} for n in range(20)]
    assert sorted(reply["result"] for reply in rpc.raw(json.dumps(batch))) == list(range(20))

    refused = rpc("refuse", "error")["data"]
    assert refused == {"code": "no_stock", "message": "It is sold out.", "fix": "Try another."}
    secret = "ghp_" + "aB3dE6gH9" * 4
    assert rpc("echo", text=secret) == secret
    assert secret not in repr(fleet.agents.runs("desk")[0])
    large = "word " * (limits.BODY_BYTES // 4)
    assert (rpc("echo", text=large), fleet.statuses("desk")[-1]) == (large, "done")
    rpc("echo", text="again")
    recorded = rpc("message.history", limit=1)["messages"][0]
    assert json.loads(rpc("message.replay", id=recorded["id"])["response"]) == {"result": "again"}


def test_the_port_acts_as_its_agent_towards_every_other(fleet):
    fleet.add("vault")
    fleet.add("open", allow=["desk"])
    owners = fleet.hub.ask("vault", "mine").run
    rpc = start_desk(fleet)
    asked = rpc("agent.a2a", fromAgent="backend", toAgent="open", prompt="x", externalKey="k")
    assert (asked["from"], asked["isError"]) == ("desk", False)
    assert rpc("agent.a2a", toAgent="vault", prompt="x")["isError"]
    assert rpc("agent.run", agentName="vault", prompt="x")["isError"]
    for verb in ("agent.broadcast", "agent.fanout", "agent.query"):
        assert rpc(verb, targets=["vault", "open"], prompt="x")["successCount"] == 1
    assert not rpc("agent.pipeline", steps=[{"agentName": "vault"}], prompt="x")["allSuccess"]
    rpc("agent.delegate", toAgent="vault", prompt="x")
    rpc("webhook.sms", agentName="vault", autoDispatch=True, text="x", sender="+1555")
    chat = json.dumps({"model": "vault", "messages": [{"role": "user", "content": "x"}]})
    assert rpc.http("/v1/chat/completions", chat, rpc.bearer)[0] == 403
    assert rpc("message.replay", "error", id=owners)["code"] == rpc("message.get", "error", id=owners)["code"] == -32004
    assert rpc("message.replay", "error", id=asked["messageId"])["data"]["code"] == "not_allowed"
    assert rpc("agent.kill", "error", agentName="vault")["data"]["code"] == "not_allowed"
    until(lambda: fleet.statuses("vault") == ["done"] + ["declined"] * 9)
    assert {message["fromAgent"] for message in rpc("message.history")["messages"]} == {"desk"}
    assert rpc("message.stats")["done"] == 4
    assert rpc("session.get", agentName="open", externalKey="k")["turns"] == 1

    def listed(**filters):
        return [agent["name"] for agent in rpc("agent.list", **filters)["agents"]]

    fleet.agents.stop("vault")
    assert listed(status="offline") == listed(filter={"status": "stopped"}) == ["vault"]
    assert (listed(status="online"), listed(status="online", runner="command")) == (["desk", "open"], ["open"])
    assert rpc("agent.list", "error", status="asleep")["code"] == -32602


def test_a_method_asks_as_its_agent_for_its_caller_and_stops_with_its_run(fleet, mobile):
    fleet.add("vault")
    fleet.add("counter", HOPS, allow=["desk"])
    start_desk(fleet)

    def ask(caller, peer, prompt):
        return caller.api().hub.call("desk", "ask", [peer, prompt], timeout=60)

    assert ask(mobile, "counter", "This is Alpha") == ask(mobile, "counter", "Who?") == "2 True"
    assert ask(fleet.project, "counter", "Who?") == "2 False"
    assert {run.caller_role for run in fleet.agents.runs("counter")} == {"desk"}
    with pytest.raises(BridgeError, match="does not serve desk"):
        ask(fleet.project, "vault", "x")
    asked = mobile.api().hub.call("desk", "everyone", timeout=60)
    assert asked == {"backend": "offline", "vault": "declined", "counter": None}
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(ask, mobile, "counter", "hold")
        until(lambda: fleet.statuses("counter")[-1] == "running")
        fleet.agents.kill("desk")
        assert held.exception().code == "cancelled"
    until(lambda: fleet.statuses("counter")[-1] == "cancelled")


def test_an_agent_is_served_from_an_existing_loop(fleet):
    fleet.add("counter", HOPS, allow=["inner"])
    agent = Agent("inner", folder=fleet.project.state)
    loops = []

    @agent.method("ask")
    async def ask(prompt):
        loops.append(asyncio.get_running_loop())
        return (await hub.ask("counter", prompt)).answer

    hub = agent.async_bridge.hub

    async def run():
        serving = asyncio.create_task(agent.serve_async())
        assert (await hub.ask("counter", "outside a method")).answer == "1 False"
        await asyncio.to_thread(until, lambda: fleet.agents.get("inner").state == "idle")
        owner = await AsyncBridge.open(fleet.project.state)
        assert await owner.hub.call("inner", "ask", ["x"]) == "2 False"
        assert loops == [asyncio.get_running_loop()]

        held = asyncio.create_task(owner.hub.call("inner", "ask", ["hold"]))
        await asyncio.to_thread(until, lambda: fleet.statuses("counter")[-1] == "running")
        held.cancel()
        await asyncio.to_thread(until, lambda: fleet.statuses("counter")[-1] == "cancelled")
        serving.cancel()
        await asyncio.wait([serving, held])

    asyncio.run(run())
    assert (fleet.statuses("inner"), fleet.agents.get("inner").pid) == (["done", "cancelled"], None)
