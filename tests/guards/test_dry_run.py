"""send --dry-run."""

from pathlib import Path

from tests.support.samples import GITHUB_TOKEN

DRY_RUN = ["send", "--dry-run", "--type", "bug_report"]


def test_it_shows_recipients_warnings_and_masks_and_sends_nothing(backend, mobile, frontend):
    (mobile.path / "run.log").write_text(f"started\nusing {GITHUB_TOKEN}\n")
    result = mobile.run(*DRY_RUN, "--to", "frontend", "--thread", "login", "--file", "run.log", "--redact")
    assert result.out.startswith("Dry run: nothing was sent.\nto: frontend (") and "(listening" not in result.out
    assert "copies to: backend" in result.out and "in run.log, line 2" in result.out
    assert 'has no "id"' in result.err and GITHUB_TOKEN not in result.out + result.err
    assert [message for message in mobile.api().log() if message.direction == "out"] == []
    assert mobile.send("next", "--to", "frontend")["thread"] is None


def test_its_copies_are_what_the_peer_then_gets(backend, mobile):
    (backend.path / "a.test.js").write_text(f"const token = '{GITHUB_TOKEN}';")
    message = ["--body", f'{{"id": "B1", "log": "{GITHUB_TOKEN}"}}', "--file", "a.test.js", "--redact"]
    body, attached = map(Path, backend.json(*DRY_RUN, *message)["copies"])
    backend.run("send", "--type", "bug_report", *message)
    (received,) = mobile.api().wait(30)
    assert (body.read_text(), attached.read_bytes()) == (received.text, received.attachments[0].path.read_bytes())
    assert attached.name == "1-a.test.js.txt" and GITHUB_TOKEN not in attached.read_text()
    assert backend.json(*DRY_RUN, "--body", "clean")["copies"] == [] and not attached.exists()


def test_it_says_when_the_send_would_be_refused(backend):
    preview = backend.json(*DRY_RUN, "--body", GITHUB_TOKEN)
    assert preview["refusal"] == backend.fails("send", "--type", "bug_report", "--body", GITHUB_TOKEN)
    assert len(preview["copies"]) == 1


def test_it_writes_no_copy_of_what_cannot_be_masked(backend):
    (backend.path / "trace.zip").write_bytes(b"PK\x03\x04 cut short")
    preview = backend.json(*DRY_RUN, "--file", "trace.zip", "--redact")
    assert preview["copies"] == [] and [found["maskable"] for found in preview["secrets"]] == [False]


def test_without_the_relay_it_does_not_guess_who_is_listening(backend, mobile):
    backend.kill_relay()
    result = mobile.run(*DRY_RUN, "--body", "text")
    assert "to: backend (unknown)" in result.out and "would be saved for later" in result.err
    assert mobile.json("status")["unsent"] == 0
