"""What the caller of a Python method is told when the method is at fault."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents.hub.errors import failure
from agent_bridge.agents.hub.requester import unsent
from agent_bridge.gateways import agent_methods


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (lambda: {"at": datetime.now(UTC)}, "result is not JSON"),
        (lambda: float("nan"), "result is not JSON"),
        (lambda: BridgeError("No such order"), "takes a code, a message"),
        (lambda: len(1), "raised TypeError"),
    ],
)
def test_the_failure_names_its_cause(method, words):
    with pytest.raises(BridgeError, match=words) as raised:
        agent_methods.call(method, None, None)
    assert raised.value.code == "method_failed"


@pytest.mark.parametrize("code", ["method_failed", "bad_params", "memory_unavailable", "offline"])
def test_other_peers_are_suggested_only_if_this_one_cannot_be_asked(code):
    answer = unsent(SimpleNamespace(id="peer_1", role="desk"), BridgeError(code, "No."))
    assert ("discover" in failure(answer).fix) is (code == "offline")
