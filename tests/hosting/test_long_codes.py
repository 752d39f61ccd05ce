"""Codes that last for days: issuing, listing and revoking them, and hearing who used one."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.mailbox import cycles
from agent_bridge.coding_agents import allow_rules
from agent_bridge.hosting.own_relay import OwnRelay
from agent_bridge.protocol import limits
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import Call
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.system import clock
from agent_bridge.system.context import Context
from tests.support import backups, release
from tests.support.cloudflared import Cloudflared
from tests.support.ngrok import Ngrok
from tests.support.team import TeamRelay

WEEK = timedelta(days=7)
DAY_MS = 24 * 60 * limits.MINUTE_MS


@contextmanager
def days_from_now(days):
    """Set this process's clock, and not the relay's."""
    real = clock.now_ms
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "now_ms", lambda: real() + days * DAY_MS)
        yield


def listed(host):
    return [code["for_role"] for code in host.json("code", "--list")["codes"]]


def reboot(host):
    """From now on the relay holds new invitations in files."""
    backups.stop_relay(host)
    host.run("up")


def test_a_long_code_needs_a_role_and_lasts_thirty_days_at_most(host):
    for flags in (["7d"], ["16m"], ["31d", "--role", "qa"], ["0s"], ["7", "--role", "qa"], ["5m", "--list"]):
        assert host.fails("code", "--expires", *flags, expect=64)["code"] == "usage"
    with pytest.raises(BridgeError, match="timedelta"):
        host.api().invite("qa", expires=7)
    assert listed(host) == [None]
    invitation = host.json("code", "--expires", "30d", "--role", "qa")
    left = datetime.fromisoformat(invitation["expires_at"]) - datetime.now(UTC)
    assert timedelta(days=29, hours=23) < left <= timedelta(days=30)
    assert "this machine only" in invitation["warnings"][0]
    assert host.json("code", "--expires", "5m")["warnings"] == []


def test_no_allow_rule_lets_an_agent_issue_or_use_a_code():
    assert not any(map(allow_rules.is_routine, ("code", "host", "connect", "resume")))


def test_a_code_from_days_ago_admits_its_role_once_after_a_reboot_and_wakes_the_host(world, host):
    with days_from_now(-6):
        before = host.api().invite("mobile", expires=WEEK)
    reboot(host)
    with days_from_now(-6):
        held = host.api().invite("qa", expires=WEEK)
    with days_from_now(-8):
        expired = host.api().invite("web", expires=WEEK)
    reboot(host)
    host.run("code")
    assert listed(host) == [None, None, "mobile", "qa"]

    late = world.project("late")
    assert late.fails("connect", expired.link)["code"] == "code_expired"
    for invitation in (before, held):
        assert late.fails("connect", invitation.link, "--role", "other")["code"] == "role_differs"
        joined = world.project(invitation.for_role).json("connect", invitation.link)
        assert late.fails("connect", invitation.link)["code"] == "code_used"
        (notice,) = host.wait().json["messages"]
        assert notice["body"].startswith(invitation.for_role) and joined["fingerprint"] in notice["body"]
    assert listed(host) == [None, None]
    used = host.fails("code", "--revoke", held.code_id)
    assert (used["code"], joined["peer_id"][:15] in used["fix"]) == ("code_used", True)
    # By its role, it may be a later code that is meant, which has expired unused.
    used = host.fails("code", "--revoke", "qa")
    assert (used["code"], "kick" in used["fix"]) == ("code_used", False)


def test_a_code_ends_the_rest_that_follows_a_test_cycle(backend, mobile):
    for project in (backend, mobile):
        project.api().send("final_report", "Done.", thread="login")
    backend.wait()
    with closing(backend.mailbox) as mailbox:
        assert cycles.is_resting(mailbox.journal)
        backend.run("code", "--role", "qa", "--expires", "7d")
        assert not cycles.is_resting(mailbox.journal)


def test_a_month_of_upkeep_forgets_neither_an_open_code_nor_who_joined(world, host):
    reboot(host)
    waiting, used = (host.api().invite(role, expires=timedelta(days=30)) for role in ("qa", "mobile"))
    host.stop_daemon()
    joined = world.project("mobile").json("connect", used.link)
    backups.stop_relay(host)
    store = SqliteStore(host.control.database)
    relay = OwnRelay(store, host.control, Context(host.path, world.env))
    relay._now_us = lambda: clock.now_us() + 29 * DAY_MS * 1000
    call = Call(locator=Code.parse(waiting.code).locator)
    while relay.prune(host.mailbox.peer_dir.roster().bridge_id):
        pass
    assert relay.is_needed() and relay.bridge_for("lookup", call) and relay.lookup(call).entries
    relay._now_us = lambda: clock.now_us() + 31 * DAY_MS * 1000
    with pytest.raises(Invalid, match="expired"):
        relay.lookup(call)
    store.close()
    host.run("up")
    assert joined["fingerprint"] in host.wait().out


@pytest.mark.parametrize("is_held", [False, True])
def test_a_code_is_revoked_by_its_id_role_or_link_and_a_list_never_shows_one(world, host, is_held):
    if is_held:
        reboot(host)
    codes = [host.api().invite(role, expires=WEEK) for role in ("qa", "qa", "web", "kept")]
    shown = host.run("code", "--list").out + host.run("code", "--list", "--json").out
    assert all(one.code_id in shown and one.code[:11] not in shown for one in codes)
    assert host.fails("code", "--revoke", "qa")["code"] == "ambiguous_code"
    assert host.api().revoke_code(codes[0].code_id).for_role == "qa"
    assert host.json("code", "--revoke", "qa")["revoked"]["code_id"] == codes[1].code_id
    assert host.run("code", "--revoke", codes[2].link).out == f"Revoked {codes[2].code_id}, for web.\n"
    assert {host.fails("code", "--revoke", name)["code"] for name in ("web", "", "code_")} == {"unknown_code"}
    assert [code.for_role for code in host.api().open_codes()] == [None, "kept"]

    late = world.project("late")
    assert {late.fails("connect", one.link)["code"] for one in codes[:3]} == {"code_revoked"}
    late.run("connect", codes[3].link)
    assert late.fails("code", "--list")["code"] == late.fails("code", "--revoke", "qa")["code"] == "not_host"


def test_a_restored_backup_does_not_open_a_revoked_code_again(world, host):
    reboot(host)
    invitation = host.api().invite("qa", expires=WEEK)
    backup = backups.back_up(host)
    assert host.fails("code", "--revoke", "qa", expect=3)
    host.run("up")
    host.run("code", "--revoke", "qa")
    backups.restore(host, backup)
    host.host()
    assert "qa" not in listed(host)
    assert world.project("qa").fails("connect", invitation.link)["code"] == "code_revoked"


@pytest.mark.slow
def test_a_move_to_a_team_relay_says_what_became_of_each_long_code(world, host):
    kept = host.api().invite("qa", expires=WEEK)
    reboot(host)
    lost = host.api().invite("web", expires=WEEK)
    relay = TeamRelay(world, world.root / "relay.db")
    revoked, readdressed = relay.host(host)["warnings"]
    assert lost.code_id in revoked and kept.code_id in readdressed
    assert listed(host) == [None, None, "qa"]
    world.project("qa").run("connect", f"{relay.address}/#{kept.code}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stand_in", "doubt"),
    [("ngrok", Ngrok, "not pinned"), ("cloudflared", Cloudflared, "restarts")],
)
def test_a_tunnel_address_that_may_not_last_gets_a_warning(world, name, stand_in, doubt):
    stand_in(world)
    host = world.project("backend")
    host.host("--tunnel", name)
    (warning,) = host.json("code", "--expires", "7d", "--role", "qa")["warnings"]
    assert doubt in warning and "agent-bridge up" in warning
    assert "not tried from outside" in host.run("status").out


@pytest.mark.slow
@release.needed
def test_a_released_relay_and_peer_honour_a_long_code_and_its_revocation(world):
    relay = TeamRelay(world, world.root / "relay.db", prefix=release.prefix())
    host = world.project("backend")
    relay.host(host)
    with days_from_now(-6):
        good = host.api().invite("mobile", expires=WEEK)
    old = release.use(world.project("mobile"))
    old.run("connect", good.address, "--code", good.code)
    assert old.json("status")["fingerprint"] in host.wait().out
    revoked = host.api().invite("qa", expires=WEEK)
    host.run("code", "--revoke", "qa")
    assert world.project("qa").fails("connect", revoked.link)["code"] == "code_revoked"
    host.send("still one bridge")
    assert old.wait().bodies == ["still one bridge"]


@pytest.mark.slow
@release.needed
def test_a_released_peer_accepts_the_revocation_of_a_code_that_it_never_saw(world, host):
    old = release.use(world.project("mobile"))
    old.connect(host.invitation, "mobile")
    reboot(host)
    host.api().revoke_code(host.api().invite("qa", expires=WEEK).link)
    host.send("still one bridge")
    assert old.wait().bodies == ["still one bridge"]


def test_status_calls_reachable_an_address_that_was_tried(backend, mobile):
    for project in (backend, mobile):
        assert project.run("status").out.splitlines()[1].endswith(": reachable")


def test_a_code_is_revoked_by_the_start_of_its_id_or_by_its_role_as_it_was_typed(host):
    first = host.json("code", "--role", "qa")
    host.run("code", "--role", "Mobile Team")
    host.run("code", "--revoke", first["code_id"][:12])
    host.run("code", "--revoke", "Mobile Team")
    assert listed(host) == [None]
