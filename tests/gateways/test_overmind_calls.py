"""The MCP calls of Overmind's users, as they write them."""

import asyncio
import json
import subprocess
import sys
import tomllib
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.gateways.test_mcp import connected
from tests.gateways.test_rpc import serve
from tests.support import needs
from tests.support.projects import until
from tests.support.web import Recorder

GATED = """
print("first words", flush=True)
while not os.path.exists("gate"):
    time.sleep(0.02)
print("last words")
"""


def curl_line(started, tool, *headers, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    flags = [f"-H{header}" for header in (f"Authorization: Bearer {started['token']}", *headers)]
    return ["curl", "-sS", "--fail", "--noproxy", "*", started["url"], *flags, "-d", json.dumps(call)]


def curl(started, tool, *headers, **arguments):
    result = json.loads(subprocess.check_output(curl_line(started, tool, *headers, **arguments), timeout=90))["result"]
    assert not result["isError"], result
    return result["content"][0]["text"]


def serve_mcp(project, *flags):
    return json.loads(project.start("mcp", "--http", "--port", 0, "--json", *flags).stdout.readline())


@needs.need(needs.program("curl"), "needs curl")
def test_three_single_posts_from_curl_create_run_and_delete(world):
    started = serve_mcp(world.project("app"), "--with=agents")
    as_json = "Content-Type: application/json"
    command = f'"{sys.executable}" -c "print(input().upper())"'
    curl(started, "create_agent", name="smoke", runner="command", command=command, prompt="pong")
    ran = curl(started, "run_agent", as_json, runner="kilo", agentName="smoke", prompt="ping")
    assert json.loads(ran)["role"] == "smoke" and json.loads(ran)["answer"].isupper()
    assert (
        curl(started, "delete_agent", as_json, "Accept: application/json, text/event-stream", name="smoke") == "Done."
    )
    assert curl(started, "list_agents", "Accept: text/event-stream", "MCP-Protocol-Version: 2025-06-18") == "[]"


@needs.need(needs.program("curl"), "needs curl")
def test_a_single_wait_whose_client_hangs_up_consumes_nothing(backend, mobile):
    started = serve_mcp(mobile)
    with subprocess.Popen(curl_line(started, "wait", timeout=600)) as waiting:
        until(mobile.is_heard)
        waiting.kill()
    until(lambda: not mobile.mailbox.peer_dir.is_listening())
    backend.send("still here")
    assert "still here" in curl(started, "wait")
    assert curl(started, "inbox") == "No unread mail."


@pytest.mark.slow
def test_the_official_client_makes_each_hub_and_agent_call(world, fleet):
    fleet.add_all(one="print(1)", up="print(last.upper())", slow=GATED)
    callback = Recorder(world, (200, ""))

    async def run():
        async with connected(fleet.project, "agents", "kanban", over="http") as call:
            listed = json.dumps([[tool.name, list(tool.input_schema["properties"])] for tool in call.tools])
            assert not [name for name in ("run_hermes", "agentName", "target", "taskId", "parents") if name in listed]
            for tool in ("run_agent", "run_hermes"):
                assert (await call(tool, runner="hermes", agentName="up", prompt="a"))["answer"] == "A"
                assert (await call(tool, agentName="up", prompt="b"))["answer"] == "B"
            assert "differ" in await call("run_agent", fails=True, agentName="up", name="one", prompt="a")
            runs = [{"runner": "kilo", "agentName": "up", "prompt": "p"}]
            assert (await call("run_agents_parallel", runs=runs))[0]["answer"] == "P"

            async def hub(action, **arguments):
                return await call("a2a_hub", action=action, **arguments)

            both = ["one", "up"]
            assert {peer["role"] for peer in await hub("discover")} == {"slow", *both}
            assert await hub("status", target="up") == [{"role": "up", "state": "idle"}]
            assert (await hub("send", target="up", message="c"))["answer"] == "C"
            steps = [{"agentName": "one"}, {"agentName": "up", "promptPrefix": "Shout: this"}]
            assert (await hub("pipeline", steps=steps, message="d"))["final"] == '"1"'
            assert "Shout: this" in fleet.agents.runs("up")[0].prompt
            assert (await hub("fanout", targets=both, message="e", mergeStrategy="best"))["winner"] == "one"
            assert (await hub("fanout", targets=both, message="e", mergeStrategy="vote"))["tie"]
            assert len((await hub("query", targets=both, message="f"))["results"]) == 2
            assert len((await hub("broadcast", targets=both, message="g", race=False))["results"]) == 2
            task = await hub("delegate", target="up", message="h", callbackUrl=callback.url)
            assert (await asyncio.to_thread(until, lambda: callback.bodies))[0]["taskId"].startswith(task["task"])
            assert fleet.statuses("slow") == []

            async def control(action, **arguments):
                return await call("agent_control", agentName="slow", action=action, **arguments)

            assert await control("stream") == "It has had no run."
            killed = asyncio.create_task(call("run_agent", fails=True, agentName="slow", prompt="i"))
            await asyncio.to_thread(until, lambda: [run for run in fleet.agents.runs("slow") if run.output])
            assert (await control("status"))["state"] == "busy"
            first = await control("stream")
            assert (first["status"], first["output"]) == ("running", "first words\n")
            assert (await control("stream", cursor=first["cursor"]))["output"] == ""
            await control("kill")
            assert "cancelled" in await killed
            (fleet.agents.get("slow").path / "workspace" / "gate").touch()
            await call("run_agent", agentName="slow", prompt="j")
            assert (await control("stream", cursor=first["cursor"]))["status"] == "cancelled"
            latest = await control("stream")
            assert (latest["status"], latest["output"]) == ("done", "first words\nlast words")
            assert "not a cursor" in await control("stream", fails=True, cursor="7")
            assert (await hub("broadcast", message="k", race=True))["ok"]

    asyncio.run(run())


def test_the_official_client_makes_each_kanban_call(backend, mobile):
    due = date.today() + timedelta(days=30)

    async def run():
        async with connected(backend, "kanban") as call:

            async def kanban(action, **arguments):
                return await call("kanban_hub", action=action, board="sprint", **arguments)

            async def titles(**filters):
                return sorted(task["title"] for task in await kanban("list", **filters))

            await kanban("init")
            first = (await kanban("create", title="A", body="Do it", due=due.isoformat(), tags=["x", "y"]))["id"]
            second = (await kanban("create", title="B", assignee="mobile", parents=[first], tags=["x"]))["id"]
            third = (await kanban("create", title="C", agentName="backend", status="pending"))["id"]
            assert backend.api().tasks.get(first).due.astimezone().date() == due
            assert (await kanban("show", taskId=second))["waiting_for"] == [first]
            assert len((await kanban("link", taskId=second, parents=[third]))["waiting_for"]) == 2
            assert (await titles(status="pending"), await titles(tags=["x", "y"])) == (["A", "B", "C"], ["A"])
            assert await titles(agentName="backend") == await titles(assignee="backend") == ["C"]
            assert (await kanban("block", taskId=third, reason="No key"))["note"] == "No key"
            assert await titles(status="blocked") == ["C"]
            await kanban("unblock", taskId=third)
            await kanban("comment", taskId=third, body="Noted", agentName="mobile")
            assert backend.api().tasks.get(third).history[-1].text == "Noted"
            for status in ("blocked", "pending", "running", "done", "archived"):
                row = await kanban("update", taskId=third, status=status, reason="Because")
                assert row.get("archived", False) is (status == "archived")
                assert "C" in await titles(status=status)
            assert await titles(status="done") == []
            assert (await kanban("complete", taskId=first))["state"] == "complete"
            assert "assignee" in await kanban("update", fails=True, taskId=second, status="done")
            assert "Use one of" in await kanban("update", fails=True, taskId=second, status="nearly")
            assert "2030-01-31" in await kanban("create", fails=True, title="D", due="2030-02-31")

    asyncio.run(run())


def test_an_agent_takes_the_settings_for_real_work(fleet):
    settings = {"concurrency": 3, "daily_usd": 1.5, "daily_tokens": 9000, "methods": ["risk:*"]}

    async def run():
        async with connected(fleet.project, "agents") as call:
            await call("create_agent", name="a", runner="claude", cwd=str(fleet.project.path), **settings)
            await call("update_agent_config", agentName="a", concurrency=2)

    asyncio.run(run())
    stored = tomllib.loads((fleet.agents.get("a").path / "agent.toml").read_text())
    assert stored.items() >= (settings | {"concurrency": 2, "cwd": str(fleet.project.path)}).items()


@needs.need(needs.program("curl"), "needs curl")
@pytest.mark.slow
def test_a_returned_file_is_named_by_its_path(fleet):
    fleet.add("maker", "open(os.environ['AGENT_BRIDGE_OUT'] + '/notes.txt', 'w').write('kept'); print('done')")
    _, rpc = serve(fleet.project)

    async def run():
        async with connected(fleet.project, "agents") as call:
            ran = await call("run_agent", name="maker", prompt="x")
            raced = await call("a2a_hub", action="broadcast", race=True, prompt="x")
            return ran["files"] + raced["files"]

    paths = asyncio.run(run())
    ran = rpc("agent.run", agentName="maker", prompt="x")
    paths += [file["path"] for file in ran["files"] + rpc("message.get", id=ran["messageId"])["files"]]
    assert [Path(path).read_text() for path in paths] == ["kept"] * 4
