"""Choosing a provider, remembering it, and finding its program. No tunnel is opened."""

import os
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from agent_bridge.coding_agents import allow_rules
from agent_bridge.hosting.control import Control, Wanted
from agent_bridge.hosting.network_flags import Network
from agent_bridge.hosting.tunnels import ngrok, programs
from agent_bridge.hosting.tunnels.provider import TunnelName
from agent_bridge.hosting.tunnels.table import PROVIDERS
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context
from tests.support import needs

NGROK, CLOUDFLARED = TunnelName.NGROK, TunnelName.CLOUDFLARED


@pytest.fixture
def control(tmp_path):
    control = Control(tmp_path)
    control.path.mkdir()
    return control


def program_at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o700)
    return path


def context_with(tmp_path, path):
    return Context(tmp_path, {"PATH": str(path), "HOME": str(tmp_path / "home"), "USERPROFILE": str(tmp_path / "home")})


@pytest.mark.parametrize(
    ("flags", "lan", "tunnel"),
    [
        (Network(), True, CLOUDFLARED),
        (Network(domain=""), True, CLOUDFLARED),
        (Network(tunnel="cloudflared"), False, CLOUDFLARED),
        (Network(tunnel="cloudflared", lan=True), True, CLOUDFLARED),
        (Network(tunnel="ngrok"), False, NGROK),
        (Network(tunnel="ngrok", ngrok=True), False, NGROK),
        (Network(domain="team.ngrok-free.dev"), True, NGROK),
        (Network(lan=True), True, None),
        (Network(local=True), False, None),
    ],
)
def test_flags_replace_the_network_and_none_keeps_it(flags, lan, tunnel):
    flags.check()
    wanted = flags.applied_to(Wanted(lan=True, tunnel=CLOUDFLARED))
    assert (wanted.lan, wanted.tunnel) == (lan, tunnel)


@pytest.mark.parametrize(
    "flags",
    [
        *(Network(tunnel=name) for name in ("", "cloudflare", "./cloudflared")),
        Network(tunnel="cloudflared", ngrok=True),
        Network(tunnel="cloudflared", domain="team.ngrok-free.dev"),
        Network(tunnel="cloudflared", local=True),
        Network(tunnel="cloudflared", relay="https://relay.example.com"),
    ],
)
def test_a_wrong_or_contradicted_provider_is_refused(flags):
    with pytest.raises(BridgeError) as raised:
        flags.check()
    assert raised.value.code == "usage"


@pytest.mark.parametrize(
    ("stored", "tunnel", "path"),
    [
        ({"ngrok": True, "ngrok_path": "/bin/ngrok"}, NGROK, "/bin/ngrok"),
        ({"ngrok": True, "ngrok_path": None}, NGROK, None),
        ({"ngrok": False, "ngrok_path": None}, None, None),
        ({"tunnel": "a-later-provider", "tunnel_path": "/bin/sh"}, None, None),
        ({"tunnel": ["cloudflared"], "tunnel_path": "/bin/sh"}, None, None),
    ],
)
def test_what_another_release_wanted_is_read(control, stored, tunnel, path):
    files.write_json(control.wanted_file, stored)
    assert (control.wanted().tunnel, control.wanted().tunnel_path) == (tunnel, path)


@pytest.mark.parametrize(("tunnel", "expected"), [(NGROK, (True, "/bin/it")), (CLOUDFLARED, (False, None))])
def test_an_earlier_release_reads_a_wish_for_ngrok_only_where_there_is_one(control, tunnel, expected):
    control.want(Wanted(tunnel=tunnel, tunnel_path="/bin/it"))
    stored = files.read_json(control.wanted_file)
    assert (stored["ngrok"], stored["ngrok_path"]) == expected
    assert control.wanted().tunnel is tunnel


@needs.posix
@pytest.mark.parametrize("name", TunnelName)
def test_a_relative_entry_of_path_finds_nothing_in_the_relays_folder(tmp_path, monkeypatch, name):
    program = program_at(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert PROVIDERS[name].find(context_with(tmp_path, f".{os.pathsep}")) is None
    assert PROVIDERS[name].find(context_with(tmp_path, tmp_path)) == program


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        (PurePosixPath("/opt/homebrew/Caskroom/ngrok/3.9.0/ngrok"), "brew upgrade ngrok"),
        (PurePosixPath("/home/linuxbrew/.linuxbrew/Cellar/ngrok/3.9.0/bin/ngrok"), "brew upgrade ngrok"),
        # /snap/bin/ngrok is a link to this.
        (PurePosixPath("/usr/bin/snap"), "sudo snap refresh ngrok"),
        (PureWindowsPath(r"C:\Users\me\AppData\Local\Microsoft\WinGet\Links\ngrok.exe"), "winget upgrade ngrok"),
        (PureWindowsPath(r"C:\Users\me\AppData\Local\Microsoft\WindowsApps\ngrok.exe"), "Microsoft Store"),
        (PureWindowsPath(r"C:\Users\me\scoop\shims\ngrok.exe"), "scoop update ngrok"),
        (PureWindowsPath(r"C:\ProgramData\chocolatey\bin\ngrok.exe"), "choco upgrade ngrok"),
    ],
)
def test_a_package_managers_ngrok_is_updated_by_that_manager(path, advice):
    assert advice in programs.package_manager_advice("ngrok", path)


@needs.posix
def test_homebrews_link_is_followed_when_the_service_calls_ngrok_too_old(tmp_path):
    link = tmp_path / "ngrok"
    link.symlink_to(program_at(tmp_path / "Caskroom/ngrok/3.31.0/ngrok"))
    error = ngrok.failure("ERR_NGROK_121", link, context_with(tmp_path, tmp_path))
    assert error.fix.startswith("Run: brew upgrade ngrok") and "ngrok update" not in error.fix


@needs.posix
def test_a_plain_download_updates_itself_and_apts_copy_does_not(tmp_path):
    context = context_with(tmp_path, tmp_path / "bin")
    on_path = program_at(tmp_path / "bin/ngrok")
    ours = program_at(tmp_path / "Application Support/ngrok/ngrok")
    assert programs.update_advice("ngrok", on_path, context, tmp_path) == "Run: ngrok update"
    (tmp_path / "ngrok.list").write_text(f"/.\n{on_path.resolve()}\n")
    assert "apt install --only-upgrade ngrok" in programs.update_advice("ngrok", on_path, context, tmp_path)
    assert programs.update_advice("ngrok", ours, context, tmp_path) == f'Run: "{ours}" update'


@pytest.mark.parametrize("number", ["", 4018, 105, 120, 334, 108, 9009, 99999, 313])
def test_ngroks_failures_offer_cloudflared_unless_a_fixed_domain_was_asked_for(tmp_path, number):
    error = ngrok.failure(f"ERR_NGROK_{number}", tmp_path / "ngrok", context_with(tmp_path, ""))
    assert error.fix.endswith("agent-bridge host --tunnel cloudflared") == (number != 313)


def test_no_allow_rule_covers_opening_a_tunnel():
    assert not allow_rules.is_routine("host --tunnel cloudflared")


def test_a_sandbox_refuses_either_provider_before_anything_is_made(world):
    project = world.project("backend")
    for flags in (["--ngrok"], ["--tunnel", "cloudflared"]):
        error = project.fails("host", *flags, env={"SANDBOX_RUNTIME": "1"})
        assert error["code"] == "sandbox" and error["fix"].endswith(f"agent-bridge host {' '.join(flags)}")
    assert not project.state.exists()
