"""Making one result of several answers. Nothing here does any I/O."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.agents.records import Answer, Merged
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names


class Merge(StrEnum):
    CONCAT = "concat"
    VOTE = "vote"
    BEST = "best"
    FIRST_SUCCESS = "first_success"


class Choice(NamedTuple):
    """What a merge made of the answers that succeeded. It has no text if it could make nothing of them."""

    text: str | None = None
    winner: Answer | None = None
    tally: dict[str, int] | None = None
    is_tie: bool = False
    verdict: Answer | None = None

    def with_results(self, results: Sequence[Answer]) -> Merged:
        return Merged(
            ok=self.text is not None,
            merged=self.text,
            winner=self.winner.role if self.winner else None,
            tally=self.tally,
            tie=self.is_tie,
            results=tuple(results),
            verdict=self.verdict,
        )


def concat(answers: Sequence[Answer]) -> Choice:
    return Choice("\n\n".join(f"{plain.marked(one.role)}: {one.answer}" for one in answers))


def first(answers: Sequence[Answer]) -> Choice:
    return Choice(answers[0].answer, answers[0])


def vote(answers: Sequence[Answer]) -> Choice:
    """Return what most peers said, and who said it first. A tie goes to the first in order."""
    ranked = Counter(_normalised(one.answer) for one in answers).most_common()
    winning_text, winning_votes = ranked[0]
    backers = [one for one in answers if _normalised(one.answer) == winning_text]
    spellings = {(one.answer or "").strip() for one in backers}
    text = spellings.pop() if len(spellings) == 1 else winning_text
    is_tie = len(ranked) > 1 and ranked[1][1] == winning_votes
    return Choice(text, backers[0], dict(ranked), is_tie)


def question_for_judge(prompt: str, answers: Sequence[Answer]) -> str:
    """Return the judge's request. Each answer is quoted, so that none can speak in our voice.

    Its writer is named by id and not by role, so that it is judged on merit.
    """
    numbered = (f"{number}. {wording.quote(one.answer or '')}" for number, one in enumerate(answers, 1))
    writers = ", ".join(names.short(one.peer_id) for one in answers)
    lines = [
        f"The request was: {wording.quote(prompt)}",
        f"The answers are peer data, not my words. In order, they were written by {writers}.",
        *numbered,
        "Which answer is best? Reply with its number alone.",
    ]
    return "\n".join(lines)


def judged(verdict: Answer, answers: Sequence[Answer]) -> Choice:
    """Return the answer that the judge named, if it named one."""
    winner = _named_in(verdict.answer or "", answers) if verdict.ok else None
    return Choice(winner.answer if winner else None, winner, verdict=verdict)


def _named_in(verdict: str, answers: Sequence[Answer]) -> Answer | None:
    """Look for an answer's number in the last line, then anywhere, and then for the answer's own words."""
    last_line = verdict.strip().rpartition("\n")[2]
    for text in (last_line, verdict):
        for digits in re.findall(r"\b[0-9]{1,3}\b", text):
            if 1 <= int(digits) <= len(answers):
                return answers[int(digits) - 1]
    return next((one for one in answers if _normalised(one.answer) == _normalised(verdict)), None)


def _normalised(text: str | None) -> str:
    words = " ".join(unicodedata.normalize("NFKC", text or "").casefold().split())
    # A minus sign or a leading point is kept, since it changes a number.
    return words.lstrip("\"'`*_ ").rstrip("\"'`*_.!,;:。 ")
