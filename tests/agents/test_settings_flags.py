"""Changing an agent's settings keeps all else: its other keys, its links and its memories."""

import pytest

from agent_bridge import Agents
from agent_bridge.agents.profile import Profile
from agent_bridge.system.context import PROCESS
from tests.support import needs


@pytest.fixture
def project(world):
    project = world.project("shop")
    project.run("agent", "create", "helper", "--runner", "claude")
    return project


def test_the_flags_are_stored_shown_and_cleared(project):
    (project.path / "repo").mkdir()
    flags = ["--cwd", "repo", "--concurrency", 3, "--daily-usd", 2.5, "--daily-tokens", 9000, "--method", "risk:*"]
    project.run("agent", "create", "full", "--runner", "claude", *flags, "--memory-provider", "postgres")
    shown = project.json("agent", "show", "full")
    keys = ("cwd", "concurrency", "daily_usd", "daily_tokens", "methods")
    assert [shown[key] for key in keys] == [str(project.path / "repo"), 3, 2.5, 9000, ["risk:*"]]
    facts = "3 conversations at once · $2.5 a day · 9,000 tokens a day · may call risk:* · memory in postgres"
    assert facts in project.run("agent", "show", "full").out
    changed = project.json("agent", "update", "full", "--cwd", "", "--daily-usd", 0, "--method", "")
    assert [changed[key] for key in keys] == ["", 3, 0, 9000, []]


@pytest.mark.parametrize(
    "flags",
    [("--cwd", "gone"), ("--cwd", "~no-such-user"), ("--concurrency", 0), ("--daily-usd", "nan"), ("--method", "x")],
)
def test_a_wrong_value_changes_nothing(project, flags):
    before = project.json("agent", "show", "helper")
    assert project.fails("agent", "update", "helper", "--model", "new", *flags)["code"] == "bad_profile"
    assert project.json("agent", "show", "helper") == before


def test_a_change_in_a_table_keeps_its_other_keys(project):
    profile = Profile(PROCESS, "helper")
    profile.write({"memory": {"url_env": "SHOP_DATABASE"}}, None, ())
    profile.write({"memory": {"provider": "postgres"}}, None, ())
    assert profile.settings().memory == ("postgres", "SHOP_DATABASE")
    assert "# sqlite, or postgres" in profile.file.read_text()


def test_an_update_does_not_leave_memories_behind(project):
    agents = Agents(project.state)
    agents.remember("helper", "A fact")
    agents.update("helper", memory={"provider": "postgres"})
    (warning,) = agents.cautions("helper")
    assert warning.endswith("agent-bridge memory move --agent helper --to postgres")
    assert len(agents.recall("helper")) == 1


@needs.posix
def test_an_update_writes_through_links(project):
    folder = Profile(PROCESS, "helper").path
    for name in ("agent.toml", "prompt.md"):
        (folder / name).rename(project.path / name)
        (project.path / name).chmod(0o644)
        (folder / name).symlink_to(project.path / name)
    project.run("agent", "update", "helper", "--model", "opus", "--prompt", "Be brief.")
    assert (folder / "agent.toml").is_symlink() and (folder / "prompt.md").is_symlink()
    assert 'model = "opus"' in (project.path / "agent.toml").read_text()
    assert (project.path / "prompt.md").read_text() == "Be brief."
    assert (project.path / "agent.toml").stat().st_mode & 0o777 == 0o644
