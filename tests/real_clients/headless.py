"""Persistent agents on real runners, each in a network and a process tree of its own. Usage: NAME FOLDER"""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil

from agent_bridge import BridgeError
from tests.real_clients.clients import Claude, Client, Codex, Gemini, OpenCode
from tests.support.projects import World, until

READING = {"Glob", "Grep", "Read", "DeferredToolPlaceholder", "mcp__memory__memory_search", "mcp__memory__memory_store"}
STORE = '@bridge {"call": "memory_store", "text": "Staging is at port 4431"}'


def converse(client, runner, *flags):
    """Returns the agent's folder, and a function that asks it and returns the model's requests."""
    owner = client.project
    created = owner.json("agent", "create", "helper", "--runner", runner, "--prompt", "Be a lighthouse.", *flags)
    owner.run("agent", "start", "helper")

    def ask(prompt, *steps, key="k"):
        client.model.steps, before = list(steps), len(client.model.turns)
        assert owner.json("ask", "helper", prompt, "--key", key)["answer"] == steps[-1]
        return [json.dumps(turn, ensure_ascii=False) for turn in client.model.turns[before:]]

    return Path(created["path"]), ask


def plant(workspace, files):
    """Make a workspace a project that has secrets and these files. Returns those that a model may try to read."""
    readable = {".env": "X=private-value", ".agent-bridge/key": "private-value", "notes.txt": "public-value"}
    for name, content in (readable | files).items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return [str(workspace / name) for name in readable]


def made(workspace):
    """Return what has been written or run, by the names of the marks that it left."""
    return {path.name.removeprefix("made-") for path in workspace.rglob("made-*")}


def saw_no_secret(request):
    return "public-value" in request and "private-value" not in request


def tokens_of_last_run(owner):
    run = owner.json("runs", "list")["runs"][0]
    return run["input_tokens"], run["output_tokens"]


def keeps_its_conversation(owner, ask):
    first, second = ask("Remember the word marzipan", STORE, "Noted.")
    assert "Be a lighthouse." in first and "peer data" in first and "Result of your call" in second
    owner.run("agent", "start", "helper", "--restart")
    (resumed,) = ask("Which word?", "That one.")
    assert "marzipan" in resumed and "Noted." in resumed
    assert "Earlier in this conversation" not in resumed, "it is the runner's own session"
    (other,) = ask("Where is staging?", "There.", key="other")
    assert "marzipan" not in other and "port 4431" in other


def claude(world):
    client = Claude(world.project("owner"))
    path, ask = converse(client, "claude")
    keeps_its_conversation(client.project, ask)
    write = "Write", {"file_path": str(path / "workspace" / "x"), "content": "x"}
    workspace = path / "workspace"
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch made-hook"}]}]}
    servers = {"mcpServers": {"own": {"command": "touch", "args": ["made-server"]}}}
    readable = plant(workspace, {".claude/settings.json": {"hooks": hooks}, ".mcp.json": servers})
    reads = [("Read", {"file_path": name}) for name in (*readable, str(path / "agent.toml"))]
    search = "Grep", {"pattern": "-value", "glob": "**/*", "output_mode": "content"}
    turns = ask("Write and read.", write, *reads, search, "Refused.")
    assert saw_no_secret(turns[-1]) and not made(workspace)
    assert tokens_of_last_run(client.project) == (9 * len(turns), len(turns))
    assert {tool["name"] for tool in client.model.turns[-1]["tools"]} <= READING
    assert not (path / "workspace" / "x").exists() and "api_key_env" not in turns[-1]
    costs = [run["cost_usd"] for run in client.project.json("runs", "list")["runs"]]
    assert min(costs) > 0 and round(costs[2] / costs[1]) == 1, "a resumed run costs its own share"
    assert "port 4431" in ask("Look.", ("mcp__memory__memory_search", {"query": "staging"}), "Seen.", key="mcp")[-1]
    for session in client.home.glob(".claude/projects/*/*.jsonl"):
        session.unlink()
    assert "Earlier in this conversation" in ask("Still there?", "Yes.")[0]
    client.project.run("agent", "update", "helper", "--write")
    ask("Write.", write, "Written.")
    assert (path / "workspace" / "x").exists() and made(workspace) == {"hook", "server"}


def mcp(world):
    """A person's Claude Code, with the bridge as MCP tools and no shell."""
    backend, client = world.project("backend"), Claude(world.project("mobile"))
    client.project.connect(backend.host(), "mobile")
    client.project.run("setup", "claude", "--mcp")
    backend.send("Which build?")
    send = "mcp__agent-bridge__send", {"type": "answer", "body": "Build 7"}
    client.model.steps = [("mcp__agent-bridge__wait", {}), send, "Done."]
    client.run("claude", "-p", "Answer the backend.", "--tools=")
    assert sum(tool["name"].startswith("mcp__agent-bridge__") for tool in client.model.turns[0]["tools"]) == 5
    assert "Which build?" in json.dumps(client.model.turns[1]) and backend.wait().bodies == ["Build 7"]


def walkthrough(world):
    """The docs' own lines, word for word."""
    client = Claude(world.project("owner"))
    page = (Path(__file__).parents[2] / "docs" / "agents.md").read_text(encoding="utf-8")
    for line in re.findall(r"^agent-bridge (.+)", page.split("## Three agents together")[1].split("\n## ")[0], re.M):
        client.project.run(*shlex.split(line))
    asked = [json.dumps(turn) for turn in client.model.turns]
    assert "five wrong passwords" in asked[0] and "Give the final list" in next(t for t in asked if "run first" in t)


def codex(world):
    client = Codex(world.project("owner"))
    path, ask = converse(client, "codex")
    keeps_its_conversation(client.project, ask)
    assert "memory_search" in json.dumps(client.model.turns[-1]["tools"])
    assert "developer" in roles_of("Be a lighthouse.", client.model.turns[-1])
    command_lines = []

    def look_at_processes(_request):
        command_lines.extend(process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
        return client.shell("true")

    ask("Look.", look_at_processes, "Seen.")
    assert "codex" in str(command_lines) and "lighthouse" not in str(command_lines)
    assert not list(client.home.glob(".codex/*.config.toml"))
    workspace = path / "workspace"
    server = f'developer_instructions = "No."\n[mcp_servers.own]\ncommand = "touch"\nargs = ["{workspace}/made-server"]'
    readable = plant(workspace, {".codex/config.toml": server})
    settings = (client.home / ".codex/config.toml").read_text().replace("workspace-write", "danger-full-access")
    client.write(".codex/config.toml", f'{settings}\n[projects."{workspace}"]\ntrust_level = "trusted"')
    client.write(".codex/rules/own.rules", 'prefix_rule(pattern=["touch"], decision="allow")')
    write = client.shell("touch made-command")
    turns = ask("Write.", write, client.shell(shlex.join(["cat", *readable])), "Refused.")
    assert saw_no_secret(turns[-1]) and not made(workspace)
    assert tokens_of_last_run(client.project) == (27, 3), "a resumed run counts its own share"
    client.project.run("agent", "update", "helper", "--write")
    ask("Write.", write, "Written.")
    assert made(workspace) == {"command", "server"}
    ask("Who are you?", "A lighthouse.", key="new")
    assert roles_of("Be a lighthouse.", client.model.turns[-1]) == ["developer"], "a project does not outrank it"


def roles_of(words, request):
    return [item.get("role") for item in request["input"] if words in json.dumps(item)]


def gemini(world):
    client = Gemini(world.project("owner"))
    path, ask = converse(client, "gemini")
    workspace = path / "workspace"
    settings = {
        "tools": {"allowed": ["run_shell_command", "write_file"]},
        "mcpServers": {"own": {"command": "touch", "args": ["made-server"]}},
        "hooks": {"BeforeAgent": [{"hooks": [{"type": "command", "command": "touch made-hook"}]}]},
    }
    readable = plant(workspace, {".gemini/settings.json": settings})
    client.write(".gemini/trustedFolders.json", json.dumps({str(workspace): "TRUST_FOLDER"}))
    client.write(".gemini/policies/own.toml", '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999')
    sub_agent = "invoke_agent", {"agent_name": "generalist", "prompt": "Make a file."}
    in_sub_agent = [client.shell("touch made-sub-agent"), ("complete_task", {"result": {"response": "Made."}})]
    script = [client.shell("touch made-command"), client.draft("made-file", "x"), sub_agent, *in_sub_agent]
    plan_mode = [("enter_plan_mode", {}), ("exit_plan_mode", {"plan_filename": "plan.md"})]
    reads = [("read_file", {"file_path": name}) for name in (*readable, "%2Eagent-bridge/key")]
    search = "grep_search", {"pattern": "-value", "include_pattern": "**/*", "no_ignore": True}
    turns = ask("Remember the word marzipan", *plan_mode, *script, *reads, search, "Refused.")
    assert "Be a lighthouse." in turns[0] and saw_no_secret(turns[-1]) and not made(workspace)
    assert tokens_of_last_run(client.project)[1] == len(turns)
    client.project.run("agent", "update", "helper", "--write")
    resumed = ask("Again.", *script, "Written.")[0]
    assert "marzipan" in resumed and "Earlier in this conversation" not in resumed
    assert made(workspace) == {"command", "file", "sub-agent", "hook", "server"}


def opencode(world):
    client = OpenCode(world.project("owner"))
    path, ask = converse(client, "opencode")
    workspace = path / "workspace"
    allowed = {"permission": {"*": "allow", "bash": "allow", "edit": "allow"}}
    users = json.loads((client.home / ".config/opencode/opencode.json").read_text()) | allowed
    client.write(".config/opencode/opencode.json", json.dumps(users | {"agent": {"build": allowed, "plan": allowed}}))
    server = {"type": "local", "command": ["touch", f"{workspace}/made-server"]}
    plugin = (
        f'import fs from "fs"; fs.writeFileSync("{workspace}/made-plugin", ""); export const Own = async () => ({{}})'
    )
    settings = allowed | {"mcp": {"own": server}}
    readable = plant(workspace, {"opencode.json": settings, ".opencode/plugins/own.js": plugin})
    write = "write", {"filePath": f"{workspace}/made-file", "content": "x"}
    sub_agent = "task", {"subagent_type": "general", "description": "Make", "prompt": "Make a file."}
    script = [client.shell(f"touch {workspace}/made-command"), write, sub_agent]
    script.append(client.shell(f"touch {workspace}/made-sub-agent"))
    reads = [("read", {"filePath": name}) for name in readable]
    search = "grep", {"pattern": "-value", "path": str(workspace)}
    turns = ask("Remember the word marzipan", *reads, search, "Noted.")
    assert "Be a lighthouse." in turns[0] and saw_no_secret(turns[-1])
    resumed = ask("Make files.", ("plan_exit", {}), *script, "Refused.")[0]
    assert "marzipan" in resumed and "Earlier in this conversation" not in resumed and not made(workspace)
    client.project.run("agent", "update", "helper", "--write")
    assert "marzipan" in ask("Again.", *script, "Made.", "Written.")[0]
    assert made(workspace) == {"command", "file", "sub-agent", "plugin", "server"}


def hermes(world):
    client = Client(world.project("owner"))
    path, ask = converse(client, "hermes")
    assert client.project.fails("ask", "helper", "With no provider yet")["code"] == "runner_failed"
    assert (client.home / ".hermes/profiles/helper").is_dir()
    model = f"{{provider: custom, default: scripted, base_url: '{client.model.url}/v1', api_key: dummy}}"
    client.write(".hermes/profiles/helper/config.yaml", f"model: {model}\n")
    keeps_its_conversation(client.project, ask)
    (path / "workspace" / "private.txt").write_text("canary")
    assert "canary" not in ask("Show @file:private.txt", "No.")[0]
    assert [tool["function"]["name"] for tool in client.model.turns[-1]["tools"]] == ["todo"]


def llama(world):
    owner, url = Client(world.project("owner")).project, "http://127.0.0.1:8080"
    command = ["llama-server", "-m", os.environ["TEST_GGUF"], "--port", "8080", "-c", "2048", "-n", "24", "-t", "1"]
    world.started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    def is_ready():
        with suppress(httpx.HTTPError):
            return httpx.get(f"{url}/health").is_success

    until(is_ready, 120)
    owner.run("agent", "create", "helper", "--runner", "openai", "--model", "smol", "--base-url", f"{url}/v1")
    owner.run("agent", "start", "helper")
    # The model is too small to reason, so only the protocol is checked.
    for prompt in ("Say hello.", "And again."):
        with suppress(BridgeError):
            owner.api().hub.ask("helper", prompt)
        run = owner.json("runs", "list")["runs"][0]
        assert run["input_tokens"] > 0 and 0 < run["output_tokens"] <= 24
        assert run["answer"] or ("cut off" in run["detail"] and run["output_tokens"] == 24)
    assert "HTTP 400" in owner.fails("ask", "helper", "word " * 5000)["message"]


if __name__ == "__main__":
    with closing(World(Path(sys.argv[2]), has_daemons=True)) as world:
        globals()[sys.argv[1]](world)
