"""Processes of 0.1.0 that are still running after an upgrade."""

import shlex
import sys

import pytest

from tests.support import release
from tests.support.projects import until
from tests.support.samples import GITHUB_TOKEN

pytestmark = [release.needed, pytest.mark.slow]


@pytest.fixture
def old_host(world):
    project = release.use(world.project("backend"))
    project.other = world.project("mobile")
    project.other.connect(project.host(), "mobile")
    project.dashboard()
    return project


def test_setup_and_doctor_name_each_one_and_their_advice_replaces_it(old_host):
    old_host.run("agent", "create", "helper", "--runner", "command", "--command", f'"{sys.executable}" -V')
    old_host.run("agent", "start", "helper")
    old_host.run("coordinator", "start")
    release.upgrade(old_host)
    assert (
        "the relay, the dashboard of backend, the coordinator, the agent helper" in old_host.run("setup", "codex").err
    )
    checks = {check["name"]: check for check in old_host.json("doctor", expect=None)["checks"]}
    for line in checks["processes"]["fix"].removeprefix("Run: ").split("; "):
        old_host.run(*shlex.split(line)[1:])
    assert "another version" not in old_host.run("setup", "codex").err
    old_host.other.send("still there", "--to", "backend")
    assert "still there" in old_host.wait().bodies


def test_no_secret_is_put_before_a_dashboard_that_would_not_show_it(old_host):
    request = ["approval", "request", "--title", "Share a log", "--body", GITHUB_TOKEN]
    assert release.upgrade(old_host).fails(*request)["code"] == "outdated_process"
    old_host.run("dashboard")
    assert old_host.json(*request)["dashboard"]


def test_a_file_that_an_old_process_saves_is_renamed_by_the_next_command(old_host):
    release.upgrade(old_host).run("version")
    (old_host.other.path / "a.test.js").write_text("code")
    old_host.other.send("Look", "--file", "a.test.js")
    until(lambda: list(old_host.state.glob("attachments/*/1-a.test.js")))
    old_host.run("version")
    assert [path.name for path in old_host.state.glob("attachments/*/*")] == ["1-a.test.js.txt"]
