"""The limit on JSON-RPC calls at once, and what a shutdown does to those that are under way."""

import threading

from agent_bridge import BridgeError
from agent_bridge.gateways.rpc.calls import CALLS_AT_ONCE, Calls
from tests.support.projects import until


def test_one_call_too_many_is_refused():
    calls = Calls()
    release = threading.Event()
    replies = [calls.start(release.wait, number) for number in range(CALLS_AT_ONCE + 1)]
    release.set()
    assert replies.pop().result()["error"] == {"code": -32000, "message": "Too many calls at once."}
    assert [reply.result() for reply in replies] == [True] * CALLS_AT_ONCE


def test_no_call_starts_after_a_shutdown():
    calls = Calls()
    calls.finish()
    assert calls.start(dict, 1).result()["error"] == {"code": -32000, "message": "It is shutting down."}


def test_a_call_that_outlasts_a_shutdown_is_told_to_give_up():
    calls = Calls()

    def wait_for_a_peer():
        try:
            until(calls.check)
        except BridgeError as error:
            return error.code

    reply = calls.start(wait_for_a_peer, 1)
    calls.finish(timeout=0)
    assert reply.result() == "cancelled"
