"""`up` makes a project run what its file says, and `agent export` writes the file."""

import tomllib

import pytest

from agent_bridge import Agents
from agent_bridge.client.membership import pairing
from agent_bridge.system.context import Context
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.team.project import TeamProject
from tests.support import in_process
from tests.support.projects import free_port, is_alive

from .conftest import ECHO, changes, pids, with_scripts, write

pytestmark = pytest.mark.slow
SECRET = {"AGENT_BRIDGE_WEBHOOK_SECRET": "a-secret-for-the-webhook"}
RULE = '[[coordinator.rule]]\nkeywords = ["bug"]\nto = "{}"\n'


def routed_to(project):
    roles = {agent.peer_id: agent.name for agent in Agents(project.state).list()}
    return roles.get(project.json("coordinator", "explain", "a bug")["to"])


def test_up_applies_the_file_once_and_then_follows_its_edits(shop):
    first, second = free_port(), free_port()
    (shop.path / "prompt.md").write_text("Be brief.\n")
    (shop.path / "style").mkdir()
    (shop.path / "style" / "SKILL.md").write_text("No jargon.")
    extras = f'prompt_file = "prompt.md"\nskills = ["style"]\ntimeout = "1m"\ncwd = "style"\nport = {first}\n'
    gateway = '[gateways.rpc]\nport = {}\nwebhooks = {{sms = "one"}}\n'
    write(shop, f"[agents.one]\n{ECHO}{extras}[agents.two]\n{ECHO}{gateway.format(second)}{RULE.format('one')}")
    applied = shop.json("up", env=SECRET, cwd=shop.path / "style")
    names = ["agent one", "agent two", "coordinator", "serve gateway"]
    assert changes(applied) == [(name, "added") for name in names] and applied["started"] == names
    assert shop.json("status")["role"] == "owner"
    one = shop.json("agent", "show", "one")
    assert (one["prompt"], one["cwd"], one["port"]) == ("Be brief.", str(shop.path / "style"), first)
    skill = Agents(shop.state).get("one").path / "skills" / "style.md"
    assert skill.read_text() == "No jargon." and shop.json("ask", "two", "hello")["answer"] == "hello"
    shop.run("memory", "store", "--agent", "two", "A fact")
    shop.run("agent", "create", "by-hand", "--runner", "claude")

    before = pids(shop)
    again = shop.json("up")
    assert again["changes"] == again["started"] == [] and pids(shop) == before

    # The two ports are swapped, and all else that can be taken out is.
    shop.run("agent", "update", "one", "--concurrency", 3)
    write(shop, f"[agents.one]\n{ECHO}port = {second}\n{gateway.format(first)}{RULE.format('owner')}")
    assert routed_to(shop) == "one", "the rules change only with `up`"
    planned = shop.json("up", "--dry-run", env=SECRET)
    assert pids(shop) == before
    applied = shop.json("up", env=SECRET)
    assert applied["changes"] == planned["changes"]
    keys = ("timeout", "cwd", "concurrency", "prompt", "skills.style", "port")
    assert changes(applied) == [
        ("agent two", "removed"),
        *(("agent one", key) for key in keys),
        ("coordinator", "rule[1].to"),
        ("serve gateway", "port"),
    ]
    assert [change["key"] for change in applied["changes"] if change["was_by_hand"]] == ["concurrency"]
    assert (applied["changes"][1]["old"], applied["changes"][1]["new"]) == ("1m", "15m")
    rows = shop.processes()
    assert (rows["agent one"]["port"], rows["serve gateway"]["port"]) == (second, first)
    assert rows["coordinator"]["pid"] == before["coordinator"] and routed_to(shop) != "one"
    assert not skill.exists() and not is_alive(before["agent two"])
    assert [memory.text for memory in Agents(shop.state).recall("two")] == ["A fact"]
    assert shop.json("agent", "show", "by-hand")["condition"] == "stopped"

    write(shop, "")
    assert changes(shop.json("up")) == [(name, "removed") for name in ("agent one", "coordinator", "serve gateway")]
    assert set(pids(shop)) - {"daemon"} == {"relay"} and shop.json("up")["changes"] == []


def test_export_and_then_up_changes_nothing_here_and_runs_in_a_clone(world, shop):
    prompt = 'Say "no" to \\n, to """ and to \x1b.\n\n  Keep the indent. é'
    agents = Agents(shop.state)
    command = ["python", str(shop.path / "echo.py"), str(shop.path)]
    made = agents.create("one", "command", command=command, plain=True, prompt=prompt, cwd=shop.path, daily_usd=2.5)
    (made.path / "skills" / "style.md").write_text("No jargon.")
    agents.create("idle", "claude")
    shop.run("agent", "start", "one", "--port", 0)
    shop.run("dashboard", "--port", 0)
    shop.run("coordinator", "start")
    before = pids(shop)

    exported = shop.json("agent", "export")
    text = (shop.path / "agent-bridge.toml").read_text(encoding="utf-8")
    assert str(world.root) not in text and "idle is left out" in exported["warnings"][0]
    assert list(tomllib.loads(text)) == ["agents", "dashboard", "coordinator"]
    applied = shop.json("up")
    assert applied["changes"] == applied["started"] == [] and pids(shop) == before

    write(shop, f"# Ours.\n{text}")
    assert shop.fails("agent", "export")["code"] == "team_exists"
    assert shop.run("agent", "export", "--stdout").out == text
    shop.run("agent", "export", "--force")
    assert (shop.path / "agent-bridge.toml").read_text(encoding="utf-8") == text

    (made.path / "prompt.md").write_text("Use sk-ant-api03-" + "Zq7Lm2Xc9Vb4Nw8Kd1Rt6Yp3Hs5Jf0Ga" * 3)
    assert "agents.one.prompt" in shop.fails("agent", "export", "--force")["message"]

    shop.run("down")
    clone = world.project("clone")
    for name in ("echo.py", "agent-skills"):
        (shop.path / name).rename(clone.path / name)
    write(clone, text.partition("[dashboard]")[0])
    clone.run("up")
    cloned = clone.json("agent", "show", "one")
    assert (cloned["prompt"], cloned["cwd"], cloned["daily_usd"]) == (prompt, str(clone.path), 2.5)
    assert clone.json("ask", "one", "hello")["answer"] == "hello" and cloned["path"] != str(made.path)


def test_up_keeps_memories_mends_settings_and_says_which_rules_apply(shop):
    write(shop, f"[agents.one]\n{ECHO}")
    shop.run("up")
    agents = Agents(shop.state)
    agents.remember("one", "A fact")
    (shop.state / "coordinator.toml").write_text('default = "owner"')
    write(shop, f'[agents.one]\n{ECHO}memory.provider = "postgres"\n{RULE.format("one")}')
    rules, memory = shop.json("up")["warnings"][-2:]
    assert "agent-bridge memory move --agent one --to postgres" in memory and len(agents.recall("one")) == 1
    assert "coordinator.toml is not used" in rules and routed_to(shop) == "one"

    (agents.get("one").path / "agent.toml").write_text("runner = [")
    write(shop, f"[agents.one]\n{ECHO}")
    assert changes(shop.json("up")) == [("agent one", "agent.toml"), ("coordinator", "removed")]
    assert shop.json("ask", "one", "hello")["answer"] == "hello"
    assert ".agent-bridge/coordinator.toml" in shop.run("coordinator", "check").out


def test_in_another_hosts_bridge_up_names_the_command_that_takes_a_code(mobile):
    write(mobile, '[agents.one]\nrunner = "claude"')
    (missing,) = mobile.run("--json", "up", expect=1).json["missing"]
    assert missing["problem"].endswith("--code to: agent-bridge agent start one")


def test_an_up_that_is_interrupted_as_an_agent_joins_is_finished_by_the_next(world, host, monkeypatch):
    def join_and_be_interrupted(transport, operation, call):
        update = ask(transport, operation, call)
        if operation == "join":
            raise KeyboardInterrupt
        return update

    ask = pairing._ask
    write(with_scripts(host), f"[agents.one]\n{ECHO}")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pairing, "_ask", join_and_be_interrupted)
        TeamProject(Context(host.path, world.env), None).apply(then=list)
    assert host.json("up")["started"] == ["agent one"]
    assert host.json("ask", "one", "hello")["answer"] == "hello"


def test_up_and_check_warn_of_a_target_that_nobody_has_and_explain_of_rules_that_are_elsewhere(backend, mobile):
    write(with_scripts(backend), f"[agents.coder]\n{ECHO}{RULE.format('codr')}")
    for arguments in (["up"], ["coordinator", "check"]):
        assert "name codr, and no peer has that role. Did you mean coder?" in backend.json(*arguments)["warnings"][-1]
    assert "example rules" in mobile.json("coordinator", "explain", "a bug")["warnings"][0]


@pytest.mark.daemon
def test_an_interrupted_up_leaves_what_it_has_started_with_a_daemon(host, monkeypatch):
    def be_interrupted(*_):
        raise KeyboardInterrupt

    host.stop_daemon()
    write(with_scripts(host), f"[agents.one]\n{ECHO}")
    monkeypatch.setattr(TeamProject, "_carry_out", be_interrupted)
    _, _, error = in_process.run(["up"], host.path, host.world.env)
    assert b"only partly done" in error
    assert host.daemon.process.pid()


def test_a_coordinator_that_is_taken_out_leaves_no_schedule_due(shop):
    schedule = '[[coordinator.schedule]]\nname = "tour"\nto = "one"\nprompt = "Look"\nevery = "1d"\n'
    write(shop, f"[agents.one]\n{ECHO}{schedule}")
    shop.run("up")
    shop.run("coordinator", "stop")
    shop.run("status")
    assert TaskSettings(shop.mailbox.peer_dir).schedule_due_at
    write(shop, f"[agents.one]\n{ECHO}")
    shop.run("up")
    shop.run("status")
    assert TaskSettings(shop.mailbox.peer_dir).schedule_due_at is None
