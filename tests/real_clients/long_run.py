"""Many messages in a row to one real client, at seeded moments, mixed with Esc and API errors.

Usage: CLIENT FOLDER [MESSAGES] [SEED]. It prints one JSON line, and fails if a message is missed or shown twice, if a
peer's text comes in a wrong role, or if the client asks its user anything.
"""

import json
import random
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from tests.real_clients.stage import Stage

# Of these, one is drawn for each burst of messages.
_DISTURBANCES = ("none", "none", "long turn", "esc", "esc in the mail's turn", "error", "error in the mail's turn")
_NEEDS_USER = "waiting_for_user no_listener"


class Run:
    def __init__(self, stage, seed):
        self._stage = stage
        self._random = random.Random(seed)
        self.counts = Counter()
        self.questions = []

    def burst(self, most):
        disturbance = self._random.choice(_DISTURBANCES)
        self.counts[disturbance] += 1
        size = min(most, self._random.randint(1, 4))
        pauses = [self._random.uniform(0, 2) for _ in range(size)]
        # The sender runs beside the disturbance, so that mail comes before, during and after it.
        sender = threading.Thread(target=self._send, args=(pauses,))
        requests_before = self._random.randint(0, 2)
        self._prepare(disturbance, requests_before)
        sender.start()
        self._disturb(disturbance)
        sender.join()
        self._await_answers()

    def _send(self, pauses):
        for pause in pauses:
            time.sleep(pause)
            self.questions.append(self._stage.ask())

    def _prepare(self, disturbance, requests_before):
        """Have the model hang or fail at one of its next requests."""
        stage = self._stage
        self._reached = threading.Event()
        countdown = [requests_before if "mail" in disturbance else 0]

        def before_step(_news):
            countdown[0] -= 1
            if countdown[0] >= 0:
                return None
            stage.before_step = lambda _: None
            self._reached.set()
            if disturbance.startswith("error"):
                return 400
            time.sleep(5 if disturbance == "long turn" else 60)
            return stage.client.shell("agent-bridge version")

        stage.before_step = before_step if disturbance != "none" else lambda _: None

    def _disturb(self, disturbance):
        stage = self._stage
        if disturbance in ("long turn", "esc", "error"):
            stage.client.type("Something unrelated")
        delay = self._random.uniform(0.3, 4)
        if disturbance.startswith("esc") and self._reached.wait(10):
            time.sleep(delay)
            stage.client.interrupt()
        elif disturbance != "none":
            self._reached.wait(10)
        stage.before_step = lambda _: None

    def _await_answers(self):
        stage = self._stage

        def is_done():
            if stage.client.is_asking():
                # OpenCode draws a prompt for the moment that the plugin takes to answer it.
                stage.until(lambda: not stage.client.is_asking(), 10)
            if stage.presence() == _NEEDS_USER:
                self.counts["the user had to type"] += 1
                stage.client.type("Go on")
                stage.until(lambda: stage.presence() != _NEEDS_USER)
            answers = stage.answers()
            # Mail that a broken turn has shown stays in the conversation, and is answered in the next.
            heard = all(answers[one] or stage.state_of(one) == "read" for one in self.questions[-4:])
            return heard and stage.turn() not in ("running", "prompting")

        stage.until(is_done, 180)
        self._check_none_is_missed()

    def _check_none_is_missed(self):
        """What counts as read has to be in the conversation, which a turn that ended well has just shown."""
        stage = self._stage
        if stage.turn() != "idle":
            return
        answers = stage.answers()
        missed = [one for one in self.questions[:-4] if not answers[one] and stage.state_of(one) == "read"]
        assert not missed, f"missed {missed}\n{stage.describe()}"


def main(name, folder, messages=200, seed=1):
    stage = Stage(name, Path(folder))
    stage.pair()
    run = Run(stage, int(seed))
    stage.proxy.requests.clear()
    started = time.monotonic()
    while len(run.questions) < int(messages):
        run.burst(int(messages) - len(run.questions))
    # The last turn may have been broken, and then it is the reminder that gets the answers.
    stage.until(lambda: all(stage.answers()[question] for question in run.questions), 120)
    answers = stage.answers()
    twice = [question for question in run.questions if answers[question] > 1]
    result = {"client": name, "messages": len(run.questions), "answered": len(answers), "answered twice": len(twice)}
    result |= {"faults": sorted(set(stage.faults)), "seconds": round(time.monotonic() - started), **run.counts}
    result["requests"] = len(stage.proxy.requests)
    print(json.dumps(result))
    assert not (twice or stage.faults)


if __name__ == "__main__":
    # Nothing is cleaned up: this is the first process of its tree, and all the others end with it.
    main(*sys.argv[1:])
