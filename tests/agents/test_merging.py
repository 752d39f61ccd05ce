"""Making one result of several answers."""

import pytest

from agent_bridge import Answer
from agent_bridge.agents.hub import merging


def answers(*texts):
    unknown = {"error": None, "detail": None, "seconds": 0, "run": None, "session": None}
    return [Answer(peer_id=f"peer_{n}", role=f"r{n}", ok=True, answer=text, **unknown) for n, text in enumerate(texts)]


def test_a_vote_ignores_case_spacing_quotes_and_closing_punctuation():
    choice = merging.vote(answers("no", "Ship  it", '"ship it."'))
    assert (choice.text, choice.winner.role, choice.is_tie) == ("ship it", "r1", False)
    assert choice.tally == {"ship it": 2, "no": 1}


def test_a_vote_tells_apart_numbers_that_differ_in_sign_or_point():
    assert merging.vote(answers("5", "-5", ".5")).tally == {"5": 1, "-5": 1, ".5": 1}


def test_a_tie_goes_to_the_first_and_keeps_its_spelling():
    choice = merging.vote(answers("Yes!", "No"))
    assert (choice.text, choice.is_tie) == ("Yes!", True)


@pytest.mark.parametrize(
    ("verdict", "chosen"),
    [("2", "blue"), ("1 is weak, so:\n2", "blue"), ("1 is best.\nThat is all.", "red"), ("Blue.", "blue"), ("3", None)],
)
def test_a_judge_names_an_answer_by_its_number_or_its_words(verdict, chosen):
    assert merging.judged(answers(verdict)[0], answers("red", "blue")).text == chosen
