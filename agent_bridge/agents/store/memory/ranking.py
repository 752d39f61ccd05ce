"""How well a memory matches a query, from its meaning, its words and any exact identifier.

The weights were chosen on the `tune` queries of `benchmarks/memory_corpus`. All numbers suit the default model.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agent_bridge.semantic.client import Nearness

from . import words
from .provider import Stored
from .words import Term

BY_MEANING = "meaning"
BY_WORDS = "words"

# What all of a query's words add to a cosine.
_WORDS_WEIGHT = 0.2
# A memory that has no vector yet is taken to have this cosine if it holds all of the query's words.
_ASSUMED_COSINE = 0.7
_ASSUMED_CROWDING = 0.4
# Many memories of one pattern would fill the results of every query near them. So each is marked down by how much it
# is like its neighbours, as in cross-domain similarity local scaling (CSLS).
_CROWDING_WEIGHT = 0.3
# A search shows what is this near. A request is given only what is clearly related, since that costs tokens.
_NEAR_COSINE = 0.2
_RELATED_COSINE = 0.3
_RELATED_MARGIN = 0.15
_NEARLY_ALL = 0.9
_RELATED_QUERY_SHARE = 0.5
_RELATED_MEMORY_SHARE = 1 / 3
# An identifier that more memories hold, such as a year, identifies nothing.
_MOST_HOLDERS = 5


class Match(NamedTuple):
    memory: Stored
    nearness: Nearness | None
    """None if the memory or the query has no vector."""
    query_share: float
    """How much of the query's words the memory holds, each weighed by its rarity."""
    memory_share: float
    """How many of the memory's words the query holds."""
    exactness: float
    """One for an identifier of the query that only this memory holds, and less if it is shared."""

    @property
    def score(self) -> float:
        nearness = self.nearness or Nearness(_ASSUMED_COSINE * self.query_share, _ASSUMED_CROWDING)
        meaning = nearness.cosine - _CROWDING_WEIGHT * nearness.crowding
        return meaning + _WORDS_WEIGHT * self.query_share + self.exactness

    @property
    def cosine(self) -> float:
        return self.nearness.cosine if self.nearness else 0

    @property
    def matched_by(self) -> tuple[str, ...]:
        by_meaning = [BY_MEANING] if self.cosine >= _NEAR_COSINE else []
        by_words = [BY_WORDS] if self.query_share or self.exactness else []
        return (*by_meaning, *by_words)

    @property
    def is_related(self) -> bool:
        """Whether it is worth a place in a prompt, where nobody has asked for it."""
        if self.exactness or self.query_share >= _NEARLY_ALL:
            return True
        shares_words = self.query_share >= _RELATED_QUERY_SHARE or self.memory_share >= _RELATED_MEMORY_SHARE
        if self.nearness is None:
            return shares_words
        stands_out = self.cosine - _CROWDING_WEIGHT * self.nearness.crowding >= _RELATED_MARGIN
        return stands_out and (shares_words or self.cosine >= _RELATED_COSINE)


def weigh(frequencies: Mapping[Term, int], total: int) -> dict[Term, float]:
    """Return each term's inverse document frequency. One that no memory holds counts as the rarest."""
    return {term: math.log(1 + total / max(count, 1)) for term, count in frequencies.items()}


def ranked(
    memories: Sequence[Stored],
    nearness: Mapping[int, Nearness],
    weights: Mapping[Term, float],
    identifiers: Sequence[str],
) -> list[Match]:
    """Return the memories that match at all, the best first, and of equal ones the newest."""
    holders = [_holders(memories, identifier) for identifier in identifiers]
    whole_weight = sum(weights.values()) or 1
    matches = []
    for memory, stems in zip(memories, words.stems_in([one.text for one in memories]), strict=True):
        shared = [weight for term, weight in weights.items() if term.stem in stems]
        match = Match(
            memory=memory,
            nearness=nearness.get(memory.id),
            query_share=sum(shared) / whole_weight,
            memory_share=len(shared) / max(len(stems - words.stop_stems()), 1),
            exactness=sum(1 / len(ids) for ids in holders if memory.id in ids and len(ids) <= _MOST_HOLDERS),
        )
        if match.matched_by:
            matches.append(match)
    return sorted(matches, key=lambda match: (match.score, match.memory.id), reverse=True)


def _holders(memories: Sequence[Stored], identifier: str) -> set[int]:
    """Return the memories that have exactly this identifier, or if none has, those that have it in a longer one."""
    exact = {one.id for one in memories if words.has_exactly(one.text, identifier)}
    return exact or {one.id for one in memories if words.has_identifier(one.text, identifier)}
