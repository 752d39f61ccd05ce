"""Keeping a runner's secret variables out of what it writes."""

import pytest

from agent_bridge.agents import environment
from agent_bridge.system import text


@pytest.mark.parametrize("start", ["Ключ:", "─"])
def test_a_secret_is_masked_in_utf_16_that_was_misread(start):
    written = text.decode(f"{start} correct-horse-battery".encode("utf-16-le"))
    masked = environment.masked(written, {"MY_TOKEN": "correct-horse-battery"}, "")
    assert b"horse" not in masked.encode("utf-16-be").replace(b"\0", b"")
