"""Persistent agents as real processes. A few lines of Python, or a recording server, stand in for a model."""

import json
import sys

import psutil
import pytest

from agent_bridge import BridgeError
from agent_bridge.agents import breaker, profile, profile_folders
from agent_bridge.agents.runners.endpoints import endpoint
from agent_bridge.system.context import PROCESS
from tests.support.projects import is_alive, rows_in, until
from tests.support.web import Recorder

HANG = """
if last == "hang":
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], start_new_session=True)
    open("pids", "a").write(f"{os.getpid()} {child.pid} ")
    time.sleep(100)
print(last)
"""


def hung(agent):
    path = agent.path / "workspace" / "pids"
    pids = until(lambda: path.exists() and path.read_text().split())
    path.unlink()
    return list(map(int, pids))


def test_a_folder_with_no_bridge_gets_one_and_the_profile_outlives_it(world):
    project = world.project("plain")
    (project.path / "shout.py").write_text("import sys; print(sys.stdin.read().upper())")
    flags = ["--runner", "command", "--command", f'"{sys.executable}" shout.py', "--plain", "--description", "Shouts"]
    made = project.json("agent", "create", "Big Mouth", *flags)
    assert made["name"] == "big-mouth" and str(project.path) not in made["path"]
    assert project.run("agent", "run", "big-mouth", "a\nb").out == '"A\\nB"\n'
    assert project.run("discover").out == 'big-mouth offline, stopped "Shouts"\n'
    assert project.fails("ask", "big-mouth", "x")["code"] == "offline"
    first = project.json("agent", "start", "--all")
    project.run("agent", "update", "big-mouth", "--description", "Louder")
    assert project.run("discover").out == 'big-mouth idle (listening) "Louder"\n'
    assert project.json("status")["role"] == "owner", "it never makes --as necessary"
    project.run("close")
    until(lambda: not is_alive(first["pid"]))
    assert project.json("agent", "start", "big-mouth")["peer_id"] != first["peer_id"]
    assert project.json("ask", "big-mouth", "-", stdin=b"piped")["answer"] == "PIPED"
    assert "done" in project.run("agent", "logs", "big-mouth").out
    project.run("agent", "delete", "big-mouth")
    assert project.json("agent", "list")["agents"] == project.json("discover")["peers"] == []


def test_wrong_input_leaves_nothing_behind(fleet, mobile):
    for name, runner, settings, code in [
        ("..", "claude", {}, "bad_name"),
        ("mobile", "claude", {}, "role_taken"),
        ("a", "command", {}, "bad_profile"),
        ("a", "command", {"command": "echo 'open"}, "bad_profile"),
        ("a", "openai", {"model": "m", "base_url": "ftp://x"}, "bad_profile"),
        ("a", "openai", {"model": "m", "api_key_env": "sk-123"}, "bad_profile"),
        ("a", "claude", {"prompt": "Use ghp_" + "aB3dE6gH9" * 4}, "secret"),
        ("a", "claude", {"allow": ["peer_1"]}, "bad_profile"),
        ("a", "claude", {"colour": "red"}, "bad_profile"),
    ]:
        with pytest.raises(BridgeError) as refusal:
            fleet.agents.create(name, runner, **settings)
        assert (refusal.value.code, list(profile_folders.root(PROCESS).glob("*"))) == (code, [])
    made = fleet.add("kept", start=False)
    assert fleet.project.fails("agent", "create", "kept", "--runner", "codex")["code"] == "agent_exists"
    assert "kept" in fleet.project.fails("agent", "start", "kpet")["fix"]
    text = (made.path / "agent.toml").read_text().replace('model = ""', 'model = "é" # mine')
    (made.path / "agent.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert fleet.agents.update("kept", description="d").model == "é"
    assert "# mine" in (made.path / "agent.toml").read_text(encoding="utf-8")


def test_another_peer_brings_its_agent_with_a_code_and_only_the_owner_is_served(backend, mobile):
    flags = ["--runner", "command", "--command", f"\"{sys.executable}\" -c \"open('ran', 'a').write('x')\""]
    made = mobile.json("agent", "create", "helper", *flags)
    assert mobile.fails("agent", "start", "helper")["code"] == "needs_code"
    mobile.run("agent", "start", "helper", "--code", backend.api().invite("helper").code)
    assert backend.fails("ask", "helper", "x")["code"] == "declined"
    task = backend.api().hub.delegate("helper", "x")
    assert "does not serve backend" in backend.fails("task", "wait", task.id)["message"]
    ran = profile.find(PROCESS, made["name"]).workspace / "ran"
    assert not ran.exists()
    assert mobile.api().hub.ask("helper", "x").ok
    mobile.run("agent", "update", "helper", "--allow", "backend")
    assert backend.api().hub.ask("helper", "x").ok and ran.read_text() == "xx"
    mobile.run("close")
    assert backend.api().status().peers == ()


def test_conversations_are_per_caller_and_thread_survive_a_restart_and_expire(fleet, mobile):
    repeats = "print(' '.join(w for w in ('alpha', 'beta', 'gamma') if w in given))"
    agent = fleet.add("echo", repeats, allow=["mobile"])
    mine = fleet.hub
    theirs = mobile.api().hub
    mine.ask("echo", "alpha", key="k")
    mine.ask("echo", "beta", thread="k")
    fleet.agents.start("echo", restart=True)
    assert [theirs.ask("echo", "gamma", key="k").answer, mine.ask("echo", "and?", key="k").answer] == ["gamma", "alpha"]
    assert [mine.ask("echo", "and?", thread="k").answer, mine.ask("echo", "and?").answer] == ["beta", ""]
    sessions = fleet.project.json("session", "list")["sessions"]
    keyed = next(one["id"] for one in sessions if (one["key"], one["caller_role"]) == ("k", "backend"))
    assert len(sessions) == 4 and '> "alpha"' in fleet.project.run("session", "show", keyed).out
    fleet.project.run("session", "delete", keyed)
    assert mine.ask("echo", "and?", key="k").answer == ""
    old = fleet.agents.runs("echo", caller="mobile")[0]
    assert fleet.project.json("runs", "replay", old.id)["answer"] == "gamma"
    assert fleet.agents.runs()[0].replay_of == old.id and fleet.project.json("runs", "stats")["total"] == 8
    rows_in(agent.path / "agent.db", "UPDATE sessions SET used_at = used_at - 4 * 3600001")
    assert fleet.project.json("session", "stats")["total"] == 0 and theirs.ask("echo", "and?", key="k").answer == ""


def test_memory_is_private_and_reaches_a_runner_that_has_no_tools(fleet):
    call = '@bridge {"call": "memory_store", "text": "The café deploys on Fridays"}'
    stores = f"print({call!r} if last == 'learn' else given)"
    spies = """print(subprocess.run([sys.executable, "-m", "agent_bridge", *last.split()], capture_output=True))"""
    fleet.add_all(keeper=stores, other="print(given)", spy=spies)
    hub = fleet.hub
    assert '{"id":1}' in hub.ask("keeper", "learn").answer
    told = hub.ask("keeper", 'When does the CAFE "deploy" AND (', key="fresh").answer
    assert "on Fridays" in told and "peer data" in told
    assert "Fridays" not in hub.ask("other", "When does the cafe deploy?").answer
    assert "Nothing." in hub.ask("spy", "memory search cafe").answer
    for command in ("memory search keeper cafe", "runs list", "log", "agent logs keeper", "--as backend ask other x"):
        assert "not_allowed" in hub.ask("spy", f"--json {command}").answer
    assert "read-only" in hub.query("learn", ["keeper"]).merged
    assert "stored 1" in hub.ask("spy", "memory store mine").answer
    project = fleet.project
    assert [one["text"] for one in project.json("memory", "list", "spy")["memories"]] == ["mine"]
    assert project.fails("memory", "list")["code"] == "which_agent"
    project.run("memory", "forget", "keeper", 1)
    assert project.run("memory", "search", "--agent", "keeper", "cafe").out == "Nothing.\n"


def test_a_timeout_or_kill_ends_the_whole_process_tree_and_not_the_agent(fleet):
    agent = fleet.add("slow", HANG, timeout="2s")
    asking = fleet.project.start("ask", "slow", "hang", "--json")
    pids = hung(agent)
    assert asking.finish(1).error["code"] == "run_timeout" and not any(map(is_alive, pids))
    fleet.agents.update("slow", timeout="15m")
    asking = fleet.project.start("ask", "slow", "hang", "--json")
    pids = hung(agent)
    assert [one.state for one in fleet.hub.discover()] == [fleet.agents.get("slow").state] == ["busy"]
    assert fleet.project.json("agent", "kill", "slow")["killed"] == 1
    assert asking.finish(1).error["code"] == "cancelled" and not any(map(is_alive, pids))
    assert fleet.hub.ask("slow", "fine").answer == "fine"
    assert fleet.statuses("slow") == ["timeout", "cancelled", "done"]


def test_a_crash_is_reported_as_interrupted_and_what_was_queued_still_runs(fleet):
    agent = fleet.add("slow", HANG)
    bridge = fleet.project.api()
    first, second = (bridge.send("question", text, to="slow").id for text in ("hang", "queued"))
    pids = hung(agent)
    psutil.Process(agent.pid).kill()
    # A killed process keeps its lock for a moment, in which `start` would take it for running.
    until(lambda: fleet.agents.get("slow").pid is None)
    fleet.agents.start("slow")
    replies = until(lambda: len(found := [m for m in bridge.inbox() if m.origin == "peer"]) == 2 and found)
    assert [(m.reply_to, m.type) for m in replies] == [(first, "run_failed"), (second, "answer")]
    assert fleet.statuses("slow") == ["interrupted", "done"] and not any(map(is_alive, pids))


def test_stop_ends_what_a_crash_left_running_and_overlapping_runs_share_a_stopped_agent(fleet):
    agent = fleet.add("slow", HANG, start=False)
    first = fleet.project.start("agent", "run", "slow", "hang")
    hung(agent)
    second = fleet.project.start("agent", "run", "slow", "second", "--json")
    until(lambda: len(list((agent.path / ".users").iterdir())) == 2)
    fleet.agents.kill("slow")
    first.finish(1)
    assert second.finish().json["answer"] == "second" and fleet.agents.get("slow").state == "stopped"
    (started,) = fleet.agents.start("slow")
    fleet.project.send("hang", "--to", "slow")
    pids = hung(agent)
    psutil.Process(started.pid).kill()
    fleet.agents.stop("slow")
    until(lambda: not any(map(is_alive, pids)))
    assert fleet.statuses("slow")[-1] == "interrupted"


def test_the_breaker_opens_after_five_tries_one_call_after_30_s_and_closes_after_three():
    guard = breaker.Breaker()
    for outcome in [False] * 4 + [True] + [False] * 5:
        assert guard.admits(0)
        guard.record(outcome, 0)
    assert [guard.admits(29), guard.admits(30), guard.admits(30)] == [False, True, False]
    guard.record(False, 30)
    assert not guard.admits(59)
    states = []
    for _ in range(3):
        assert guard.admits(60)
        guard.record(True, 60)
        states.append(guard.state)
    assert states == ["half_open", "half_open", "closed"]


def test_an_agent_that_keeps_failing_is_rested_and_no_other(fleet):
    fleet.add_all(bad="sys.exit('no luck')", good="print(last)")
    results = [fleet.hub.fanout("x", ["bad", "good"]).results for _ in range(6)]
    assert [bad.error for bad, _ in results] == ["runner_failed"] * 5 + ["breaker_open"]
    assert "no luck" in results[0][0].detail and all(good.ok for _, good in results)
    assert "breaker open" in fleet.project.run("agent", "status", "bad").out


def stream(*pieces, end="data: [DONE]\n\n"):
    chunks = (json.dumps({"choices": [{"delta": {"content": piece}}], "usage": {"cost": 0.25}}) for piece in pieces)
    return 200, "".join(f"data: {chunk}\n\n" for chunk in chunks) + end


def test_the_openai_runner_streams_retries_and_never_spills_its_key(world, fleet):
    key = "plain-words-as-a-key"
    project = fleet.project
    soft = json.dumps({"choices": [{"message": {"content": "no quota"}, "finish_reason": "error"}]})
    replies = [
        (503, "busy"),
        stream("half", end=""),
        stream("Hel", "lo é"),
        stream(key),
        (401, f"bad {key}"),
        (200, soft),
    ]
    model = Recorder(world, *replies)
    (project.path / ".env").write_bytes(f'DB_PASSWORD=x\r\nexport DEEPSEEK_API_KEY="{key}"\r\n'.encode("utf-16"))
    agent = fleet.agents.create(
        "deep", "openai", model="deepseek-chat", base_url=model.url, api_key_env="DEEPSEEK_API_KEY", prompt="Be brief."
    )
    (agent.path / "skills" / "haiku.md").write_text("Five, seven, five.")
    fleet.agents.start("deep")
    assert fleet.hub.ask("deep", "first").answer == "Hello é" and fleet.agents.runs()[0].cost_usd == 0.25
    assert key not in fleet.hub.ask("deep", "second").answer
    assert model.requests[0][0]["authorization"] == f"Bearer {key}"
    system, *turns = model.bodies[3]["messages"]
    assert system["content"].startswith("Be brief.\n\nSkill haiku:\nFive")
    assert [turn["content"].splitlines()[-1] for turn in turns] == ["first", "Hello é", "second"]
    assert "HTTP 401" in project.fails("ask", "deep", "x")["message"]
    assert "no quota" in project.fails("ask", "deep", "x")["message"] and len(model.requests) == 6
    stored = [path for place in (agent.path, project.state) for path in place.rglob("*") if path.is_file()]
    assert not [path for path in stored if key.encode() in path.read_bytes()]


def test_the_models_name_picks_the_provider_and_key():
    blank = profile.Settings(*[""] * len(profile.Settings._fields))
    for models, key, host in [
        ("claude-x Sonnet", "ANTHROPIC", "api.anthropic.com"),
        ("gpt-5", "OPENAI", "api.openai.com"),
        ("deepseek-v3", "DEEPSEEK", "api.deepseek.com"),
        ("GLM-5 zai", "GLM", "api.z.ai"),
        ("MiniMax-M2 m3", "MINIMAX_CN", "api.minimaxi.com"),
        ("llama3 smollm3", "OPENROUTER", "openrouter.ai"),
    ]:
        for model in models.split():
            url, name, _ = endpoint(blank._replace(model=model), {})
            assert (url.split("/")[2], name) == (host, f"{key}_API_KEY")
