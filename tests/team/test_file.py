"""What is wrong with `agent-bridge.toml` is named before anything changes."""

import socket

import pytest

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context
from agent_bridge.team import location
from agent_bridge.team.project import TeamProject

from .conftest import ECHO, changes, write

GOOD = f"[agents.good]\n{ECHO}"
CLAUDE = '[agents.x]\nrunner = "claude"\n'
KEY = "sk-ant-api03-" + "Zq7Lm2Xc9Vb4Nw8Kd1Rt6Yp3Hs5Jf0Ga" * 3


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[agents.x", "is not valid TOML"),
        ("[agent.x]", "agent is not a known key"),
        ('[agents.Big]\nrunner = "claude"', "agents.Big is not spelled"),
        ('[agents.coordinator]\nrunner = "claude"', "agents.coordinator is not a name"),
        ("[agents.x]", "agents.x.runner must be one of"),
        ('[agents.x]\nrunner = "openai"', "agents.x.model is needed"),
        ('[agents.x]\nrunner = "none"', "agents.x.program is needed"),
        (CLAUDE + 'timout = "1m"', "agents.x.timout is not a known key"),
        (CLAUDE + 'memory.provider = "redis"', "agents.x.memory.provider must be"),
        (CLAUDE + 'cwd = "nowhere"', "agents.x.cwd: There is no folder"),
        (CLAUDE + 'prompt = "a"\nprompt_file = "echo.py"', "agents.x.prompt_file cannot go with prompt"),
        (CLAUDE + 'prompt_file = "gone.md"', "agents.x.prompt_file: Cannot read gone.md"),
        (CLAUDE + 'prompt_file = "~no-such-user/a.md"', "agents.x.prompt_file: "),
        (CLAUDE + 'skills = ["echo.py", "./echo.py"]', "agents.x.skills: Two of them"),
        (CLAUDE + f'prompt = "Use {KEY}"', "agents.x.prompt: A profile holds no secrets"),
        ('[agents.x]\nprogram = ["python worker.py"]', "agents.x.program: There is no program"),
        ('[agents.x]\nprogram = ["python", "gone.py"]', "agents.x.program: There is no file gone.py"),
        (CLAUDE + "port = 3100\n[gateways.rpc]", "gateways.rpc.port is the same as agents.x.port"),
        ('[gateways.rpc]\nwebhooks = {sms = "good"}', "gateways.rpc: A webhook needs a secret"),
        ('[gateways.mcp]\nwith = ["everything"]', "gateways.mcp.with may hold"),
        ('[[coordinator.rule]]\nto = "good"', "coordinator.rule[1].keywords needs"),
        ("[coordinator]\nrule = 1", "[[coordinator.rule]]"),
    ],
)
def test_an_error_names_the_file_and_the_key_and_leaves_nothing(world, shop, text, named):
    write(shop, GOOD + text)
    with pytest.raises(BridgeError) as caught:
        TeamProject(Context(shop.path, world.env), None).apply(then=list)
    assert "agent-bridge.toml" in caught.value.message and named in caught.value.message and caught.value.fix
    assert KEY not in str(caught.value)
    assert not shop.state.exists() and not (world.root / "data").exists()


def test_a_port_that_is_taken_is_an_error_in_the_file(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        write(shop, f"{GOOD}port = {taken.getsockname()[1]}")
        assert "agents.good.port" in shop.fails("up")["message"]
    assert not shop.state.exists()


def test_a_dry_run_reads_a_file_from_windows_shows_what_would_run_and_leaves_nothing(world, shop):
    text = '[agents.x]\nrunner = "command"\ncommand = ["rm", "a\\u001b[2J b"]\nallow = ["*"]\n[coordinator]\n'
    (shop.path / "agent-bridge.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (below := shop.path / "src").mkdir()
    assert changes(shop.json("up", "--dry-run", cwd=below)) == [("agent x", "added"), ("coordinator", "added")]
    assert "agent x: added · command rm 'a\\u001b[2J b' · serves *" in shop.run("up", "--dry-run").out
    assert not shop.state.exists() and not (world.root / "data").exists()


def test_another_users_file_in_a_folder_above_is_not_the_projects(world, shop, monkeypatch):
    write(shop, GOOD)
    (below := shop.path / "src").mkdir()
    monkeypatch.setattr(files, "is_mine", lambda _: False)
    assert location.existing_file(Context(below, world.env)) is None
    assert location.existing_file(Context(shop.path, world.env)) == shop.path / "agent-bridge.toml"
