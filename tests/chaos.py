"""Sends through a lossy proxy while the relay, daemons, senders and listeners are killed, then checks the promise.

    uv run python -m tests.chaos --messages 2000 --kills 100 --seed 1

The seed fixes who is killed when and which replies are dropped. The scheduler still varies.
"""

import argparse
import json
import os
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.projects import World, until
from tests.support.proxy import Proxy

DROPPED_SHARE = 0.1
# Longer than a process takes to start, so that kills land all over its life.
LONGEST_DELAY_SECONDS = 1.0


class Side:
    def __init__(self, project, role):
        self.project, self.role = project, role
        self.running = {}
        self.reported = {}
        """Id to body, for each message of which `send` said that it was sent or saved."""
        self.shown = Counter()
        self.shown_by_the_killed = Counter()


class Chaos:
    def __init__(self, world, messages, kills, seed):
        self.messages, self.kills, self.random = messages, kills, random.Random(seed)
        self.victims = ("relay", "sender", "listener", *(["daemon", "host's daemon"] if world.has_daemons else []))
        self.counts, self.attempts, self.finished = Counter(), 0, threading.Event()
        # Two sides that write to each other without end are what the loop guard stops.
        world.env["AGENT_BRIDGE_WAKE_LIMIT"] = "0"
        self.host = world.project("host")
        self.host.host("--local", "--private", role="host")
        self.proxy = Proxy(self.host.port)
        self.proxy.recording = False
        world.closers.append(self.proxy.close)
        self.sides = [Side(world.join(self.host, role, address=self.proxy.address), role) for role in ("a", "b")]
        self.sides[0].project.run("status")
        self.drops = random.Random(seed)
        self.proxy.drops_reply = self.drops_reply

    def drops_reply(self, _request):
        dropped = self.drops.random() < DROPPED_SHARE
        self.counts["replies dropped"] += dropped
        return dropped

    def run(self):
        a, b = self.sides
        with ThreadPoolExecutor(5) as pool:
            listeners = [pool.submit(self.listen, side) for side in self.sides]
            try:
                killer = pool.submit(self.kill)
                for work in (pool.submit(self.send, a, b, killer), pool.submit(self.send, b, a, killer), killer):
                    work.result()
                self.proxy.drops_reply = lambda _: False
                until(lambda: self.has_settled() or any(listener.done() for listener in listeners), 120)
            finally:
                self.finished.set()
        for listener in listeners:
            listener.result()
        self.check(a, b)
        self.check(b, a)
        return self.counts

    def send(self, side, other, killer):
        n = 0
        while (len(side.reported) < self.messages // 2 or not killer.done()) and not self.finished.is_set():
            n += 1
            assert n < 20 * self.messages + 100, "sends keep failing"
            body = f"{side.role} {n}"
            process = side.running["sender"] = side.project.start(
                "send", "--json", "--type", "t", "--to", other.role, "--body", body
            )
            result = process.finish(None)
            if result.out.endswith("\n"):
                assert "error" not in result.json or "id" in result.error, result
                side.reported[result.json.get("error", result.json)["id"]] = body
                self.counts["sends that exited 3"] += "error" in result.json
            else:
                assert result.code not in (0, 3), result

    def listen(self, side):
        while not self.finished.is_set():
            process = side.running["listener"] = side.project.start("wait", "--json", "--settle", 0.5, "--timeout", 3)
            result = process.finish(None)
            killed = getattr(process, "was_killed", False)
            assert killed or result.code in (0, 2, 3), result
            if result.out.endswith("\n"):
                ids = [message["id"] for message in json.loads(result.out).get("messages", ())]
                side.shown.update(ids)
                side.shown_by_the_killed.update(ids if killed else ())

    def kill(self):
        for n in range(self.kills):
            due = self.messages * n // self.kills
            until(lambda due=due: sum(len(s.reported) for s in self.sides) >= due or self.finished.is_set(), 600)
            victim, side = self.victims[n % len(self.victims)], self.random.choice(self.sides)
            time.sleep(self.random.uniform(0, LONGEST_DELAY_SECONDS))
            if self.finished.is_set():
                return
            if victim == "relay":
                self.kill_relay()
            elif victim == "daemon":
                # The side's listener starts the next one.
                kill_daemon(side.project)
            elif victim == "host's daemon":
                kill_daemon(self.host)
                self.host.run("up")
            else:
                process = until(lambda s=side, v=victim: (p := s.running.get(v)) and p.poll() is None and p)
                process.was_killed = True
                process.kill()
            self.counts[f"{victim} kills"] += 1

    def kill_relay(self):
        if not self.host.world.has_daemons:
            self.host.kill_relay()
            self.host.host()
            return
        pid = until(lambda: self.host.processes()["relay"]["pid"])
        psutil.Process(pid).kill()
        until(lambda: self.host.processes()["relay"]["pid"] not in (None, pid), 120)

    def has_settled(self):
        a, b = self.sides
        flushed = all(side.project.rows("SELECT count(*) FROM outbox") == [(0,)] for side in self.sides)
        return flushed and set(a.reported) <= set(b.shown) and set(b.reported) <= set(a.shown)

    def check(self, sender, recipient):
        stored = recipient.project.rows(
            "SELECT id, body FROM messages WHERE origin = 'peer' AND direction = 'in' AND NOT hidden ORDER BY position"
        )
        numbers = [int(body.split()[1]) for _, body in stored]
        assert sender.reported.items() <= set(stored), "a reported message was lost"
        assert len(set(numbers)) == len(numbers), "a message was stored twice"
        assert numbers == sorted(numbers), "messages arrived out of order"
        for message_id, times in recipient.shown.items():
            assert times <= 1 + recipient.shown_by_the_killed[message_id], "shown twice, and no listener died between"
        self.counts["messages reported"] += len(sender.reported)
        self.counts["messages stored"] += len(stored)
        self.counts["shown again after a kill"] += sum(recipient.shown.values()) - len(recipient.shown)


def kill_daemon(project):
    with suppress(psutil.NoSuchProcess):
        psutil.Process(until(project.daemon.process.pid)).kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default in (("--messages", 2000), ("--kills", 100), ("--seed", 1)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--no-daemon", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        world = World(Path(root), has_daemons=not options.no_daemon)
        os.environ["AGENT_BRIDGE_DATA"] = world.env["AGENT_BRIDGE_DATA"]
        try:
            counts = Chaos(world, options.messages, options.kills, options.seed).run()
        finally:
            world.close()
    print("None lost, none stored twice, all in order.")
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")


if __name__ == "__main__":
    main()
