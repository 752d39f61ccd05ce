"""Keeping a runner's secret variables out of what it writes."""

from agent_bridge.agents import environment


def test_a_secret_is_masked_in_utf_16_that_was_read_as_utf_8():
    written = "Ключ: correct-horse-battery".encode("utf-16-le").decode()
    masked = environment.masked(written, {"MY_TOKEN": "correct-horse-battery"}, "")
    assert "horse" not in masked.replace("\0", "")
