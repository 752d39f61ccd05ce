"""The host's folder is restored from a backup on a machine that has the roster's copy."""

import pytest

from tests.support import release
from tests.support.backups import back_up, kick_after_backup, restore, roles


def test_hosting_again_after_a_restore_forks_nothing(world, backend, mobile):
    backup = back_up(backend)
    backend.host()
    mobile.api().status()
    restore(backend, backup)
    world.project("qa").connect(backend.host(), "qa")
    mobile.api().send("question", "still paired", to="backend")
    assert backend.wait().bodies == ["still paired"]


def test_a_kick_and_a_join_stand_before_any_peer_has_connected(world, backend, mobile, frontend):
    restore(backend, kick_after_backup(world, backend, "frontend"))
    backend.host()
    assert [recipient["role"] for recipient in backend.send("secret", "--to", "*")["recipients"]] == ["mobile", "qa"]
    assert frontend.wait(expect=5).error["code"] == "kicked"


@pytest.mark.slow
def test_a_kick_after_a_restore_reaches_a_peer_that_was_ahead(world, backend, mobile, frontend):
    backup = kick_after_backup(world, backend, "frontend")
    mobile.api().status()
    restore(backend, backup)
    backend.host()
    backend.api().kick("qa")
    assert roles(mobile) == ["backend"]


@pytest.mark.slow
def test_a_close_after_a_restore_reaches_a_peer_that_was_ahead(world, backend, mobile, frontend):
    backup = kick_after_backup(world, backend, "frontend")
    mobile.api().status()
    restore(backend, backup)
    backend.run("close")
    assert mobile.api().status().ended == "closed"


@pytest.mark.slow
def test_a_backup_does_not_open_a_closed_bridge_again_for_a_kicked_peer(backend, mobile):
    backup = back_up(backend)
    backend.host()
    backend.api().kick("mobile")
    backend.api().close(force=True)
    restore(backend, backup)
    assert "a new one" in backend.host()["warnings"][-1]
    assert roles(backend) == []


def test_the_copy_goes_when_the_bridge_ends(world, backend):
    copies = world.root / "data" / "rosters"
    assert list(copies.iterdir())
    backend.api().close()
    assert list(copies.iterdir()) == []


@pytest.mark.parametrize("fault", ["unwritable", "damaged"])
def test_a_copy_that_cannot_be_used_stops_nothing(world, backend, mobile, fault):
    if fault == "damaged":
        next(world.root.glob("data/rosters/*.db")).write_bytes(b"junk" * 1000)
    else:
        (world.root / "data").rename(world.root / "elsewhere")
        (world.root / "data").touch()
    backend.api().kick("mobile")
    assert mobile.api().status().ended == "kicked"


@pytest.mark.slow
@release.needed
def test_a_released_peer_that_was_ahead_carries_on(world, host):
    mobile = release.use(world.project("mobile"))
    mobile.connect(host.invitation, "mobile")
    backup = back_up(host)
    host.host()
    mobile.run("status")
    restore(host, backup)
    host.host()
    mobile.send("still paired")
    assert host.wait().bodies == ["still paired"]
