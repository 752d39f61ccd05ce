"""The host's folder is restored from a backup, and the host's own record of the roster does not cover the gap."""

import pytest

from agent_bridge.protocol import limits
from agent_bridge.system import clock
from tests.support import release
from tests.support.backups import back_up, kick_after_backup, restore, roles


def refusal(world, invitation):
    return world.project("late").fails("connect", invitation["address"], "--code", invitation["code"], "--role", "late")


@pytest.mark.slow
def test_a_peer_that_joined_while_the_host_ran_no_command_survives_a_restore(world, backend):
    backup = back_up(backend)
    world.project("qa").connect(backend.host(), "qa")
    restore(backend, backup)
    backend.host()
    assert roles(backend) == ["mobile", "qa"]


@pytest.mark.no_daemon(reason="stages the order in which peers reach a restored relay")
def test_on_a_new_machine_peers_at_different_lengths_mend_the_roster(world, backend, mobile, frontend):
    offline = world.join(backend, "offline")
    backup = kick_after_backup(world, backend, "frontend")
    mobile.api().status()
    restore(backend, backup, new_machine=True)
    invitation = backend.host()
    assert "no record of this bridge's roster" in invitation["warnings"][-1]
    backend.api().invite()
    for peer in (offline, mobile):
        peer.api().status()
    world.project("late").connect(invitation, "late")
    assert roles(backend) == ["mobile", "offline", "qa", "late"]
    assert roles(offline) == ["backend", "mobile", "qa", "late"]


@pytest.mark.slow
@pytest.mark.no_daemon(reason="stages the order in which peers reach a restored relay")
def test_a_kicked_peer_that_mends_up_to_its_kick_is_out_once_another_connects(world, backend, mobile, frontend):
    backup = back_up(backend)
    backend.host()
    world.join(backend, "qa")
    frontend.api().status()
    backend.api().kick("frontend")
    mobile.api().status()
    restore(backend, backup, new_machine=True)
    backend.host()
    for peer in (frontend, mobile):
        peer.api().status()
    assert (roles(backend), frontend.api().status().ended) == (["mobile", "qa"], "kicked")


@pytest.mark.slow
@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_change_before_the_peers_have_connected_is_a_fork_that_names_its_cause(world, backend, mobile, frontend):
    backup = kick_after_backup(world, backend, "frontend")
    mobile.api().status()
    restore(backend, backup, new_machine=True)
    backend.host()
    backend.api().kick("frontend")
    error = mobile.fails("send", "--type", "ack", "--to", "backend")
    assert (error["code"], "restored from a backup" in error["message"]) == ("roster_fork", True)


def test_a_kick_revokes_a_held_code(world, backend, mobile, monkeypatch):
    backend.kill_relay()
    invitation = backend.host()
    # The kick must revoke the code even if the clock has gone back.
    monkeypatch.setattr(clock, "now_ms", lambda real=clock.now_ms: real() - limits.MINUTE_MS)
    backend.api().kick("mobile")
    assert refusal(world, invitation)["code"] == "code_revoked"


@pytest.mark.slow
def test_a_restore_does_not_revive_a_held_code_that_a_kick_revoked(world, backend, mobile):
    backend.kill_relay()
    invitation = backend.host()
    restore(backend, kick_after_backup(world, backend, "mobile"))
    backend.host()
    assert refusal(world, invitation)["code"] == "code_revoked"


@pytest.mark.slow
def test_a_held_code_expires(world, host, monkeypatch):
    host.kill_relay()
    host.host()
    bridge = host.api()
    monkeypatch.setattr(clock, "now_ms", lambda real=clock.now_ms: real() - limits.CODE_LIFE_MS - 1000)
    assert refusal(world, vars(bridge.invite()))["code"] == "code_expired"


@pytest.mark.slow
@release.needed
def test_a_released_peer_mends_the_roster_of_a_released_hosts_backup(world):
    backend = release.use(world.project("backend"))
    mobile = release.use(world.project("mobile"))
    mobile.connect(backend.host(), "mobile")
    backup = back_up(backend)
    backend.host()
    mobile.run("status")
    restore(backend, backup)
    invitation = release.upgrade(backend).host()
    mobile.send("still paired")
    release.use(world.project("qa")).connect(invitation, "qa")
    assert (backend.wait().bodies, roles(backend)) == (["still paired"], ["mobile", "qa"])
