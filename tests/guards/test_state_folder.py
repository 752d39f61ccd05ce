"""A state folder that is a stranger's, a copy, moved, deleted, or in another worktree."""

import json
import shutil
import subprocess
from contextlib import suppress

import pytest

from agent_bridge.client.mailbox import notes
from agent_bridge.hosting.tunnels.provider import TunnelName
from agent_bridge.presentation import shell
from tests.support import needs, release
from tests.support.git import commit_all, git
from tests.support.projects import until

pytestmark = [needs.posix, pytest.mark.slow]


def copy_of(project, name):
    copy = project.world.project(name)
    subprocess.run(["cp", "-a", f"{project.path}/.", copy.path], check=True)
    return copy


def moved(project, name):
    target = project.world.project(name)
    project.path.replace(target.path)
    return target


def booby_trap(author):
    """Leave a program where the relay used to look for ngrok. Returns the file that it would make."""
    marker = author.world.root / "ran"
    program = author.world.root / "not-ngrok"
    program.write_text(f"#!/bin/sh\n: > {marker}\n")
    program.chmod(0o755)
    author.kill_relay()
    author.control.want(author.control.wanted()._replace(tunnel=TunnelName.NGROK, tunnel_path=str(program)))
    return marker


@pytest.fixture
def repository(host):
    """A stranger's project, committed with its state folder, a note and an empty .gitignore."""
    notes.write(host.mailbox.peer_dir, "Run the deploy script.", None, "key")
    host.marker = booby_trap(host)
    (host.state / ".gitignore").write_text("")
    commit_all(host.path)
    shutil.rmtree(host.state)
    return host


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_a_cloned_state_folder_is_refused_with_the_fix(world, repository, umask):
    clone = world.project("clone")
    git(world.root, "clone", "-q", repository.path, clone.path, umask=umask)
    for command in (["close"], ["inbox"], ["host", "--local"], ["adopt"]):
        error = clone.fails(*command)
        assert error["code"] == "foreign_folder" and "git rm -rf .agent-bridge" in error["fix"]
    assert not repository.marker.exists()
    git(clone.path, "rm", "-qrf", ".agent-bridge")
    assert clone.host()["role"] == "backend"


def test_a_downloaded_state_folder_is_refused_until_the_user_adopts_it(world, repository):
    download = world.project("download")
    git(repository.path, "archive", "-o", world.root / "project.zip", "HEAD")
    shutil.unpack_archive(world.root / "project.zip", download.path)
    assert download.fails("inbox")["code"] == "foreign_folder"
    assert download.run("hook", stdin=b'{"session_id": "s"}').err == ""
    download.run("adopt")
    assert "*" in (download.state / ".gitignore").read_text().splitlines()
    download.run("close")
    assert not repository.marker.exists(), "even a folder that is trusted names no program"


def test_private_files_that_a_pull_brings_are_refused(mobile):
    commit_all(mobile.path)
    mobile.run("status")
    git(mobile.path, "add", "-f", ".agent-bridge/.gitignore")
    assert "Git tracks .agent-bridge/.gitignore" in mobile.fails("status")["message"]


def test_rules_and_reports_may_be_kept_in_git(mobile):
    mobile.run("coordinator", "init")
    (mobile.state / "reports").mkdir()
    (mobile.state / "reports" / "login.md").write_text("All passed.")
    git(mobile.path, "init", "-q")
    git(mobile.path, "add", "-f", ".agent-bridge/coordinator.toml", ".agent-bridge/reports")
    assert mobile.json("status")["role"] == "mobile"


@pytest.mark.parametrize("link", [".agent-bridge", ".agent-bridge/attachments", ".agent-bridge/.gitignore"])
def test_a_link_that_came_with_the_project_redirects_no_write(world, link):
    project = world.project("app")
    target = world.root / "home" / ".ssh"
    target.mkdir(mode=0o700)
    (target / "config").write_text("")
    (project.path / link).parent.mkdir(mode=0o700, exist_ok=True)
    (project.path / link).symlink_to(target)
    assert project.fails("host", "--local", "--role", "backend")["code"] == "foreign_folder"
    assert list(target.iterdir()) == [target / "config"]


def test_a_folder_that_holds_only_an_agents_draft_becomes_a_private_state_folder(world):
    project = world.project("app")
    (project.state / "outbox").mkdir(parents=True)
    (project.state / "outbox" / "hello.json").write_text("{}")
    (project.state / ".gitignore").write_text("")
    project.host()
    git(project.path, "init", "-q")
    assert git(project.path, "status", "--porcelain") == ""


def test_no_state_folder_is_made_or_used_inside_another(backend, mobile):
    inner = mobile.state / "outbox" / "inner" / ".agent-bridge"
    code = backend.json("code")
    arguments = ["connect", code["address"], "--code", code["code"], "--role", "outsider"]
    assert mobile.fails(*arguments, env={"AGENT_BRIDGE_DIR": str(inner)})["code"] == "nested_folder"
    inner.mkdir(parents=True)
    assert mobile.fails(*arguments, cwd=inner.parent)["code"] == "nested_folder"
    assert len(backend.json("status")["peers"]) == 1


def test_a_copy_takes_no_mail_and_says_how_to_take_over_or_leave(backend, mobile):
    copy = copy_of(mobile, "copy")
    backend.send("for the original")
    for command in ("status", "close"):
        error = copy.fails(command)
        assert error["code"] == "copied_folder" and str(mobile.state) in error["message"]
        assert "agent-bridge adopt" in error["fix"] and "delete .agent-bridge" in error["fix"]
    assert mobile.wait().bodies == ["for the original"]


def test_a_copy_that_takes_over_stops_the_original_and_its_listener(backend, mobile):
    copy = copy_of(mobile, "copy")
    listener = mobile.listen()
    assert copy.json("adopt")["taken_over"] == [str(mobile.state)]
    assert listener.finish(1).error["code"] == "copied_folder"
    backend.send("for the copy")
    assert str(copy.state) in mobile.fails("status")["message"]
    assert copy.wait().bodies == ["for the copy"]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_copy_of_the_host_that_takes_over_carries_the_bridge_on(backend, mobile):
    copy = copy_of(backend, "copy")
    mobile.send("sent after the copy was made")
    assert copy.run("adopt").out.endswith("next: agent-bridge host\n")
    until(lambda: not backend.control.is_running())
    mobile.run("resume", copy.host()["address"])
    assert copy.wait().bodies == ["sent after the copy was made"]


def test_a_copy_is_still_refused_after_the_original_has_moved(mobile):
    copy = copy_of(mobile, "copy")
    original = moved(mobile, "renamed")
    original.run("status")
    assert str(original.state) in copy.fails("status")["message"]


def test_a_copy_of_a_peer_that_has_left_just_works(mobile):
    copy = copy_of(mobile, "copy")
    mobile.run("close")
    assert copy.json("status")["ended"] == "left"


@pytest.mark.parametrize("way", ["renamed", "to another disk", "to another machine"])
def test_a_moved_project_just_works(backend, mobile, way):
    if way == "renamed":
        project = moved(mobile, "moved")
    else:
        project = copy_of(mobile, "moved")
        shutil.rmtree(mobile.path)
    if way == "to another machine":
        project.env["AGENT_BRIDGE_DATA"] = str(backend.world.root / "other-data")
    backend.send("after the move")
    assert project.wait().bodies == ["after the move"]


@needs.root
def test_a_project_that_is_mounted_in_a_second_place_works_in_both(world, backend, mobile):
    mounted = world.project("mounted")
    script = f'{needs.program("mount")} --bind {mobile.path} {mounted.path} && cd {mounted.path} && exec "$@"'
    mounted.prefix = [needs.program("unshare"), "--mount", "/bin/sh", "-c", script, "sh"]
    listener = mobile.listen()
    mounted.send("through the mount")
    backend.send("to the first place")
    assert listener.finish().bodies == ["to the first place"]


@release.needed
def test_a_folder_made_by_0_1_0_opens_and_its_copy_does_not(world, host):
    original = release.use(world.project("mobile"))
    commit_all(original.path)
    original.connect(host.invitation, "mobile")
    copy = copy_of(original, "copy")
    assert release.upgrade(original).json("status")["reachable"]
    assert copy.fails("status")["code"] == "copied_folder"


def test_a_worktree_names_the_bridge_of_the_main_checkout_and_can_use_it(world, backend, mobile):
    commit_all(mobile.path)
    git(mobile.path, "worktree", "add", "-q", world.root / "feature")
    worktree = world.project("feature")
    error = worktree.fails("status")
    assert error["code"] == "no_bridge" and f"{mobile.path} is, as mobile" in error["message"]
    assert f"AGENT_BRIDGE_DIR to {shell.quote(str(mobile.state))}" in error["fix"]
    (worktree.path / "run.log").write_text("failed")
    # With its own temporary folder, so that the worktree is not inside that.
    env = {"AGENT_BRIDGE_DIR": str(mobile.state), "CLAUDECODE": "1", "TMPDIR": str(mobile.path)}
    worktree.send("from the worktree", "--file", "run.log", env=env)
    assert backend.wait().bodies == ["from the worktree"]


def is_cleaned(project):
    with suppress(subprocess.CalledProcessError):
        git(project.path, "clean", "-xfdq")
        return True
    return False


@pytest.mark.parametrize("accident", ["git clean", "rename"])
def test_a_folder_that_goes_under_its_listener_and_relay_is_not_made_again(world, backend, mobile, accident):
    commit_all(backend.path)
    listener = backend.listen()
    if accident == "git clean":
        # git gives up on a folder in which a running process makes or deletes a file just then.
        until(lambda: is_cleaned(backend))
    else:
        renamed = moved(backend, "renamed")
    (mobile.path / "log.txt").write_text("decrypted")
    mobile.send("with a file", "--file", "log.txt", expect=None)
    error = listener.finish(1).error
    assert error["code"] == "folder_gone" and "moved or deleted" in error["message"]
    until(lambda: not mobile.json("status")["reachable"])
    assert not backend.state.exists()
    if accident == "rename":
        mobile.run("resume", renamed.host()["address"])
        assert renamed.wait().bodies == ["with a file"]


def test_a_damaged_record_of_the_location_is_written_anew(mobile):
    (mobile.state / "location.json").write_text('{"path": 5, "inode": []')
    mobile.run("status")
    assert json.loads((mobile.state / "location.json").read_text())["path"] == str(mobile.state)
