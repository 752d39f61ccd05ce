"""The time from a send to the wake of its recipient, through the commands and through the Python API."""

import asyncio
import multiprocessing
import subprocess
import time
from statistics import median

from benchmarks.daemon import BASELINE, PROGRAM, SEND, timed
from benchmarks.relay import load, throughput
from tests.support.projects import until

from .row import Row
from .stage import new_pair, new_relay, new_world

_WAIT = [PROGRAM, "wait", "--settle", "0"]
# This is the time for a listener's poll to open, and for the last round's receipts to pass.
_REST_SECONDS = 0.3
_COMMAND_ROUNDS = 40
_API_TURNS = 5
_SENDS_IN_A_TURN = 100


def commands():
    with new_world(has_daemons=True) as world:
        sender, recipient = new_pair(world, new_relay(world))
        samples = []
        for _ in range(_COMMAND_ROUNDS + 1):
            baseline = timed(BASELINE, world.root, world.env)
            samples.append((baseline, _send_to_wake(sender, recipient, world.env)))
    # In a checkout, the first round compiles the package.
    baseline, ours = map(median, zip(*samples[1:], strict=True))
    what = "Start of `send` to exit of `wait --settle 0`, against `python -c pass`"
    yield Row(what, ours / baseline, f"{1000 * ours:.1f} ms and {1000 * baseline:.1f} ms", at_most=2.6)


def _send_to_wake(sender, recipient, env):
    """Return the time from the start of `send` to the exit of the `wait` that it wakes."""
    with subprocess.Popen(_WAIT, cwd=recipient.path, env=env, stdout=subprocess.PIPE) as listener:
        until(recipient.is_heard)
        time.sleep(_REST_SECONDS)
        start = time.perf_counter()
        with subprocess.Popen(SEND, cwd=sender.path, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as send:
            # With no timeout, this is one blocking call. With one, it would poll.
            listener.wait()
            seconds = time.perf_counter() - start
            assert (listener.returncode, send.wait()) == (0, 0)
    time.sleep(_REST_SECONDS)
    return seconds


def api():
    """The recipient is another process, which reads the same clock."""
    with new_world() as world:
        floor_port = throughput.start_floor(world)
        host, guest = new_pair(world, new_relay(world))
        wakes, its_end = multiprocessing.Pipe()
        recipient = multiprocessing.get_context("spawn").Process(target=load.take_each, args=(guest.state, its_end))
        recipient.start()
        world.closers.append(recipient.kill)
        until(guest.is_heard)
        sender = host.api()

        def measure(what, **options):
            ours = []
            floor = []
            for _ in range(_API_TURNS):
                floor += asyncio.run(load.floor_wakes(floor_port, _SENDS_IN_A_TURN))
                for _ in range(_SENDS_IN_A_TURN):
                    time.sleep(0.002)
                    start = time.perf_counter()
                    sender.send("question", load.BODY, **options)
                    ours.append(wakes.recv() - start)
            detail = f"{1000 * median(ours):.2f} ms and {1000 * median(floor):.2f} ms"
            return Row(what, median(ours) / median(floor), detail, at_most=7)

        yield measure("Send to wake through the Python API, against the floor, from a peer with no poll open")
        with sender.listen():
            until(host.is_heard)
            yield measure("The same from a peer that listens")
        asked = guest.api().send("question", "?").id
        host.wait()
        host.listen()
        yield measure("A reply, from a peer whose `wait` runs in another process", reply_to=asked)
