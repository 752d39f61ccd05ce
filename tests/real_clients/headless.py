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

from tests.real_clients.clients import Claude, Client, Codex
from tests.support.projects import World, until

READING = {"Glob", "Grep", "Read", "DeferredToolPlaceholder", "mcp__memory__memory_search", "mcp__memory__memory_store"}
STORE = '@bridge {"call": "memory_store", "text": "Staging is at port 4431"}'


def converse(client, runner, *flags):
    """Returns the agent's folder, and a function that asks it and returns the model's requests."""
    owner = client.project
    made = owner.json("agent", "create", "helper", "--runner", runner, "--prompt", "Be a lighthouse.", *flags)
    owner.run("agent", "start", "helper")

    def ask(prompt, *steps, key="k"):
        client.model.steps, before = list(steps), len(client.model.turns)
        assert owner.json("ask", "helper", prompt, "--key", key)["answer"] == steps[-1]
        return [json.dumps(turn, ensure_ascii=False) for turn in client.model.turns[before:]]

    return Path(made["path"]), ask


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
    turns = ask("Write and read.", write, ("Read", {"file_path": str(path / "agent.toml")}), "Refused.")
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
    assert (path / "workspace" / "x").exists()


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
    write = "exec_command", {"cmd": "touch x", "yield_time_ms": 30_000}
    ask("Write.", write, "Refused.")
    assert not (path / "workspace" / "x").exists()
    client.project.run("agent", "update", "helper", "--write")
    ask("Write.", write, "Written.")
    assert (path / "workspace" / "x").exists()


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
    command = ["llama-server", "-m", os.environ["TEST_GGUF"], "--port", "8080", "-c", "2048", "-n", "24"]
    world.started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    def is_ready():
        with suppress(httpx.HTTPError):
            return httpx.get(f"{url}/health").is_success

    until(is_ready, 120)
    owner.run("agent", "create", "helper", "--runner", "openai", "--model", "smol", "--base-url", f"{url}/v1")
    owner.run("agent", "start", "helper")
    # The model is too small to reason, so only the protocol is checked.
    assert all(owner.json("ask", "helper", prompt)["answer"] for prompt in ("Say hello.", "And again."))
    assert owner.json("session", "stats")["turns"] == 2
    assert "HTTP 400" in owner.fails("ask", "helper", "word " * 5000)["message"]


if __name__ == "__main__":
    with closing(World(Path(sys.argv[2]), has_daemons=True)) as world:
        globals()[sys.argv[1]](world)
