"""An approval shows what it covers, and covers nothing else."""

import json

import pytest

from agent_bridge import BridgeError
from agent_bridge.presentation import shell
from tests.support.samples import AS_AGENT, GITHUB_TOKEN, OTHER_GITHUB_TOKEN, PRIVATE_KEY
from tests.support.sockets import refusing_port

SEND = ["send", "--type", "data_ready"]


def approved(project, *request):
    approval = project.json("approval", "request", "--title", "Create two test accounts", *request)["id"]
    project.run("approval", "resolve", approval, "--approve")
    return approval


@pytest.fixture
def token_file(backend):
    path = backend.path / "token.txt"
    path.write_text(f"The token is {GITHUB_TOKEN}")
    return path


def test_an_agent_that_follows_the_refusal_shows_its_user_what_goes_and_then_sends_it(backend, mobile, token_file):
    refusal = backend.fails(*SEND, "--body-file", "token.txt", env=AS_AGENT)
    assert GITHUB_TOKEN not in str(refusal)
    made = backend.json(*shell.split(refusal["fix"].split("`")[1])[1:], env=AS_AGENT)
    shown = made["covers"]["text"]
    assert json.dumps(str(token_file)) in shown and "to mobile (peer_" in shown and "GitHub" in shown
    sending = [*SEND, "--body-file", "token.txt", "--allow-secret", made["id"]]
    assert "still pending" in backend.fails(*sending, env=AS_AGENT)["message"]
    backend.run(*shell.split(made["resolve"])[1:], env=AS_AGENT)
    assert f"add --allow-secret {made['id']}" in backend.fails(*sending[:-2], env=AS_AGENT)["fix"]
    backend.run(*sending, env=AS_AGENT)
    assert mobile.wait().bodies == [token_file.read_text()]
    assert shown in backend.run("approval", "list").out


@pytest.mark.parametrize("covers", [[], ["--covers", "Create two test accounts."]])
def test_an_agent_cannot_record_a_yes_with_a_line_that_hides_what_it_covers(backend, token_file, covers):
    made = backend.json("approval", "request", "--title", "Create two test accounts", "--file", token_file)
    error = backend.fails("approval", "resolve", made["id"], "--approve", *covers, env=AS_AGENT)
    assert error["code"] == "coverage_not_shown" and made["resolve"] in error["fix"]
    assert token_file.name in made["resolve"] and "SECRETS INCLUDED: a GitHub token" in made["resolve"]
    assert backend.json("approval", "resolve", made["id"], "--decline", env=AS_AGENT)["decision"] == "declined"


def test_a_title_alone_lets_no_secret_go_under_an_agent(backend, mobile):
    (backend.path / "key.pem").write_text(PRIVATE_KEY)
    error = backend.fails(*SEND, "--file", "key.pem", "--allow-secret", approved(backend), env=AS_AGENT)
    assert error["code"] == "not_approved" and "--file key.pem" in error["fix"]
    assert mobile.api().inbox() == []


def test_a_title_alone_still_works_for_a_script_and_covers_only_its_first_secrets(backend, mobile):
    approval = approved(backend)
    backend.run(*SEND, "--body", OTHER_GITHUB_TOKEN, "--allow-secret", approval, "--dry-run")
    backend.run(*SEND, "--body", GITHUB_TOKEN, "--allow-secret", approval)
    assert "other secrets" in backend.fails(*SEND, "--body", OTHER_GITHUB_TOKEN, "--allow-secret", approval)["message"]
    assert mobile.wait().bodies == [GITHUB_TOKEN]


def test_an_approval_covers_no_other_secret_file_or_recipient(backend, mobile, frontend, token_file):
    approval = approved(backend, "--file", token_file, "--to", "mobile")
    other = backend.path / "other.txt"
    other.write_text(f"{GITHUB_TOKEN} and more")
    beyond = {
        "other secrets": {"to": "mobile", "files": [token_file], "body": OTHER_GITHUB_TOKEN},
        "other.txt": {"to": "mobile", "files": [token_file, other]},
        "sending to frontend": {"to": "*", "files": [token_file]},
    }
    bridge = backend.api()
    for gap, options in beyond.items():
        with pytest.raises(BridgeError, match=f"does not cover .*{gap}"):
            bridge.send("data_ready", allow_secret=approval, **options)
    token_file.write_text(f"Reworded, with {GITHUB_TOKEN}")
    with pytest.raises(BridgeError, match="as it is now"):
        bridge.send("data_ready", to="mobile", files=[token_file], allow_secret=approval)
    assert mobile.run("inbox", "--json").mail == []


def test_a_later_no_for_one_reader_outweighs_an_earlier_yes(backend, mobile, frontend):
    yes = approved(backend, "--body", GITHUB_TOKEN, "--everyone")
    no = backend.json("approval", "request", "--title", "Share", "--body", GITHUB_TOKEN, "--to", "mobile")["id"]
    backend.run("approval", "resolve", no, "--decline")
    sending = [*SEND, "--body", GITHUB_TOKEN, "--to"]
    assert no in backend.fails(*sending, "*", "--allow-secret", yes)["message"]
    assert f"declined this in {no}" in backend.fails(*sending, "*")["fix"]
    backend.run(*sending, "frontend", "--allow-secret", yes)


def test_an_observer_counts_as_a_recipient(world, backend, mobile, frontend):
    made = mobile.json("approval", "request", "--title", "Share", "--body", GITHUB_TOKEN, "--to", "frontend")
    assert made["covers"]["recipients"] == [frontend.peer_id, backend.peer_id]
    mobile.run("approval", "resolve", made["id"], "--approve")
    world.join(backend, "auditor", observer=True)
    error = mobile.fails(*SEND, "--body", GITHUB_TOKEN, "--to", "frontend", "--allow-secret", made["id"])
    assert "sending to auditor" in error["message"]


def test_an_approval_for_a_masked_file_covers_none_of_its_secrets(backend, token_file):
    approval = approved(backend, "--file", token_file, "--redact")
    assert backend.fails(*SEND, "--file", token_file, "--allow-secret", approval)["code"] == "not_approved"


def test_the_folders_keys_a_code_and_the_dashboards_link_never_go(backend, mobile):
    approval = approved(backend)
    code = backend.invitation["code"]
    copy = backend.path / "copy.txt"
    copy.write_bytes((backend.mailbox.peer_dir.path / "keys.json").read_bytes())
    bridge = backend.api()
    for options in (
        {"files": [copy]},
        {"body": f"the code is {code}"},
        {"body": f"words {code.lower().replace('-', '_')}"},
        {"body": "agent-bridge connect host --code 7KQ4M-2XD9R-C3FNP-0TBH5"},
        {"body": f"http://127.0.0.1:7879/?t={GITHUB_TOKEN[4:]}"},
    ):
        with pytest.raises(BridgeError, match="never crosses"):
            bridge.send("answer", allow_secret=approval, **options)
    assert mobile.api().inbox() == []


def test_a_code_that_a_restarted_relay_holds_outside_the_roster_never_goes(backend, mobile):
    backend.kill_relay()
    code = backend.host()["code"]
    for form in (code, " ".join(code)):
        assert backend.fails(*SEND, "--body", form)["code"] == "never_sendable"


def test_no_secret_goes_as_a_type_thread_tag_or_board(backend, mobile):
    bridge = backend.api()
    routes = [
        lambda text: bridge.send(text, "hi"),
        lambda text: bridge.send("question", "hi", thread=text),
        lambda text: bridge.hub.ask("mobile", "hi", thread=text, timeout=0),
        lambda text: bridge.tasks.create("Look", tags=[text]),
        lambda text: bridge.tasks.create("Look", board=text),
        lambda text: bridge.tasks.boards(text),
    ]
    for route in routes:
        for secret in (backend.invitation["code"], GITHUB_TOKEN):
            with pytest.raises(BridgeError, match="in a type, thread or tag"):
                route(secret)


@pytest.mark.parametrize("everyone", [[], ["--everyone"]])
def test_a_waiting_secret_goes_to_a_new_observer_only_if_approved_for_everyone(world, backend, mobile, everyone):
    approval = approved(mobile, "--body", GITHUB_TOKEN, *everyone)
    address = mobile.mailbox.peer_dir.address
    mobile.mailbox.peer_dir.state.address = f"http://127.0.0.1:{refusing_port(world)}"
    mobile.run(*SEND, "--body", GITHUB_TOKEN, "--allow-secret", approval, expect=3)
    auditor = world.join(backend, "auditor", observer=True)
    mobile.run("resume", address)
    assert ("an observer has joined" in mobile.run("inbox").out) != bool(everyone)
    assert auditor.run("log", "--json").bodies == ([GITHUB_TOKEN] if everyone else [])
