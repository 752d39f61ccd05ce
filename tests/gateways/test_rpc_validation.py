"""Which JSON-RPC requests and params are refused, and with what words. No server is needed."""

import json

import pytest

from agent_bridge import BridgeError
from agent_bridge.gateways.rpc import protocol
from agent_bridge.gateways.rpc.calls import Calls
from agent_bridge.gateways.rpc.params import Params

WRONG_TYPE = "is missing or of the wrong type"


def replies_to(**request):
    body = json.dumps({"jsonrpc": "2.0", "method": "echo"} | request).encode()
    owed, _ = protocol.handle(body, {"echo": lambda params: params}, Calls().start)
    return [reply.result() for reply in owed]


@pytest.mark.parametrize("request_id", [None, 0, 1.0, 10**30, "7", "\ud800"])
def test_an_id_comes_back_exactly_as_it_was_sent(request_id):
    (reply,) = replies_to(id=request_id, params=[1])
    assert json.dumps(reply) == json.dumps({"jsonrpc": "2.0", "result": [1], "id": request_id})


def test_a_request_with_no_id_gets_no_reply():
    assert replies_to() == []


@pytest.mark.parametrize(
    ("wrong", "request_id"),
    [({"jsonrpc": 2.0}, 7), ({"method": 1}, 7), ({"params": None}, 7), ({"params": "a"}, 7), ({"id": True}, None)],
)
def test_an_invalid_request_is_answered_with_its_id_if_that_is_valid(wrong, request_id):
    assert replies_to(**{"id": 7} | wrong) == [protocol.error(protocol.INVALID_REQUEST, request_id)]


@pytest.mark.parametrize(
    ("reader", "arguments", "value", "reason"),
    [
        ("text", (), None, WRONG_TYPE),
        ("text", (), 1, WRONG_TYPE),
        ("text", (), "\ud800", "has a value that it may not have"),
        ("texts", (), "a", WRONG_TYPE),
        ("flag", (), "true", WRONG_TYPE),
        ("optional_integer", (10,), True, WRONG_TYPE),
        ("optional_integer", (10,), 1.0, WRONG_TYPE),
        ("optional_integer", (10,), 11, "is out of range"),
        ("seconds", (5,), -1, "is out of range"),
        ("optional_hours", (), "1", "is not a number of hours"),
        ("optional_object", (), [], "is not an object"),
        ("objects", (), [[]], WRONG_TYPE),
    ],
)
def test_a_wrong_param_is_refused_by_name(reader, arguments, value, reason):
    with pytest.raises(BridgeError) as refusal:
        getattr(Params({"key": value}), reader)("key", *arguments)
    assert (refusal.value.code, refusal.value.message) == ("malformed", f"Malformed data: `key` {reason}.")


def test_a_null_param_counts_as_absent():
    assert Params({"timeoutMs": None}).seconds("timeoutMs", 5) == 5
