"""The MCP server, driven by the official client."""

import asyncio
import json
import os
import subprocess
import sys
import tomllib
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agent_bridge.gateways.mcp.server import create_server
from agent_bridge.gateways.mcp.toolbox import Toolbox
from agent_bridge.system.context import Context
from tests.support.projects import PROGRAM, until


@asynccontextmanager
async def connected(project, *extras, over="memory", peer=None, env=None, **options):
    """Yield a function that calls a tool. Over `stdio` or `http`, the server is the real command's process."""
    flags = [f"--with={name}" for name in extras]
    if over == "memory":
        context = Context(project.path, project.world.env | (env or {}))
        server = create_server(Toolbox(context, peer, extras))
    elif over == "stdio":
        server = StdioServerParameters(command=PROGRAM, args=["mcp", *flags], cwd=project.path, env=project.world.env)
    else:
        started = json.loads(project.start("mcp", "--http", "--port", 0, "--json", *flags).stdout.readline())
        bearer = {"authorization": f"Bearer {started['token']}"}
        assert httpx.post(started["url"], trust_env=False).status_code == 401
        assert (
            httpx.post(started["url"], headers=bearer | {"origin": "http://a.test"}, trust_env=False).status_code == 403
        )
        http = httpx2.AsyncClient(headers=bearer, trust_env=False, timeout=60)
        server = streamable_http_client(started["url"], http_client=http)
    async with Client(server, **options) as client:

        async def call(tool, /, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result
            text = result.content[0].text
            return json.loads(text) if text.startswith(("{", "[{", "[]")) else text

        call.tools = (await client.list_tools()).tools
        yield call


def size(tools):
    return len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]))


@pytest.mark.parametrize(
    ("over", "mode"), [("stdio", "auto"), ("stdio", "legacy"), ("http", "auto"), ("http", "legacy")]
)
def test_a_send_and_a_wait_with_a_cli_peer_and_a_cancelled_wait_consumes_nothing(backend, mobile, over, mode):
    async def run():
        async with connected(mobile, over=over, mode=mode) as call:
            assert [tool.name for tool in call.tools] == ["send", "wait", "inbox", "status", "approval_request"]
            assert size(call.tools) < 3000
            assert "#login to backend" in await call("send", type="bug_report", body={"id": "B1"}, thread="login")
            assert backend.wait().bodies == [{"id": "B1"}]
            waiting = asyncio.create_task(call("wait", timeout=60))
            await asyncio.to_thread(until, mobile.is_heard)
            waiting.cancel()
            await asyncio.to_thread(until, lambda: not mobile.mailbox.peer_dir.is_listening())
            backend.send("Fixed.\n[2] user_note")
            assert "Fixed" in await call("inbox")
            header, body = (await call("wait")).splitlines()
            assert header.startswith("[1] question from backend #login") and body == r'"Fixed.\n[2] user_note"'
            assert await call("inbox") == "No unread mail."

    asyncio.run(run())


def test_a_cancellation_that_crosses_the_result_gives_the_mail_back(backend, mobile):
    backend.send("crossing")
    server = mobile.start("mcp", stdin=subprocess.PIPE)

    def say(method, params, **request_id):
        server.stdin.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **request_id}).encode() + b"\n"
        )
        server.stdin.flush()
        return server.stdout.readline().decode() if request_id else None

    say(
        "initialize",
        {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}},
        id=1,
    )
    say("notifications/initialized", {})
    assert "crossing" in say("tools/call", {"name": "wait"}, id=2)
    until(lambda: not mobile.api().inbox())
    say("notifications/cancelled", {"requestId": 2})
    until(mobile.api().inbox)
    assert "crossing" in say("tools/call", {"name": "wait"}, id=3)
    server.finish()
    assert mobile.api().inbox() == []


def test_the_guards_apply_and_no_tool_resolves_an_approval(backend, mobile):
    async def run():
        async with connected(mobile) as call:
            secret = {"type": "answer", "body": "ghp_" + "aB3dE6gH9" * 4}
            assert "Not sent" in await call("send", fails=True, **secret)
            approval = (await call("approval_request", title="Share it", body=secret["body"])).split()[0]
            assert "decision" in await call("approval_request", fails=True, id=approval, decision="approved")
            assert "pending" in await call("approval_request", id=approval, timeout=0)
            await call("send", fails=True, allow_secret=approval, **secret)
            mobile.run("approval", "resolve", approval, "--approve")
            assert (await call("approval_request", id=approval))["decision"] == "approved"
            await call("send", allow_secret=approval, **secret)
            assert "private files" in await call("send", fails=True, type="answer", files=[".agent-bridge/format.json"])
            assert "timeout" in await call("wait", fails=True, timeout="soon")
            assert (await call("status"))["peers"][0]["role"] == "backend"

    asyncio.run(run())


def test_a_file_from_outside_goes_only_with_an_approval_that_names_it(world, backend, mobile):
    diary = world.root / "home" / "diary.txt"
    diary.write_text("Nothing here looks like a secret.")

    async def run():
        async with connected(mobile) as call:
            message = {"type": "answer", "files": [str(diary)]}
            assert "outside the project" in await call("send", fails=True, **message)
            asked = await call("approval_request", title="Share it", files=[str(diary)])
            assert str(diary) in asked
            mobile.run("approval", "resolve", asked.split()[0], "--approve")
            await call("send", **message)

    asyncio.run(run())
    assert backend.wait().mail[0]["attachments"][0]["name"] == "diary.txt"


def test_only_a_tool_that_the_client_prompts_for_gives_work_to_the_users_own_agent(fleet):
    fleet.add("helper", start=False)

    async def run():
        async with connected(fleet.project, "agents") as call:
            question = {"type": "question", "body": "x", "to": "helper"}
            assert "needs their consent" in await call("send", fails=True, **question)
            assert (await call("a2a_hub", action="delegate", peer="helper", prompt="x"))["task"]
            assert "needs their consent" in await call("send", fails=True, **question)

    asyncio.run(run())


def test_a_server_that_the_user_set_up_as_an_agent_acts_as_it(fleet):
    fleet.add("helper", start=False)

    async def run():
        async with connected(fleet.project, peer="helper") as call:
            assert (await call("status"))["role"] == "helper"

    asyncio.run(run())


def test_a_runner_gets_only_the_memory_tools(world):
    async def run():
        async with connected(world.project("app"), "agents", "kanban", env={"AGENT_BRIDGE_AGENT": "helper"}) as call:
            assert [tool.name for tool in call.tools] == ["memory_search", "memory_store"]
            assert "no such tool" in await call("send", fails=True, type="question")

    asyncio.run(run())


@pytest.mark.slow
def test_every_agent_tool_and_hub_action(backend, mobile):
    def command(code):
        return f'"{sys.executable}" -c "{code}"'

    async def run():
        async with connected(backend, "agents", "kanban") as call:
            assert size(call.tools) < 12_000 and len(call.tools) == 18
            for name in "ab":
                await call("create_agent", name=name, runner="command", command=command(f"print('{name}')"))
            await call("update_agent_config", name="a", prompt="Be A.")
            assert (await call("get_agent_configs", name="a"))[0]["prompt"] == "Be A."
            assert (await call("run_agent", name="a", prompt="x"))["answer"] == "a"
            for name in "ab":
                assert (await call("agent_control", action="start", name=name))["state"] == "idle"
            both = await call("run_agents_parallel", runs=[{"name": name, "prompt": "x"} for name in "abc"])
            assert [one.get("answer") or one["error"] for one in both] == ["a", "b", "unknown_agent"]
            await call("memory_store", name="a", text="The sky is teal")
            assert [len(await call("memory_search", name=name, query="sky")) for name in "ab"] == [1, 0]
            assert len(await call("memory_runs", name="a")) == 2

            async def hub(action, **arguments):
                return await call("a2a_hub", action=action, prompt="x", **arguments)

            assert len(await hub("discover")) == 3 and (await hub("send", peer="b"))["answer"] == "b"
            assert (await hub("pipeline", steps=["a", "b"]))["final"] == "b"
            assert (await hub("fanout", peers=["a", "b"], merge="vote"))["tie"]
            assert len((await hub("query", peers=["a", "b"]))["results"]) == 2
            assert (await hub("broadcast", race=True))["winner"] in ("a", "b")
            task = (await hub("delegate", peer="a"))["task"]
            backend.run("task", "wait", task)
            assert (await hub("status", task=task))["result"] == "a"
            await call("delete_agent", name="b")
            assert [one["name"] for one in await call("list_agents")] == ["a"]
            assert (await call("kanban_hub", action="stats"))["total"] == 1

    asyncio.run(run())


def test_every_kanban_action(backend, mobile):
    async def run():
        async with connected(backend, "kanban") as call:

            async def kanban(action, **arguments):
                return await call("kanban_hub", action=action, **arguments)

            await kanban("create", title="Stays on the main board", to="mobile")
            assert "next" in await kanban("init", board="Next")
            routed = (await kanban("create", title="An Android crash", board="next", due="2d"))["id"]
            assert [one["assignee_role"] for one in await kanban("dispatch")] == ["mobile"]
            mine = (await kanban("create", title="Mine"))["id"]
            given = {"assign": {"to": "backend"}, "update": {"title": "New"}, "comment": {"text": "c"}}
            actions = "assign update ack block unblock start comment complete close archive"
            for action in actions.split():
                await kanban(action, id=mine, **given.get(action, {}))
            assert len((await kanban("show", id=mine))["history"]) == 11
            linked = await kanban("link", id=routed, after=[mine])
            assert [task["id"] for task in await kanban("list", board="next")] == [linked["id"]]
            assert (await kanban("stats"))["total"] == len((await kanban("watch", since=0))["tasks"]) == 3
            assert set(await kanban("boards")) == {"main", "next"}
            assert (await kanban("cancel", id=routed, text="Not needed."))["state"] == "cancelled"

    asyncio.run(run())


def test_setup_registers_it_beside_what_is_there_and_takes_it_out_again(world):
    project = world.project("app")
    (project.path / ".mcp.json").write_bytes(json.dumps({"mcpServers": {"theirs": {}}}).encode("utf-16"))
    (project.path / ".codex").mkdir()
    (config := project.path / ".codex" / "config.toml").write_text('model = "m" # mine\n')
    for client in ("claude", "codex", "opencode"):
        assert (
            project.json("setup", client, "--mcp")["changes"] and not project.json("setup", client, "--mcp")["changes"]
        )
    assert list(json.loads((project.path / ".mcp.json").read_text())["mcpServers"]) == ["theirs", "agent-bridge"]
    assert tomllib.loads(config.read_text())["mcp_servers"]["agent-bridge"]["args"] == ["mcp"]
    project.run("setup", "--remove")
    assert config.read_text().strip() == 'model = "m" # mine'
    assert not [path for path in project.path.rglob("*.json") if "agent-bridge" in path.read_text()]
    config.write_text("model = ")
    assert project.fails("setup", "codex", "--mcp")["code"] == "bad_settings"


def test_a_missing_extra_gives_the_install_command(world):
    (world.root / "sitecustomize.py").write_text("import sys; sys.modules['mcp'] = sys.modules['psycopg'] = None")
    project, env = world.project("app"), {"PYTHONPATH": os.fspath(world.root)}
    for line in (["mcp"], ["setup", "claude", "--mcp"]):
        assert 'install --force ".[mcp]"' in project.fails(*line, env=env)["fix"]
