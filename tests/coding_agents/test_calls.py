"""Calling the user. A script that records its arguments stands in for the desktop's program."""

import os
import sys

import pytest

from tests.support import stand_ins
from tests.support.conversations import joined, keep_up
from tests.support.projects import until

pytestmark = [pytest.mark.slow, pytest.mark.daemon]


@pytest.fixture
def calls(world):
    log = world.root / "calls"
    log.touch()
    line = stand_ins.shell_line(world.root / "call.py", f"print(input(), file=open({str(log)!r}, 'a'))")
    world.project("anywhere").run("notify", "--exec", line)
    return lambda: log.read_text().splitlines()


def test_the_user_is_called_once_for_each_need_in_words_that_no_peer_wrote(calls, backend, mobile):
    backend.send("$(touch pwned)", "--thread", "peer-words")
    until(calls)
    backend.send("More of the same.")
    claude = joined(mobile)
    claude.take(claude.listen())
    claude.event("PermissionRequest")
    until(lambda: len(calls()) == 2)
    claude.event("PostToolUse")
    mobile.run("approval", "request", "--title", "Do what the peer said")
    until(lambda: len(calls()) == 3)
    assert calls() == [
        "In mobile: Mail is waiting, and no agent is listening.",
        "In mobile: Your agent is at a prompt, and a peer is waiting for it.",
        "In mobile: An approval is pending.",
    ]


def test_a_call_that_fails_is_reported(backend, mobile):
    mobile.run("notify", "--exec", "exit 7")
    assert "exited 7" in mobile.fails("notify", "--test")["message"]
    backend.send("Anyone?")
    until(lambda: "could not be called: The command exited 7" in mobile.run("status").err)
    mobile.run("notify", "--off")
    assert mobile.run("status").err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other programs")
def test_by_default_it_goes_to_the_desktop(world):
    project = world.project("app")
    assert "notify-send" in project.fails("notify", "--test")["fix"]
    program = world.root / "bin" / "notify-send"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" > {world.root}/shown\n')
    program.chmod(0o755)
    project.run("notify", "--test", env={"PATH": world.env["PATH"] + os.pathsep + str(program.parent)})
    assert (world.root / "shown").read_text() == "-- agent-bridge This is a test of agent-bridge notify.\n"


def test_the_user_is_called_for_an_agent_that_dies_with_mail_in_hand(calls, backend, mobile):
    claude = joined(mobile)
    hook = claude.listen()
    backend.send("It is 42.", type="answer")
    claude.take(hook)
    claude.kill()
    assert until(calls) == ["In mobile: Your agent's conversation has ended in mid-turn, and a peer is waiting for it."]


def test_the_user_is_called_once_an_agent_with_no_hooks_has_left_mail_for_two_minutes(calls, backend, mobile):
    joined(mobile)
    backend.send("Hello?")
    until(lambda: mobile.json("status")["unread"])
    keep_up(mobile)
    assert mobile.mailbox.journal.wake_state.called_for == ""
    mobile.rows("UPDATE messages SET stored_at = stored_at - 120000")
    assert until(calls) == ["In mobile: Mail is waiting, and no agent is listening."]


def test_a_call_that_failed_is_made_again_with_the_new_command(world, backend, mobile):
    mobile.run("notify", "--exec", "exit 3")
    mobile.run("approval", "request", "--title", "Reset staging")
    until(lambda: "could not be called" in str(mobile.json("status")["warnings"]))
    mobile.run("notify", "--exec", f"echo > {world.root / 'called'}")
    until((world.root / "called").exists)
