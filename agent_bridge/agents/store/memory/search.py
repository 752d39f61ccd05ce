"""One search: candidates by meaning and by words, ranked together. Whatever ails the model, the words are searched."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.semantic import client
from agent_bridge.system.context import Context

from . import ranking, vectors, words
from .provider import Provider, Writers
from .ranking import Match
from .words import Term

# Each way of searching offers at least this many, since the best of both together may be first in neither.
_CANDIDATES = 30
_CANDIDATES_BY_MEANING = 100
# Ranking by words reads each memory that holds one, so the most common words are left out beyond this many.
_MOST_READ = 5000
_FILL_SECONDS = 1.0
_INCOMPLETE = "The newest memories were searched by words only. To catch up: agent-bridge memory index"


class Outcome(NamedTuple):
    matches: list[Match]
    used_model: bool
    note: str | None


class _Meaning(NamedTuple):
    nearness: dict[int, client.Nearness]
    is_complete: bool


def search(context: Context, provider: Provider, query: str, writers: Writers, most: int) -> Outcome:
    """Return at least the best `most` of the matches, if there are so many."""
    wanted = max(most, _CANDIDATES)
    identifiers = words.identifiers_in(query)
    frequencies = provider.frequencies(words.terms_in(query))
    weights = ranking.weigh(frequencies, max(provider.last_id(), 1))
    ids = _by_words(provider, frequencies, weights, writers, wanted) | _by_identifier(provider, identifiers, writers)
    try:
        meaning = _by_meaning(context, provider, query, writers, wanted, ids)
    except BridgeError as error:
        matches = ranking.ranked(provider.with_ids(sorted(ids)), {}, weights, identifiers)
        return Outcome(matches, used_model=False, note=f"Searched by words only. {error}")
    candidates = provider.with_ids(sorted(ids.union(meaning.nearness)))
    matches = ranking.ranked(candidates, meaning.nearness, weights, identifiers)
    return Outcome(matches, used_model=True, note=None if meaning.is_complete else _INCOMPLETE)


def _by_words(
    provider: Provider, frequencies: Mapping[Term, int], weights: Mapping[Term, float], writers: Writers, most: int
) -> set[int]:
    known = sorted((term for term, count in frequencies.items() if count), key=frequencies.__getitem__)
    totals = itertools.accumulate(frequencies[term] for term in known)
    rare = {term: weights[term] for term, total in zip(known, totals, strict=True) if total <= _MOST_READ}
    ids = set(provider.best_with_any(rare, writers, most) if rare else ())
    if len(rare) < len(known):
        ids.update(provider.newest_with(known, writers, most, needs_all=True))
        if len(ids) < most:
            ids.update(provider.newest_with(known, writers, most, needs_all=False))
    return ids


def _by_identifier(provider: Provider, identifiers: Sequence[str], writers: Writers) -> set[int]:
    ids = set()
    for terms in filter(None, map(words.terms_in, identifiers)):
        ids.update(provider.newest_with(terms, writers, _CANDIDATES, needs_all=True))
    return ids


def _by_meaning(
    context: Context, provider: Provider, query: str, writers: Writers, most: int, found_by_words: set[int]
) -> _Meaning:
    with client.model(context) as model:
        is_complete = vectors.fill(provider, model, _FILL_SECONDS).is_complete
        (vector,) = model.embed([query])
        ids = found_by_words.union(provider.nearest(model, vector, writers, max(most, _CANDIDATES_BY_MEANING)))
        return _Meaning(model.measure(vector, provider.vectors(model.id, sorted(ids))), is_complete)
