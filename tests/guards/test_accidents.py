"""Repeats, wrong clocks, and bodies that a shell has changed."""

import sys
from datetime import UTC, datetime

import pytest

from agent_bridge.cli import shell_signs
from agent_bridge.system.context import PROCESS

# It runs the installed program with a clock that is off by the hours in its first argument.
WITH_WRONG_CLOCK = (
    "import sys, time; real = time.time_ns; off = int(sys.argv.pop(1)) * 3600 * 10**9; del sys.argv[1];"
    "time.time_ns = lambda: real() + off; from agent_bridge.cli.main import main; main()"
)


@pytest.fixture
def saved_yes(backend, mobile):
    """The id of a "yes" in the thread `one` that was saved in an outage, and has been delivered since."""
    backend.send("Deploy?", "--thread", "one")
    mobile.wait()
    backend.kill_relay()
    saved = mobile.fails("send", "--type", "answer", "--body", "yes", expect=3)["id"]
    backend.host()
    mobile.run("status")
    assert backend.wait().bodies == ["yes"]
    return saved


@pytest.mark.parametrize("thread", ["one", "two"])
def test_the_same_words_in_answer_to_a_new_question_are_sent(backend, mobile, saved_yes, thread):
    backend.send("Reset the database?", "--thread", thread)
    mobile.wait()
    assert mobile.send("yes", type="answer")["id"] != saved_yes
    assert [(message["thread"], message["body"]) for message in backend.wait().mail] == [(thread, "yes")]


def test_a_real_repeat_is_called_one(backend, mobile, saved_yes):
    again = mobile.send("yes", type="answer")
    assert again["id"] == saved_yes and any("is a repeat of" in warning for warning in again["warnings"])
    assert backend.api().inbox() == []


def test_the_same_words_after_a_retraction_are_sent(backend, mobile, saved_yes):
    mobile.run("retract", saved_yes)
    assert mobile.send("yes", type="answer")["id"] != saved_yes


def test_the_last_word_in_an_outage_stays_the_last(backend, mobile):
    backend.kill_relay()
    for word in ("yes", "no", "yes"):
        mobile.send(word, expect=3)
    backend.host()
    mobile.run("status")
    assert backend.wait().bodies == ["yes", "no", "yes"]


def test_a_slow_clock_does_not_make_a_task_arrive_overdue(backend, mobile):
    mobile.prefix = [sys.executable, "-c", WITH_WRONG_CLOCK, "-2"]
    task = mobile.json("task", "create", "--title", "Retest", "--to", "backend", "--due", "30m")["id"]
    assert backend.api().tasks.get(task).due > datetime.now(UTC)


@pytest.mark.parametrize(("side", "hours"), [("sender", -2), ("recipient", 2)])
def test_a_wrong_clock_does_not_make_mail_arrive_expired(backend, mobile, side, hours):
    (mobile if side == "sender" else backend).prefix = [sys.executable, "-c", WITH_WRONG_CLOCK, str(hours)]
    mobile.send("still fresh", "--expires", "30m")
    shown = backend.run("wait", "--settle", 0, "--timeout", 10).out
    assert "still fresh" in shown and "expired" not in shown and " ago" not in shown


def test_a_body_that_a_shell_mangled_is_sent_as_written_with_a_warning(backend, mobile):
    assert "literal \\n" in backend.send(r"a\n\nb\nc")["warnings"][0]
    assert "has no body" in backend.run("send", "--type", "question").err
    assert mobile.wait().bodies == [r"a\n\nb\nc", ""]
    assert "literal" in backend.run("task", "create", "--title", "T", "--to", "mobile", "--body", r"a\nb").err


@pytest.mark.parametrize(
    "text",
    [
        r"Steps:\n1. Log in",
        "one`ntwo",
        """'{"id": "B1"}'""",
        r"{\"id\": \"B1\"}",
        "$(cat bug.json)",
        "$BODY",
        "%BODY%",
        "System.Collections.Hashtable",
        "-",
        "caf\ufffd",
        "It costs /bin/bash.99",
        "C:/Program Files/Git/v2/login fails",
    ],
)
def test_each_sign_of_a_shell_is_noticed(text):
    assert shell_signs.mangling(PROCESS, text)


@pytest.mark.parametrize(
    "text",
    [
        "Which build are you on?",
        r'{"log": "a\nb"}',
        r"See C:\new\notes.txt and .\node_modules",
        "The pattern is \\n\nas you can see",
        "Run `npm test` or `node a.js`",
        "'Save' fails, and so does 'Cancel'",
        "It costs $5",
        "no-such-file.json",
    ],
)
def test_ordinary_text_gets_no_warning(text):
    assert shell_signs.mangling(PROCESS, text) is None
