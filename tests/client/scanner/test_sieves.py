"""A sieve finds just what the slow search that it stands for would."""

import re

from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.client.guards.scanner import sieves


def test_a_word_is_found_wherever_a_step_ends_and_inside_another(monkeypatch):
    monkeypatch.setattr(sieves, "_LONG_TEXT_BYTES", 12)
    monkeypatch.setattr(sieves, "_STEP_BYTES", 8)
    words = sieves.Words([b"mysql", b"sql", b"sqlcmd", b"sql"])
    for before in range(20):
        assert words.found_in(b"." * before + b"mysql") == {b"mysql", b"sql"}


@given(st.text("ab=\n", max_size=30))
def test_matches_at_runs_are_those_of_a_search_at_every_byte(text):
    pattern = rb"[ab]{3,}+(?>\n[ab]++)*+=?"
    found = sieves.matches_at_runs(pattern, text.encode(), rb"[ab]", 3)
    assert [one.span() for one in found] == [one.span() for one in re.finditer(pattern, text.encode())]
