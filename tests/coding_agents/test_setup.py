import json
import os

import pytest

from agent_bridge import BridgeError
from agent_bridge.coding_agents import allow_rules, setup
from agent_bridge.coding_agents.client import Scope
from agent_bridge.coding_agents.clients import claude_settings
from agent_bridge.system.context import PROCESS
from tests.support import needs, release

THEIRS = {
    "model": "é",
    "permissions": {"allow": ["Bash(npm test:*)"], "deny": ["Read(.env)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
}


def snapshot(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def settings_in(root, data):
    (root / ".claude").mkdir()
    (root / ".claude" / "settings.json").write_bytes(data)
    return root / ".claude" / "settings.json"


def install(client, project):
    return setup.install(client, Scope(PROCESS, project, is_user=False), mcp=False)


def test_setup_merges_changes_nothing_the_second_time_and_can_be_undone(world):
    project = world.project("app")
    path = settings_in(project.path, json.dumps(THEIRS).encode())
    said = project.run("setup", "claude").out
    assert "installed the skill" in said and "allow rules and the hooks" in said
    merged = json.loads(path.read_bytes())
    assert merged["hooks"] == claude_settings.HOOKS | {"Stop": THEIRS["hooks"]["Stop"] + claude_settings.HOOKS["Stop"]}
    assert (project.path / ".claude/skills/agent-bridge/references/roles/mobile.md").is_file()
    before = snapshot(project.path)
    assert project.json("setup", "claude")["changes"] == [] and snapshot(project.path) == before
    project.run("setup", "claude", "--remove")
    assert (json.loads(path.read_bytes()), list(snapshot(project.path))) == (THEIRS, [path])


@pytest.mark.parametrize("shell", ["Bash", "PowerShell"])
def test_only_routine_commands_are_allowed(tmp_path, shell):
    install("claude", tmp_path)
    rules = json.loads((tmp_path / ".claude/settings.json").read_bytes())["permissions"]["allow"]
    prefixes = tuple(rule.removeprefix(f"{shell}(").removesuffix(":*)") for rule in rules)
    allowed = lambda line: f"agent-bridge {line}".startswith(prefixes)  # noqa: E731
    assert all(map(allowed, ("send", "wait", "status", "approval request")))
    membership = ("host", "connect", "resume", "code", "kick", "close", "adopt")
    decisions = ("approval resolve", "setup", "agent", "ask", "ring", "thread resume", "--confirm send")
    assert not any(map(allowed, membership + decisions))


@release.needed
@pytest.mark.parametrize("scope", [(), ("--user",)])
def test_doctor_notices_the_rules_of_0_1_0_and_setup_takes_them_out(world, scope):
    def rules_check():
        return next(one for one in project.json("doctor", expect=None)["checks"] if one["name"] == "allow rules")

    project = release.use(world.project("app"))
    path = settings_in(world.root / "home" if scope else project.path, json.dumps(THEIRS).encode())
    project.run("setup", "claude", *scope)
    release.upgrade(project)
    found = rules_check()
    assert found["status"] == "warn" and "Bash(agent-bridge connect:*)" in found["detail"]
    assert "took out Bash(agent-bridge host:*)" in project.run(*found["fix"].split()[2:]).out
    assert rules_check()["status"] == "ok"
    assert set(json.loads(path.read_bytes())["permissions"]["allow"]) == {"Bash(npm test:*)", *allow_rules.CLAUDE_RULES}


@pytest.mark.parametrize(
    "rule", ["Bash(agent-bridge:*)", "PowerShell(Agent-Bridge.exe *)", "PowerShell(agent-bridge CONNECT:*)"]
)
def test_setup_warns_of_an_unsafe_rule_in_a_file_that_it_does_not_write(world, rule):
    project = world.project("app")
    local = settings_in(project.path, b"{}").with_name("settings.local.json")
    local.write_text(json.dumps({"permissions": {"allow": [rule]}}))
    assert f"settings.local.json allows {rule}," in project.run("setup", "claude").err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_on_windows_are_read_and_keep_their_layout(tmp_path, encoding):
    path = settings_in(tmp_path, json.dumps(THEIRS, indent="\t").replace("\n", "\r\n").encode(encoding))
    install("claude", tmp_path)
    assert path.read_bytes().startswith('{\r\n\t"model": "é",\r\n'.encode())


@pytest.mark.parametrize("data", [b'{"a": 1,}', b"// note\n{}", b"[]", b'{"hooks": {"Stop": "x"}}', b'{"a": "\xe9"}'])
def test_settings_that_cannot_be_parsed_are_left_alone(tmp_path, data):
    settings_in(tmp_path, data)
    before = snapshot(tmp_path)
    with pytest.raises(BridgeError, match=r"settings\.json .* nothing was changed"):
        install("claude", tmp_path)
    assert snapshot(tmp_path) == before


@needs.posix
def test_linked_settings_stay_linked_and_keep_their_permissions(tmp_path):
    real, link = tmp_path / "dotfiles.json", settings_in(tmp_path, b"")
    link.rename(real)
    real.chmod(0o640)
    link.symlink_to(real)
    install("claude", tmp_path)
    assert link.is_symlink() and "hooks" in json.loads(real.read_bytes()) and real.stat().st_mode & 0o777 == 0o640


def test_the_other_clients_share_one_folder_and_user_puts_it_in_the_home(world):
    project, home = world.project("app"), world.root / "home"
    assert project.fails("setup")["code"] == "which_client"
    project.run("setup", "vim", expect=64)
    (home / ".gemini").mkdir()
    assert project.json("setup", "--user")["clients"] == ["gemini"]
    assert (home / ".agents/skills/agent-bridge/SKILL.md").is_file() and os.listdir(project.path) == []  # noqa: PTH208
    changed = [install(one, project.path).changes for one in ("codex", "cursor", "opencode")]
    skill = project.path / ".agents/skills/agent-bridge"
    assert [skill in [change.path for change in changes] for changes in changed] == [True, False, False]
    project.run("setup", "codex", "--remove")
    assert skill.is_dir(), "OpenCode still reads it"


@pytest.mark.parametrize("scope", [(), ("--user",)])
@pytest.mark.parametrize("flags", [(), ("--mcp",)])
@pytest.mark.parametrize("client", ["claude", "codex", "gemini", "opencode"])
def test_remove_leaves_nothing_of_any_client(world, client, flags, scope):
    project = world.project("app")
    root = world.root / "home" if scope else project.path
    project.run("setup", client, *flags, *scope)
    before = snapshot(root)
    assert project.json("setup", client, *flags, *scope)["changes"] == [] and snapshot(root) == before
    project.run("setup", "--remove", *scope)
    assert snapshot(root) == {} and (scope or list(root.iterdir()) == [])


@pytest.mark.parametrize(
    ("client", "name", "theirs"),
    [
        ("codex", ".codex/hooks.json", {"hooks": THEIRS["hooks"]}),
        ("gemini", ".gemini/settings.json", {"experimental": {"modelSteering": False}, "policyPaths": ["mine"]}),
        ("gemini", ".gemini/settings.json", {"tools": {"shell": {"backgroundCompletionBehavior": "inject"}}}),
        ("gemini", ".gemini/settings.json", {"hooks": {"disabled": []}, "tools": {"shell": {"pager": "cat"}}}),
        ("opencode", ".opencode/tui.json", {"theme": "é", "plugin": ["./mine.js"]}),
    ],
)
def test_remove_puts_the_users_own_settings_back(world, client, name, theirs):
    project = world.project("app")
    path = project.path / name
    path.parent.mkdir()
    path.write_text(json.dumps(theirs))
    project.run("setup", client)
    assert json.loads(path.read_bytes()) != theirs
    project.run("setup", client, "--remove")
    assert (json.loads(path.read_bytes()), list(snapshot(project.path))) == (theirs, [path])


@pytest.mark.parametrize(
    ("client", "name", "data"),
    [
        ("codex", ".codex/hooks.json", b'{"hooks": {"Stop": {}}}'),
        ("gemini", ".gemini/settings.json", b'{"tools": {"shell": true}}'),
        ("gemini", ".gemini/settings.json", b'{"policyPaths": "mine"}'),
        ("opencode", ".opencode/tui.json", b'{"plugin": "x"}'),
    ],
)
def test_no_client_gets_half_an_install(tmp_path, client, name, data):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_bytes(data)
    before = snapshot(tmp_path)
    with pytest.raises(BridgeError, match="nothing was changed"):
        install(client, tmp_path)
    assert snapshot(tmp_path) == before


@release.needed
def test_setup_takes_out_the_hook_that_a_teammate_with_0_1_0_added(world):
    project = world.project("app")
    project.run("setup", "claude")
    path = project.path / ".claude" / "settings.json"
    hooks = json.loads(path.read_bytes())["hooks"]
    release.use(project).run("setup", "claude")
    assert json.loads(path.read_bytes())["hooks"] != hooks
    release.upgrade(project).run("setup", "claude")
    assert json.loads(path.read_bytes())["hooks"] == hooks


def test_the_one_hook_of_0_1_0_is_upgraded_and_keeps_its_path(world):
    def hooks_check():
        return next(one for one in project.json("doctor", expect=None)["checks"] if one["name"] == "hooks")

    project = world.project("app")
    program = r"C:\opt\bin\agent-bridge.exe" if os.name == "nt" else "/opt/bin/agent-bridge"
    old = {"type": "command", "command": f"{program} hook", "asyncRewake": True, "timeout": 21600}
    path = settings_in(project.path, json.dumps({"hooks": {"Stop": [{"hooks": [old]}]}}).encode())
    project.run(*hooks_check()["fix"].split()[2:])
    (group,) = json.loads(path.read_bytes())["hooks"]["Stop"]
    (hook,) = group["hooks"]
    assert (hook["command"], hook["args"]) == (program, ["hook", "--client", "claude", "--listen"])
    assert hooks_check()["status"] == "ok"


def hooks_after_setup(project, theirs):
    path = settings_in(project, json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", **theirs}]}]}}).encode())
    install("claude", project)
    assert install("claude", project).changes == []
    return json.loads(path.read_bytes())["hooks"]


@pytest.mark.parametrize(
    ("theirs", "words"),
    [
        ({"command": "uv run --quiet agent-bridge hook"}, ["uv", "run", "--quiet", "agent-bridge"]),
        ({"command": '"C:\\My Tools (x86)\\agent-bridge.exe" hook'}, ["C:\\My Tools (x86)\\agent-bridge.exe"]),
        ({"command": "C:\\bin\\agent-bridge.EXE hook"}, ["C:\\bin\\agent-bridge.EXE"]),
        ({"command": "uv tool run --from . agent-bridge hook"}, ["uv", "tool", "run", "--from", ".", "agent-bridge"]),
        pytest.param(
            {"command": "mise exec -- /My\\ Tools/agent-bridge hook"},
            ["mise", "exec", "--", "/My Tools/agent-bridge"],
            marks=pytest.mark.skipif(os.name == "nt", reason="on Windows such a path needs Git Bash"),
        ),
        ({"command": "${ROOT}/a'b c/agent-bridge", "args": ["hook"]}, ["${ROOT}/a'b c/agent-bridge"]),
    ],
)
def test_the_users_way_of_starting_the_program_is_kept_and_needs_no_shell(tmp_path, theirs, words):
    hooks = hooks_after_setup(tmp_path, theirs)
    (hook,) = hooks["SessionEnd"][0]["hooks"]
    assert [hook["command"], *hook["args"]] == [*words, "hook", "--client", "claude"] and len(hooks["Stop"]) == 1


@pytest.mark.parametrize(
    "launcher", ['"$CLAUDE_PROJECT_DIR"/.venv/bin/agent-bridge', "AGENT_BRIDGE_DIR=/x agent-bridge", "~/agent-bridge"]
)
def test_a_way_of_starting_the_program_that_needs_a_shell_keeps_it(tmp_path, launcher):
    hooks = hooks_after_setup(tmp_path, {"command": f"{launcher} hook"})
    assert hooks["SessionEnd"][0]["hooks"] == [{"type": "command", "command": f"{launcher} hook --client claude"}]


@pytest.mark.parametrize(
    "theirs",
    [
        {"command": "uv run ./audit.py agent-bridge hook"},
        {"command": "npm test; agent-bridge hook"},
        {"command": "agent-bridge hook && say done"},
        {"command": "./deny.sh 'agent-bridge hook'"},
        {"command": "./deny.sh agent-bridge hook"},
        {"command": "./deny.sh", "args": ["agent-bridge", "hook"]},
        {"command": "agent-bridge", "args": ["send", "--body", "hook"]},
    ],
)
def test_a_hook_that_does_more_than_run_this_program_is_the_users_own(tmp_path, theirs):
    stop_hooks = hooks_after_setup(tmp_path, theirs)["Stop"]
    assert stop_hooks == [{"hooks": [{"type": "command", **theirs}]}, *claude_settings.HOOKS["Stop"]]


COMMENTED = """\
// Mine.
{
  "theme": "a // b", // Dark.
  /* Two
     lines. */
  "plugin": [
    // The first.
    "./mine.js"
  ],
  "tools": { // Tools.
    "sandbox": false
  }
}
"""


@pytest.mark.parametrize("flags", [(), ("--mcp",)])
@pytest.mark.parametrize(("client", "name"), [("gemini", ".gemini/settings.json"), ("opencode", ".opencode/tui.json")])
def test_comments_stay_where_a_client_allows_them(world, client, name, flags):
    project = world.project("app")
    path = project.path / name
    path.parent.mkdir()
    saved = COMMENTED.replace("\n", "\r\n").encode()
    path.write_bytes(saved)
    project.run("setup", client, *flags)
    assert "agent-bridge" in path.read_text()
    project.run("setup", "--remove")
    assert path.read_bytes() == saved


def test_remove_leaves_a_rule_that_the_user_had_before(world):
    project = world.project("app")
    theirs = {"permissions": {"allow": ["Bash(agent-bridge status:*)"], "ask": list(allow_rules.CLAUDE_ASK_RULES)}}
    path = settings_in(project.path, json.dumps(theirs).encode())
    for flags in (("--remove",), (), (), ("--remove",), ("--remove",)):
        project.run("setup", "claude", *flags)
    assert (json.loads(path.read_bytes()), list(snapshot(project.path))) == (theirs, [path])


@pytest.mark.parametrize(
    "theirs",
    [
        {"disableAllHooks": True},
        {"permissions": {"deny": ["Bash(agent-bridge:*)"]}},
        {"permissions": {"deny": ["PowerShell(agent-bridge Wait *)"]}},
    ],
)
def test_setup_and_doctor_name_a_setting_that_keeps_the_agent_deaf(world, theirs):
    project = world.project("app")
    settings_in(project.path, b"{}").with_name("settings.local.json").write_text(json.dumps(theirs))
    (warning,) = [one for one in project.json("setup", "claude")["warnings"] if "settings.local.json" in one]
    check = next(one for one in project.json("doctor", expect=None)["checks"] if one["name"] == "hooks")
    assert check["status"] == "warn" and check["detail"] in warning


def test_a_project_may_turn_back_on_the_hooks_that_its_user_has_turned_off(world):
    project = world.project("app")
    (world.root / "home").mkdir(exist_ok=True)
    settings_in(world.root / "home", b'{"disableAllHooks": true}')
    assert "disableAllHooks" in project.run("setup", "claude").err
    (project.path / ".claude" / "settings.local.json").write_text('{"disableAllHooks": false}')
    assert "disableAllHooks" not in project.run("setup", "claude").err


def test_an_upgrade_adds_the_rules_for_powershell_and_remove_leaves_those_that_the_user_wrote(tmp_path):
    own = "PowerShell(agent-bridge send:*)"
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "agent-bridge hook --client claude --listen"}]}]}
    earlier = {"permissions": {"allow": [*allow_rules.claude_rules_for("Bash"), own]}, "hooks": hooks}
    path = settings_in(tmp_path, json.dumps(earlier).encode())
    install("claude", tmp_path)
    upgraded = json.loads(path.read_bytes())
    assert sorted(upgraded["permissions"]["allow"]) == sorted(allow_rules.CLAUDE_RULES)
    assert upgraded["hooks"] == claude_settings.HOOKS
    setup.uninstall("claude", Scope(PROCESS, tmp_path, is_user=False))
    assert json.loads(path.read_bytes()) == {"permissions": {"allow": [own]}}


@pytest.mark.parametrize(
    ("client", "variable", "mcp_file"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
    ],
)
def test_a_settings_folder_that_a_variable_has_moved_is_found_checked_and_cleared(world, client, variable, mcp_file):
    project = world.project("app")
    moved = world.root / "moved"
    (moved / mcp_file).parent.mkdir(parents=True)
    env = {variable: str(moved)}
    assert project.json("setup", "--user", "--mcp", env=env)["clients"] == [client]
    assert "agent-bridge" in (moved / mcp_file).read_text()
    # Codex and OpenCode read skills from the home folder, wherever their settings are.
    assert all(".agents" in path.parts for path in snapshot(world.root / "home"))
    checks = {one["name"]: one["status"] for one in project.json("doctor", env=env, expect=None)["checks"]}
    assert (checks["skill"], checks["hooks"]) == ("ok", "ok")
    project.run("setup", "--user", "--remove", env=env)
    assert snapshot(moved) == snapshot(world.root / "home") == {} and moved.is_dir()
