"""Nothing but a plain `up`, run by the user or with their consent, applies the file."""

import signal

import pytest

from agent_bridge.coding_agents import allow_rules
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context
from agent_bridge.team.project import TeamProject
from tests.support import needs
from tests.support.projects import until

from .conftest import ECHO, write

PULLED = f"[agents.pulled]\n{ECHO}"


def test_no_allow_rule_covers_applying_or_writing_the_file():
    assert not any(map(allow_rules.is_routine, ("up", "agent export")))
    assert not any("agent-bridge.toml" in rule for rule in allow_rules.CLAUDE_RULES)


def test_a_runner_and_a_sandbox_are_refused(world, shop):
    write(shop, PULLED)
    as_runner = {"AGENT_BRIDGE_AGENT": "helper"}
    assert shop.fails("up", env=as_runner)["code"] == "not_allowed"
    assert shop.fails("up", env={"SANDBOX_RUNTIME": "1"})["code"] == "sandbox"
    with pytest.raises(BridgeError, match="runner"):
        TeamProject(Context(shop.path, world.env | as_runner), None)
    assert not shop.state.exists()


@needs.posix
@pytest.mark.slow
@pytest.mark.daemon
def test_a_service_manager_and_the_routine_commands_leave_it_unread(shop):
    write(shop, PULLED)
    assert shop.fails("up", "--foreground")["fix"].endswith("agent-bridge up")
    shop.host()
    for command in (["status"], ["ps"], ["health"], ["doctor"], ["agent", "start", "--all"], ["up", "--no-apply"]):
        shop.run(*command, expect=None)
    service = shop.start("up", "--foreground")
    until(lambda: shop.daemon.process.pid() == service.pid)
    service.send_signal(signal.SIGTERM)
    assert "does not read agent-bridge.toml" in service.finish().err
    assert shop.json("agent", "list")["agents"] == []
