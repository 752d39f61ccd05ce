"""Joining with a link, and the invitation that carries it."""

import re
import shlex
import shutil
import subprocess
from datetime import datetime

import httpx
import pytest

from agent_bridge import Bridge
from agent_bridge.presentation import invitation_text
from tests.support import needs
from tests.support.links import mangled
from tests.support.projects import free_port
from tests.support.terminal import on_terminal

SOURCE = {"AGENT_BRIDGE_INSTALL_SOURCE": "https://git.example.com/a/agent-bridge.git"}
BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def test_a_stranger_in_an_empty_folder_gets_an_answer_with_the_invitations_lines(world, host):
    host.run("send", "--type", "hello", "--body", "Left waiting")
    invitation = host.json("code", env=SOURCE)
    words, install, connect, ask, hand_over = invitation["text"].splitlines()
    assert "agent-bridge setup" in hand_over
    assert install == invitation["install"] == "uv tool install git+https://git.example.com/a/agent-bridge.git"
    assert invitation["link"] == f"{invitation['address']}/#{invitation['code']}"
    assert f"until {datetime.fromisoformat(invitation['expires_at']):%Y-%m-%d %H:%M} UTC" in words

    # A new account's PATH lacks the folder into which uv installs.
    program = ["uvx", "--offline", "agent-bridge"]
    assert shlex.split(connect)[:3] == shlex.split(ask)[:3] == program
    stranger = world.project("empty")
    joined = stranger.run(*shlex.split(connect)[3:]).out
    assert joined.startswith("Connected as guest. Peers: backend")
    asking = stranger.start(*shlex.split(ask)[3:])
    notice, question = host.wait().json["messages"]
    assert re.search(r"compare: (\S+)", joined)[1] in notice["body"]
    host.send("Loud and clear", "--reply-to", question["id"], type="answer")
    assert "Loud and clear" in asking.finish().out


def test_the_released_line_is_the_first_that_a_script_finds(host):
    printed = host.run("code", "--role", "qa", env=SOURCE).out
    assert re.fullmatch(r"connect \S+ --code \S{23} --role qa", re.search(r"connect http.*", printed)[0])
    assert re.search(r"agent-bridge connect .*", printed)[0].endswith("--role qa")
    assert ", as qa. One use, on my machine only, until " in printed


def test_with_no_known_source_the_host_is_told_and_no_install_line_is_made_up(host):
    result = host.run("code", env={"AGENT_BRIDGE_INSTALL_SOURCE": "agent-bridge"})
    assert "AGENT_BRIDGE_INSTALL_SOURCE is not a place" in result.err
    assert "where to install from is not known" in result.out and "Ask me where" in result.out
    assert "tool install" not in result.out and "pip" not in result.out


def test_a_link_that_is_pasted_twice_says_that_nobody_new_joined(world, host):
    link = host.api().invite("mobile").link
    guest = world.project("guest")
    first = guest.json("connect", link)
    second = guest.json("connect", link)
    assert (first["warnings"], second["peer_id"]) == ([], first["peer_id"])
    assert "joined with that code already" in second["warnings"][0]


def test_a_link_is_taken_as_an_argument_on_stdin_and_from_python(world, host):
    first, second = (host.api().invite() for _ in range(2))
    wrapped = mangled(first.address, first.code)["Safe Links"]
    assert world.project("a").json("connect", wrapped)["role"] == "guest"
    with Bridge.connect(f"<{second.link}>.", folder=world.project("b").state) as bridge:
        assert (bridge.role, bridge.setup.role_inferred) == ("guest-2", False)
    everything = host.run("code", "--role", "qa", env=SOURCE).out.replace("\n", "\r\n")
    assert world.project("c").json("connect", "-", stdin=everything.encode("utf-16"))["role"] == "qa"
    assert world.project("d").json("connect", f"{host.invitation['connect']} --role web")["role"] == "web"


def test_an_agent_is_asked_for_a_role_and_a_project_shows_its_own(world, host):
    mobile = world.project("mobile")
    assert mobile.fails("connect", host.invitation["link"], env={"CLAUDECODE": "1"})["code"] == "which_role"
    (mobile.path / "pubspec.yaml").write_text("dependencies:\n  flutter:\n")
    assert mobile.json("connect", host.invitation["link"])["role"] == "mobile"


@needs.terminal
def test_a_person_pastes_at_a_terminal_and_is_told_what_to_type_next(world, host):
    pasted = ("Ctrl-D", f"{host.invitation['text']}\n\x04")
    code, shown = on_terminal(world.project("mobile"), "connect", "-", answers=[pasted])
    assert code == 0 and 'next: agent-bridge ask backend "Can you read this?"' in shown


@needs.terminal
def test_a_person_who_hosts_is_told_to_wait(host):
    code, shown = on_terminal(host, "host")
    assert code == 0 and "next: agent-bridge wait" in shown


@needs.terminal
def test_a_person_who_asks_is_told_at_once_if_nobody_listens(backend, mobile):
    _, shown = on_terminal(mobile, "ask", "Backend", "There?", "--timeout", "0.5")
    assert "backend is not listening" in shown
    backend.wait()
    backend.listen()
    _, shown = on_terminal(mobile, "ask", "backend", "There?", "--timeout", "0.5")
    assert "backend is not listening" not in shown


def test_the_whole_invitation_can_be_pasted(world, host):
    text = host.json("code", "--role", "qa", env=SOURCE)["text"]
    assert world.project("guest").json("connect", "-", stdin=text.encode())["role"] == "qa"


def test_a_second_link_to_the_same_bridge_warns_that_the_folder_has_two_peers(host, mobile):
    (warning,) = mobile.json("connect", host.api().invite("qa").link)["warnings"]
    assert "also mobile in this bridge" in warning


def test_an_unreachable_relay_says_nothing_of_the_code(world, host):
    host.kill_relay()
    error = world.project("late").fails("connect", host.invitation["link"], "--role", "qa", expect=3)
    assert "good" not in error["fix"]


def test_resume_takes_a_link_and_leaves_its_code_good(world, backend, mobile):
    backend.port = free_port()
    moved = backend.host()
    assert mobile.json("resume", f"<{moved['link']}|here>")["address"] == moved["address"]
    assert world.project("qa").json("connect", moved["link"], "--role", "qa")["role"] == "qa"


def test_no_error_or_log_has_the_code(world, host):
    link, address, code = (host.invitation[key] for key in ("link", "address", "code"))
    late = world.project("late")
    sandbox = {"env": {"SANDBOX_RUNTIME": "1"}}
    errors = [
        late.fails("connect", f"{address}/", expect=64),
        late.fails("connect", link[:-1]),
        late.fails("connect", link.replace(str(host.port), str(free_port())), expect=3),
        late.fails("connect", link, "--role", "backend"),
        late.fails("resume", link),
        late.fails("connect", address, code, expect=64),
        late.fails(link, expect=64),
        late.fails("connect", link, **sandbox),
        host.fails("code", "--revoke", link[:-1]),
    ]
    assert "no code in that" in errors[0]["message"] and "cut short" in errors[1]["message"]
    assert errors[-2]["code"] == "sandbox"
    assert code[6:17] not in str(errors)
    late.run("connect", link)
    files = [path for path in world.root.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert [path for path in files if code[6:17].encode() in path.read_bytes()] == []


def test_send_refuses_a_link(backend, mobile):
    link = backend.api().invite().link
    assert "a pairing code" in mobile.fails("send", "--type", "question", "--body", f"<{link}>")["message"]


@pytest.mark.parametrize("shell", [("sh",), ("bash", "-O", "extglob"), ("zsh", "-o", "extendedglob")])
def test_the_printed_link_reaches_the_program_whole_in_each_shell(shell):
    if not shutil.which(shell[0]):
        pytest.skip(f"needs {shell[0]}")
    link = "http://[fd77::1]:7878/#7KQ4M-2XD9R-C3FNP-0TBH5"
    text = invitation_text.write(
        link, install=None, role=None, ask="", expires_at=datetime.now().astimezone(), reach=""
    )
    line = text.splitlines()[1].replace("agent-bridge connect", "printf %s")
    assert subprocess.run([*shell, "-c", line], capture_output=True, text=True, check=True).stdout == link


def test_only_a_browser_gets_the_page_and_it_uses_nothing_up(world, host):
    with httpx.Client(trust_env=False) as client:
        page = client.get(host.invitation["link"], headers=BROWSER)
        head = client.head(host.invitation["link"], headers=BROWSER)
        others = [
            client.get(host.invitation["address"]),
            client.post(host.invitation["address"], headers=BROWSER),
            client.get(f"{host.invitation['address']}/other", headers=BROWSER),
        ]
    assert (page.status_code, head.status_code, head.content) == (200, 200, b"")
    assert page.headers["content-security-policy"].startswith("default-src 'none';")
    assert page.headers["referrer-policy"] == "no-referrer"
    assert not re.search(r"https?:|backend|\buv\b|\bpip|\bbrew\b|github", page.text, re.IGNORECASE)
    assert {(reply.status_code, reply.json()["error"]["code"]) for reply in others} == {(404, "unknown_operation")}
    world.project("mobile").run("connect", host.invitation["link"])
