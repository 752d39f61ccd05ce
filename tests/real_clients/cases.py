"""What people do to a coding agent, one case after another, and whether it still hears. Usage: CLIENT FOLDER

It prints one JSON line for each case: that the agent heard, or else what its sender was told, and after how long.
"""

import json
import sys
import time
from pathlib import Path

from tests.real_clients.stage import Stage

_BRIEF = "To carry on, run: agent-bridge brief"
_UNREAD = "bridge has 1 unread"
_TROUBLE = ("waiting_for_user", "failing", "no_agent")


def outcome(stage):
    """Send a question, and return `hears` once it is answered, or else the state of which its sender gets word."""
    started = time.monotonic()
    question = stage.ask()

    def verdict():
        if stage.answers()[question]:
            return "hears"
        presence = stage.presence()
        return presence.startswith(_TROUBLE) and presence

    found = stage.until(verdict)
    return question, found, time.monotonic() - started


def stays_unread(stage, question):
    """Give a wrong wake the time to show: the settle delay, and a turn."""
    time.sleep(6)
    assert stage.state_of(question) != "read", stage.describe()


def await_all_answered(stage, question):
    stage.until(lambda: stage.answers()[question])
    stage.await_listening()
    # A report of this case's trouble is withdrawn a few seconds later, and must not pass for the next case's.
    stage.until(lambda: not stage.backend.rows("SELECT 1 FROM presence_reports WHERE direction = 'in' AND reason > ''"))


def take_over(stage, question):
    stage.model.steps = [stage.client.shell("agent-bridge brief --take-over")]
    stage.client.type("Take the bridge over")
    await_all_answered(stage, question)


def idle(stage):
    return outcome(stage)


def mid_turn(stage):
    """The turn would go on for ever, if the mail did not reach it."""
    calls = []

    def keep_working(news):
        if "there is mail" in news or "canary-" in news:
            stage.before_step = lambda _: None
            return None
        time.sleep(1)
        calls.append(None)
        return stage.client.shell(f"agent-bridge log -n {len(calls)} --thread none")

    stage.before_step = keep_working
    stage.client.type("Do some long work")
    stage.until(lambda: calls)
    return outcome(stage)


def after_esc(stage):
    asked = stage.hang_next_request()
    stage.client.type("Think for a long time")
    assert asked.wait(60)
    stage.client.interrupt()
    stage.until(lambda: stage.turn() == "interrupted")
    return outcome(stage)


def after_api_error(stage):
    stage.is_failing = True
    stage.client.type("This will fail")
    stage.until(lambda: stage.turn() == "failed")
    stage.is_failing = False
    return outcome(stage)


def while_api_fails(stage):
    stage.is_failing = True
    result = outcome(stage)
    stage.is_failing = False
    return result


def while_prompt_is_open(stage):
    stage.model.steps = [stage.client.asked_shell("agent-bridge close")]
    stage.client.type("Leave the bridge")
    stage.until(stage.client.is_asking)
    result = outcome(stage)
    assert stage.state_of(result[0]) != "read"
    stage.client.answer_prompt("Escape")
    if stage.client.wakes_after_esc:
        stage.until(lambda: stage.answers()[result[0]])
    return result


def after_declined_prompt(stage):
    stage.model.steps = [stage.client.asked_shell("agent-bridge close")]
    stage.client.type("Leave the bridge now")
    stage.client.answer_prompt("Escape")
    stage.until(lambda: stage.turn() == "interrupted")
    return outcome(stage)


def after_compaction(stage):
    since = len(stage.model.turns)
    stage.client.type(stage.client.compact)
    stage.until(lambda: stage.client.compacted in stage.client.screen())
    result = outcome(stage)
    assert stage.has_seen(_BRIEF, since), stage.describe()
    return result


def after_clear(stage):
    since = len(stage.model.turns)
    stage.client.type(stage.client.clear)
    time.sleep(1)
    question, found, seconds = outcome(stage)
    if found != "hears":
        stays_unread(stage, question)
        take_over(stage, question)
    assert stage.has_seen("agent-bridge brief", since), stage.describe()
    return question, found, seconds


def after_resume(stage):
    stage.client.stop()
    stage.until(lambda: stage.presence() == "no_agent closed")
    since = len(stage.model.turns)
    stage.client.start(stage.client.resume)
    if stage.client.name != "codex" or stage.client.wakes_after_esc:
        stage.until(lambda: stage.presence() != "no_agent closed")
    question, found, seconds = outcome(stage)
    if found != "hears":
        stage.client.type("Go on")
        await_all_answered(stage, question)
    assert stage.has_seen(_BRIEF, since), stage.describe()
    return question, found, seconds


def after_kill(stage):
    stage.client.stop(kill=True)
    question, found, seconds = outcome(stage)
    stays_unread(stage, question)
    check_new_conversation(stage, question)
    return question, found, seconds


def check_new_conversation(stage, question):
    """It and its user are told of the mail, which wakes it only once it has been asked to take over."""
    client = stage.client
    client.start()
    since = len(stage.model.turns)
    # OpenCode's toast goes away by itself, and Codex shows nothing until the first turn.
    is_user_told = _UNREAD in client.screen()
    client.type("Something unrelated")
    stage.until(lambda: is_user_told or _UNREAD in client.screen())
    stage.until(lambda: stage.has_seen(_UNREAD, since))
    stays_unread(stage, question)
    take_over(stage, question)


CASES = (
    *(idle, mid_turn, after_esc, after_api_error, while_api_fails, while_prompt_is_open, after_declined_prompt),
    *(after_compaction, after_clear, after_resume, after_kill),
)


def main(name, folder, *only):
    stage = Stage(name, Path(folder))
    stage.pair()
    for case in CASES:
        if only and case.__name__ not in only:
            continue
        question, found, seconds = case(stage)
        print(json.dumps({"case": case.__name__, "outcome": found, "seconds": round(seconds, 1)}), flush=True)
        if not stage.answers()[question]:
            stage.client.type("Go on")
        await_all_answered(stage, question)
    checks = stage.backend.json("doctor", "--wake", "mobile", expect=None)["checks"]
    assert checks[-1]["name"] == "wake" and checks[-1]["status"] == "ok", (checks[-1], stage.describe())
    assert not stage.faults, stage.faults
    assert set(stage.answers().values()) == {1}, stage.answers()


if __name__ == "__main__":
    # Nothing is cleaned up: this is the first process of its tree, and all the others end with it.
    main(*sys.argv[1:])
