import json
import os

import pytest

from agent_bridge.api.project import Project
from agent_bridge.client.mailbox import probe
from agent_bridge.coding_agents import doctor
from agent_bridge.protocol.wire import RELAY_HEADER
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from tests.daemon.helpers import SANDBOX
from tests.support import needs, stand_ins
from tests.support.ngrok import Ngrok


def checks(project, expect=0, **options):
    found = project.json("doctor", expect=expect, **options)["checks"]
    assert all(check["fix"] for check in found if check["status"] != "ok")
    return {check["name"]: check for check in found}


@pytest.mark.skipif(os.name != "nt", reason="only on Windows does a state folder have its project's permissions")
def test_a_project_outside_the_users_profile_gets_a_warning(mobile):
    assert "other users" in checks(mobile)["state folder"]["detail"]
    assert checks(mobile, env={"USERPROFILE": str(mobile.path)})["state folder"]["status"] == "ok"


def test_a_healthy_path_is_proved_without_waking_anyone(backend, mobile):
    mobile.run("setup", "codex")
    mobile.run("notify", "--off")
    listeners = [backend.listen(), mobile.listen()]
    found = checks(mobile, env={"USERPROFILE": str(mobile.path)})
    assert list(found) == [
        "state folder",
        "sandbox",
        "relay",
        "tunnel",
        "clock",
        "round trip",
        "path",
        "peers",
        "listener",
        "skill",
        "hooks",
        "notify",
        "allow rules",
        "name",
        *(["daemon"] if mobile.world.has_daemons else []),
    ]
    assert {check["status"] for check in found.values()} == {"ok"}
    assert [listener.poll() for listener in listeners] == [None, None]
    assert (
        mobile.run("log", "--json").mail,
        mobile.rows("SELECT id FROM outbox JOIN messages USING (id) WHERE type != 'presence'"),
    ) == ([], [])


def test_a_relay_that_answers_and_spoils_mail_fails_the_round_trip(backend, mobile, proxy, monkeypatch):
    monkeypatch.chdir(mobile.path)
    monkeypatch.setattr(probe, "TIMEOUT_SECONDS", 0.5)
    proxy.rewrite = lambda _, update: update._replace(
        mail=tuple(item._replace(wrap=bytes(1168)) for item in update.mail)
    )
    found = {check.name: check.status for check in doctor.examine(Project(PROCESS))}
    assert (found["relay"], found["round trip"]) == ("ok", "fail")


@pytest.mark.no_daemon(reason="needs a sandbox with no courier")
def test_each_fault_gets_its_fix(world, backend, mobile, proxy):
    mobile.run("setup", "claude")
    (mobile.path / ".claude/skills/agent-bridge/SKILL.md").write_text("older")
    mobile.state.chmod(0o755)
    other = stand_ins.program(world.root / "sbin" / "bridge", "")
    health = json.dumps({"now": clock.now_ms() + 3_600_000}).encode()
    proxy.answer = lambda request: request.operation == "health" and (200, {RELAY_HEADER: "1"}, health)
    found = checks(mobile, 1, env={"PATH": str(other.parent) + os.pathsep + world.env["PATH"]})
    assert os.name != "posix" or "chmod" in found["state folder"]["fix"]
    assert "60 min behind" in found["clock"]["detail"]
    assert "agent-bridge wait" in found["listener"]["fix"]
    assert "agent-bridge setup claude" in found["skill"]["fix"]
    assert "iproute2" in found["name"]["detail"]
    assert "ring codex" in checks(backend, 1, env=SANDBOX)["sandbox"]["fix"]
    backend.kill_relay()
    assert "agent-bridge host" in checks(backend, 1)["relay"]["fix"]
    assert checks(world.project("empty"))["state folder"]["status"] == "warn"


@needs.posix
def test_the_hosts_round_trip_goes_through_its_tunnel(world):
    ngrok, project = Ngrok(world), world.project("backend")
    project.host("--ngrok")
    assert checks(project)["round trip"]["status"] == "ok" and ngrok.edge.seen("send")
    ngrok.edge.error = 727
    assert "ERR_NGROK_727" in checks(project, 1)["round trip"]["detail"]
