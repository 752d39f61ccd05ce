"""Which files may leave, by every route."""

import shlex

import pytest

from agent_bridge import BridgeError
from tests.support import needs
from tests.support.git import commit_all, git, needs_git
from tests.support.samples import AS_AGENT, GITHUB_TOKEN

ROUTES = {
    "attachment": ["send", "--type", "answer", "--file"],
    "body": ["send", "--type", "answer", "--body-file"],
    "dry run": ["send", "--type", "answer", "--dry-run", "--redact", "--file"],
    "task": ["task", "create", "--title", "Look", "--to", "mobile", "--body-file"],
}
STDIN_ROUTES = {
    "send": ["send", "--type", "answer", "--body-file", "-"],
    "task": ["task", "create", "--title", "Look", "--body-file", "-"],
    "hub": ["delegate", "mobile", "-"],
}


@pytest.fixture
def diary(world):
    path = world.root / "home" / "diary.txt"
    path.write_text("Nothing here looks like a secret.")
    return path


def approve(project, error):
    """Follow a refusal's advice, as an agent would, with its user saying yes."""
    request = shlex.split(error["fix"].split("`")[1])[1:]
    made = project.json(*request, env=AS_AGENT)
    project.run(*shlex.split(made["resolve"])[1:], env=AS_AGENT)
    return made


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_an_agent_needs_approval_for_a_file_outside_the_project(backend, mobile, diary, route):
    error = backend.fails(*route, diary, env=AS_AGENT)
    assert error["code"] == "outside_project" and mobile.api().inbox() == []
    assert approve(backend, error)["covers"]["files"] == [str(diary)]
    backend.run(*route, diary, env=AS_AGENT)


@pytest.mark.parametrize("route", STDIN_ROUTES.values(), ids=STDIN_ROUTES)
def test_a_file_on_stdin_meets_the_same_gate(backend, diary, route):
    with diary.open() as file:
        assert backend.start("--json", *route, stdin=file, env=AS_AGENT).finish(1).error["code"] == "outside_project"


@pytest.mark.parametrize("variable", ["CODEX_THREAD_ID", "GEMINI_CLI", "OPENCODE", "CURSOR_AGENT"])
def test_each_coding_agent_is_recognised(backend, diary, variable):
    assert backend.fails(*ROUTES["attachment"], diary, env={variable: "1"})["code"] == "outside_project"


def test_a_runner_cannot_send_a_file_from_outside_and_can_from_its_workspace(world, backend, diary):
    workspace = world.root / "data" / "agents" / "backend" / "workspace"
    workspace.mkdir(parents=True)
    (workspace / "result.txt").write_text("done")
    env = {"AGENT_BRIDGE_AGENT": "backend", "TMPDIR": str(backend.path)}
    assert "no user to ask" in backend.fails(*ROUTES["attachment"], diary, env=env)["fix"]
    backend.run(*ROUTES["attachment"], workspace / "result.txt", env=env)


@needs.posix
def test_a_link_or_a_roundabout_path_is_judged_by_where_it_leads(backend, diary):
    (backend.path / "link.txt").symlink_to(diary)
    for path in ("link.txt", "../home/diary.txt", "/proc/self/environ"):
        assert backend.fails(*ROUTES["attachment"], path, env=AS_AGENT)["code"] in ("outside_project", "cannot_read")


def test_a_state_folder_in_the_home_does_not_make_the_home_a_project(backend, diary):
    (backend.path / ".netrc").write_text("")
    env = AS_AGENT | {"HOME": str(backend.path), "USERPROFILE": str(backend.path)}
    assert backend.fails(*ROUTES["attachment"], ".netrc", env=env)["code"] == "outside_project"


def test_an_approved_file_goes_only_as_it_was_and_to_whom_it_was(backend, mobile, frontend, diary):
    approve(backend, backend.fails(*ROUTES["attachment"], diary, "--to", "mobile", env=AS_AGENT))
    assert backend.fails(*ROUTES["attachment"], diary, "--to", "frontend", env=AS_AGENT)["code"] == "outside_project"
    diary.write_text("Something else.")
    error = backend.fails(*ROUTES["attachment"], diary, "--to", "mobile", env=AS_AGENT)
    assert "has changed since" in error["message"]


def test_a_task_needs_an_approval_that_names_later_peers_too(backend, diary):
    approve(backend, backend.fails(*ROUTES["attachment"], diary, env=AS_AGENT))
    made = approve(backend, backend.fails(*ROUTES["task"], diary, env=AS_AGENT))
    assert "also those that join later" in made["covers"]["text"]


@needs_git
def test_a_worktree_that_is_kept_inside_a_bare_repository_is_a_project(world, host):
    commit_all(host.path)
    git(world.root, "clone", "-q", "--bare", host.path, "repo.git")
    git(world.root / "repo.git", "worktree", "add", "-q", "feature")
    project = world.project("repo.git/feature")
    project.connect(host.invitation, "mobile")
    (project.path / "run.log").write_text("failed")
    project.run(*ROUTES["attachment"], "run.log", env=AS_AGENT)
    assert project.fails(*ROUTES["attachment"], "../config")["code"] == "never_sendable"


def test_the_users_latest_word_on_a_file_stands(backend, diary):
    for decision in ("--approve", "--decline"):
        approval = backend.json("approval", "request", "--title", "Share it", "--file", diary)["id"]
        backend.run("approval", "resolve", approval, decision)
    assert "declined" in backend.fails(*ROUTES["attachment"], diary, env=AS_AGENT)["fix"]


def test_the_latest_decision_stands_whichever_was_asked_first(backend, diary):
    first, second = (backend.json("approval", "request", "--title", "Share it", "--file", diary)["id"] for _ in "12")
    backend.run("approval", "resolve", second, "--approve")
    backend.run("approval", "resolve", first, "--decline")
    assert f"declined this in {first}" in backend.fails(*ROUTES["attachment"], diary, env=AS_AGENT)["fix"]


def test_redact_does_not_lift_a_no_to_a_file_that_has_nothing_to_mask(backend, diary):
    for decision, more in (("--approve", []), ("--decline", ["--body", GITHUB_TOKEN])):
        approval = backend.json("approval", "request", "--title", "Share it", "--file", diary, *more)["id"]
        backend.run("approval", "resolve", approval, decision)
    assert "declined" in backend.fails(*ROUTES["attachment"], diary, "--redact", env=AS_AGENT)["fix"]


def test_a_refusal_does_not_have_the_user_asked_twice(backend, diary):
    approval = backend.json("approval", "request", "--title", "Share it", "--file", diary)["id"]
    assert "still pending" in backend.fails(*ROUTES["attachment"], diary, env=AS_AGENT)["fix"]
    backend.run("approval", "resolve", approval, "--decline")
    assert f"declined this in {approval}" in backend.fails(*ROUTES["attachment"], diary, env=AS_AGENT)["fix"]


def test_an_agent_sends_freely_from_the_project_and_the_temporary_folder(world, backend, mobile):
    paths = [backend.path / "a.log", backend.state / "outbox" / "b.json", world.root / "c.png"]
    for path in paths:
        path.write_text("{}")
    backend.send("three", *(word for path in paths for word in ("--file", path)), env=AS_AGENT)
    assert len(mobile.wait().mail[0]["attachments"]) == 3


def test_a_persons_shell_and_the_python_api_send_from_anywhere(backend, mobile, diary, monkeypatch):
    backend.run(*ROUTES["attachment"], diary)
    monkeypatch.setenv("CLAUDECODE", "1")
    backend.api().send("answer", diary)
    assert len(mobile.wait().mail) == 2


def assert_never_crosses(bridge, path):
    for options in ({"files": [path]}, {"body": path}):
        with pytest.raises(BridgeError, match="never crosses"):
            bridge.send("answer", redact=True, **options)


@needs_git
def test_no_git_directory_ever_goes(world, backend):
    commit_all(backend.path)
    git(world.root, "init", "-q", "--bare", "mirror")
    (world.root / "mirror" / ".git").write_text("gitdir: .")
    assert_never_crosses(backend.api(), backend.path / ".git" / "config")
    assert_never_crosses(backend.api(), world.root / "mirror" / "config")


def test_no_state_folders_private_part_or_agents_database_ever_goes(world, backend, mobile):
    renamed = world.root / "state"
    mobile.state.rename(renamed)
    profile = world.root / "data" / "agents" / "helper"
    profile.mkdir(parents=True)
    for name in ("agent.toml", "agent.db", "agent.db-journal"):
        (profile / name).write_text("x")
    private = [
        *backend.state.glob("peers/*/journal.db"),
        *renamed.glob("peers/*/keys.json"),
        backend.state / "outbox" / ".." / "relay" / "token.json",
        *profile.glob("agent.db*"),
    ]
    bridge = backend.api()
    for path in private:
        assert_never_crosses(bridge, path)
    for route in (ROUTES["task"], ["approval", "request", "--title", "Share it", "--file"]):
        assert backend.fails(*route, private[1])["code"] == "never_sendable"
    assert len(private) == 5


@needs.posix
def test_a_env_file_is_known_by_its_name_in_a_task_and_behind_a_link(backend):
    (backend.path / ".env").write_text("MAIL=hunter2\n")
    (backend.path / "notes.txt").symlink_to(".env")
    assert backend.fails(*ROUTES["task"], ".env")["code"] == "secret"
    assert backend.fails(*ROUTES["attachment"], "notes.txt")["code"] == "secret"
