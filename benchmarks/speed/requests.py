"""How many requests the relay gets for one message, and from a listener that gets none."""

import sys
import time

from agent_bridge.protocol import limits
from tests.support.projects import until

from .row import Row
from .stage import new_pair, new_relay, new_world

_MESSAGES = 10
# This is longer than any request is put off for.
_QUIET_SECONDS = 1.5
# By then the sender's daemon has made its one report that it has no agent.
_PRESENCE_SECONDS = 10
_IDLE_POLLS = 6
# The relay, with polls that end after seconds and not half an hour.
_HURRIED = (
    "import sys; del sys.argv[0]; from agent_bridge.protocol import limits; limits.POLL_SECONDS = 3;"
    " import agent_bridge.__main__"
)


def for_a_message():
    """Count from before `send` until the sender has the read receipt, and until the recipient listens again."""
    with new_world(has_daemons=True) as world:
        relay = new_relay(world)
        sender, recipient = new_pair(world, relay)
        listener = _listen(recipient)
        time.sleep(_PRESENCE_SECONDS)
        at_start = _requests_begun(relay)
        count = 0
        for _ in range(_MESSAGES):
            before = _requests_begun(relay)
            sent = sender.send("Which build?")
            listener.finish()
            until(lambda sent=sent: sender.rows("SELECT state FROM messages WHERE id = ?", sent["id"]) == [("read",)])
            time.sleep(_QUIET_SECONDS)
            count += _requests_begun(relay) - before
            listener = _listen(recipient)
        in_all = _requests_begun(relay) - at_start
    what = "Relay requests for one message and its receipt, with daemons"
    yield Row(what, count / _MESSAGES, f"{count:.0f} for {_MESSAGES} messages", at_most=2)
    yield Row("The same with the recipient's next `wait`", in_all / _MESSAGES, f"{in_all:.0f}")


def when_idle():
    """Count what a real `wait` asks for with each poll, and scale that to 30 days of polls at their real length."""
    with new_world() as world:
        hurried = {"prefix": [sys.executable, "-c", _HURRIED], "env": {"AGENT_BRIDGE_HEARTBEAT_SECONDS": "0.5"}}
        relay = new_relay(world, **hurried)
        _, guest = new_pair(world, relay)
        guest.listen()

        def polls():
            return relay.metric('requests_total{operation="poll"')

        first = until(polls)
        before = relay.metric("requests_total")
        until(lambda: polls() == first + _IDLE_POLLS, 60)
        each = (relay.metric("requests_total") - before) / _IDLE_POLLS
    a_day = each * 86_400 / limits.POLL_SECONDS
    yield Row("An idle listener's requests in a day", a_day, f"{each:g} for each poll of 30 minutes", at_most=66)


def _listen(project):
    """Start a `wait`, and give it time, since asking the relay whether it listens would be a request."""
    listener = project.start("wait", "--settle", 0)
    time.sleep(_QUIET_SECONDS)
    return listener


def _requests_begun(relay):
    """The relay counts a request when it ends, so the polls that are open are added."""
    return relay.metric("requests_total") + relay.metric("polls")
