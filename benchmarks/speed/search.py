"""`log --search` in a history of a million messages, and in one of a thousand."""

import json
import random
import string
import subprocess
import time
from contextlib import closing
from itertools import accumulate
from statistics import median

from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from benchmarks.daemon import PROGRAM

from .row import Row
from .stage import new_pair, new_relay, new_world

_SHORT = 1000
_LONG = 1_000_000
_ROUNDS = 7
_VOCABULARY = 20_000
_WORDS_IN_A_BODY = 25
_MESSAGES_IN_A_THREAD = 100
_MESSAGES_IN_A_COMMIT = 10_000
# Only the tenth message has the first word, and only the oldest tenth of the history has the second.
_NEEDLE = "quicksilver"
_OLD_WORD = "deprecated"


def in_a_long_history(long=_LONG):
    """The history is indexed as a daemon would have left it."""
    words = _vocabulary()
    searches = {
        "one old message": _NEEDLE,
        "none": "xylophones",
        "many old ones": _OLD_WORD,
        "a common word": words[0],
        "a phrase of common words": f'"{words[40]} {words[41]}"',
    }
    with new_world() as world:
        relay = new_relay(world)
        short_history = _with_history(world, relay, _SHORT, words)
        long_history = _with_history(world, relay, long, words)
        ratios = {}
        for kind, search in searches.items():
            rounds = [[_seconds(project, search) for project in (short_history, long_history)] for _ in range(_ROUNDS)]
            among_few, among_many = map(median, zip(*rounds, strict=True))
            ratios[kind] = among_many / among_few
    detail = "; ".join(f"{kind} {ratio:.2f}" for kind, ratio in ratios.items())
    what = f"`log --search` with {long:,} messages, against {_SHORT:,}: the slowest of five searches"
    yield Row(what, max(ratios.values()), f"For {detail}", at_most=1.5)


def _seconds(project, search):
    start = time.perf_counter()
    line = [PROGRAM, "log", "--search", search]
    subprocess.run(line, cwd=project.path, env=project.world.env, check=True, capture_output=True)
    return time.perf_counter() - start


def _vocabulary():
    seeded = random.Random(1)
    # These are roughly the frequencies of letters in English, so that words share their pieces as real ones do.
    weights = [82, 15, 28, 43, 127, 22, 20, 61, 70, 2, 8, 40, 24, 67, 75, 19, 1, 60, 63, 91, 28, 10, 24, 2, 20, 1]
    lengths = [seeded.randint(4, 9) for _ in range(_VOCABULARY)]
    return ["".join(seeded.choices(string.ascii_lowercase, weights, k=length)) for length in lengths]


def _with_history(world, relay, count, words):
    """Return a project whose journal has read `count` messages, written by the journal's own code."""
    host, guest = new_pair(world, relay)
    sender = host.peer_id
    seeded = random.Random(2)
    # A word's frequency falls with its rank, as in any language.
    frequencies = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    with closing(guest.mailbox) as mailbox:
        journal = mailbox.journal
        fields = {"direction": "in", "sender": sender, "to": [mailbox.peer_dir.peer_id], "state": "read", "wakes": True}
        for start in range(0, count, _MESSAGES_IN_A_COMMIT):
            with journal.transaction():
                for n in range(start, min(count, start + _MESSAGES_IN_A_COMMIT)):
                    text = seeded.choices(words, cum_weights=frequencies, k=_WORDS_IN_A_BODY)
                    text += [_NEEDLE] * (n == 10) + [_OLD_WORD] * (n < count // 10)
                    body = json.dumps({"text": " ".join(text)})
                    content = Content("answer", body, clock.now_ms(), f"thread-{n // _MESSAGES_IN_A_THREAD}")
                    journal.messages.add("msg_" + base32(seeded.randbytes(13), 20), content, seq=n + 1, **fields)
        while journal.search_index.is_behind():
            journal.search_index.extend()
    assert len(guest.json("log", "--search", _NEEDLE)["messages"]) == 1
    return guest
