"""Work that has nothing to do with the bridge is not held up, woken or shown to peers. Usage: CLIENT FOLDER SECONDS

It prints one JSON line, with what SECONDS of unrelated turns in the joined conversation cost the relay.
"""

import itertools
import json
import sys
import time
from pathlib import Path

from tests.real_clients.stage import Stage

_MARK = "bystander-prompt"
_MOST_REQUESTS_AN_HOUR = 10
# Longer than a state has to last before peers are told of it.
_LINGER_SECONDS = 7


def long_turn(stage):
    def linger(_request):
        time.sleep(_LINGER_SECONDS)
        return stage.client.shell("agent-bridge version")

    stage.client.play([linger, "Finished."], lambda: stage.client.type("Work on something else"))
    stage.until(lambda: stage.turn() == "idle")


def failed_turn(stage):
    stage.is_failing = True
    stage.client.type("This will fail")
    stage.until(lambda: stage.turn() == "failed")
    stage.is_failing = False
    time.sleep(_LINGER_SECONDS)


def declined_prompt(stage):
    stage.model.steps = [stage.client.asked_shell("touch unrelated")]
    stage.client.type("Change a file")
    stage.until(stage.client.is_asking)
    time.sleep(_LINGER_SECONDS)
    stage.client.answer_prompt("Escape")
    stage.until(lambda: stage.turn() == "interrupted")


def await_quiet(stage):
    """Let the other peer's first report and the receipts of pairing finish, each of which leads to the next."""
    proxy = stage.proxy
    stage.until(lambda: stage.backend.rows("SELECT 1 FROM messages WHERE type = 'presence' AND state = 'delivered'"))
    for _ in range(5):
        proxy.requests.clear()
        time.sleep(_LINGER_SECONDS)
        if not proxy.requests:
            return
    raise AssertionError(f"an idle peer keeps making requests: {proxy.requests}")


def unrelated_work(stage, seconds):
    """Take each kind of turn once, and then more until the time is up. Returns how many, and their requests."""
    await_quiet(stage)
    kinds = (long_turn, failed_turn, declined_prompt)
    deadline = time.monotonic() + seconds
    for count, turn in enumerate(itertools.cycle(kinds), start=1):
        turn(stage)
        assert stage.presence() == "listening", stage.describe()
        if count >= len(kinds) and time.monotonic() >= deadline:
            break
        time.sleep(seconds / 100)
    return count, [request.operation for request in stage.proxy.requests]


def requests_of_bystanders(stage):
    return [json.dumps(request) for request in stage.model.turns if _MARK in json.dumps(request)]


def beside_the_joined_conversation(stage):
    """Mail wakes the conversation that joined, and neither a second one nor a headless run."""
    with stage.client.second_terminal() as second:
        second.play(["Finished."], lambda: second.type(_MARK))
        stage.client.run_headless(_MARK)
        question = stage.ask()
        stage.until(lambda: stage.answers()[question])
        stage.await_listening()
    assert len(requests_of_bystanders(stage)) == 2, stage.describe()


def with_mail_waiting(stage):
    stage.client.stop()
    question = stage.ask()
    stage.until(lambda: stage.state_of(question) == "delivered")
    stage.client.run_headless(_MARK)
    assert len(requests_of_bystanders(stage)) == 3, stage.describe()
    assert stage.mobile.json("status")["unread"] == 1


def main(name, folder, seconds):
    stage = Stage(name, Path(folder))
    stage.pair()
    turns, requests = unrelated_work(stage, int(seconds))
    print(json.dumps({"client": name, "seconds": int(seconds), "turns": turns, "requests": requests}), flush=True)
    assert len(requests) <= _MOST_REQUESTS_AN_HOUR * int(seconds) / 3600, [one.body for one in stage.proxy.requests]
    beside_the_joined_conversation(stage)
    with_mail_waiting(stage)
    for request in requests_of_bystanders(stage):
        assert "canary" not in request and "agent-bridge notice" not in request
    assert not stage.faults, stage.faults


if __name__ == "__main__":
    # Nothing is cleaned up: this is the first process of its tree, and all the others end with it.
    main(*sys.argv[1:])
