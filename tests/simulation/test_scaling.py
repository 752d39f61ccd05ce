"""What a message costs, in SQLite's steps, does not grow with the open requests, the threads or the history."""

import os
from contextlib import closing

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.mailbox.listener import record_read
from agent_bridge.client.mailbox.upkeep import Upkeep
from agent_bridge.client.storage import history
from agent_bridge.client.storage.schema import MIGRATIONS


def exchange(ann, bob, thread):
    ann.send(Draft("question", "Which build?", ["bob"], thread))
    bob.engine.sync()
    record_read(bob.peer_dir, history.unread(bob.peer_dir), lambda _: 1)
    Upkeep(ann.engine).step()
    Upkeep(bob.engine).step()


def steps_of_an_exchange(ann, bob):
    steps = []
    connections = [one.journal.tables_of("client", MIGRATIONS)._connection for one in (ann, bob)]
    for connection in connections:
        connection.set_progress_handler(lambda: steps.append(1), 1)
    exchange(ann, bob, "main")
    for connection in connections:
        connection.set_progress_handler(None, 1)
    return len(steps)


def test_unanswered_questions_in_many_threads_do_not_slow_the_next(stage):
    with closing(stage.open("ann")) as ann, closing(stage.open("bob")) as bob:
        for _ in range(3):
            exchange(ann, bob, "main")
        at_first = steps_of_an_exchange(ann, bob)
        for _ in range(50):
            exchange(ann, bob, os.urandom(4).hex())
            exchange(ann, bob, "main")
        assert steps_of_an_exchange(ann, bob) < 1.1 * at_first
