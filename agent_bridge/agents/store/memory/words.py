"""The words of a text, as the word search sees them. SQLite's tokenizer finds them for both providers."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

_SPLITTER = "unicode61 remove_diacritics 2"
_STEMMER = f"porter {_SPLITTER}"
_QUERY_CHARACTERS = 20_000
_MOST_TERMS = 64
_MOST_IDENTIFIERS = 8
_JOINED_WORDS = re.compile(r"[A-Za-z0-9]+(?:[-_.:/][A-Za-z0-9]+)*")
# E4107, SHOP-12, 10.0.2.2, max_retries and EADDRINUSE.
_IDENTIFIER = re.compile(r"(?=.*[0-9_]).{3,100}|[A-Z]{6,40}")
_STOP_WORDS = """
a about after again all also am an and any anyone anything are aren as at be because been before being both but by can
cannot could couldn d did didn do does doesn doing don during each for from had has hasn have haven having he hello her
here hers hi him his how i if in into is isn it its just let ll m many may me might much must my no nor not now of on
or our ours please re s shall she should shouldn so some someone something such t tell than thank thanks that the their
them then there these they this those to too us ve very was wasn we were weren what when where which while who whom
whose why will with won would wouldn you your yours
"""


class Term(NamedTuple):
    """A word of a query."""

    stem: str
    word: str
    """One form of it. A stem that is stemmed again may change, so the index is asked for this."""


def terms_in(query: str) -> list[Term]:
    """Return a query's longest words, without stop words. One in capitals, such as US, is taken for a name."""
    query = _usable(query)
    capitals = set() if query.isupper() else {word.lower() for word in re.findall(r"\b[A-Z]{2,}\b", query)}
    ignored = set(_STOP_WORDS.split()) - capitals
    (words,) = _tokens([query], _SPLITTER)
    (stems,) = _tokens([query], _STEMMER)
    by_stem = {stem: Term(stem, word) for stem, word in zip(stems, words, strict=True) if word not in ignored}
    return sorted(by_stem.values(), key=lambda term: len(term.word), reverse=True)[:_MOST_TERMS]


def identifiers_in(query: str) -> list[str]:
    """Return the longest things in a query that look like an id or an error code."""
    found = [word for word in _JOINED_WORDS.findall(_usable(query)) if _IDENTIFIER.fullmatch(word)]
    return sorted(dict.fromkeys(found), key=len, reverse=True)[:_MOST_IDENTIFIERS]


def has_identifier(text: str, identifier: str) -> bool:
    """Tell whether a text has the identifier, perhaps as a part of another, as AUTH-4012 has 4012."""
    return bool(re.search(rf"(?<![A-Z0-9]){re.escape(identifier)}(?![A-Z0-9])", text, re.IGNORECASE))


def has_exactly(text: str, identifier: str) -> bool:
    """Tell whether a text has the identifier itself, and not just one such as max_retries_total for max_retries."""
    before = r"(?<![A-Z0-9_])(?<![A-Z0-9]-)(?<![0-9]\.)"
    after = r"(?![A-Z0-9_]|-[A-Z0-9]|\.[0-9])"
    return bool(re.search(before + re.escape(identifier) + after, text, re.IGNORECASE))


def stems_in(texts: Sequence[str]) -> list[set[str]]:
    """Return the stems of all of each text's words."""
    return [set(stems) for stems in _tokens(texts, _STEMMER)]


@cache
def stop_stems() -> set[str]:
    return stems_in([_STOP_WORDS])[0]


def with_spaced_cjk(text: str) -> str:
    """Put spaces round each Chinese or Japanese character, since the index would take a run of them for one word."""
    return re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)


def _usable(query: str) -> str:
    return query[:_QUERY_CHARACTERS].encode(errors="replace").decode().replace("\0", " ")


def _tokens(texts: Sequence[str], tokenizer: str) -> list[list[str]]:
    """Return each text's tokens, in an order that is the same for every tokenizer."""
    tokens: list[list[str]] = [[] for _ in texts]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5 (text, content = '', tokenize = '{tokenizer}')")
        db.execute("CREATE VIRTUAL TABLE tokens USING fts5vocab (texts, instance)")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(map(with_spaced_cjk, texts)))
        # The stemmer cuts bytes, and may leave half a character.
        db.text_factory = lambda raw: raw.decode(errors="replace")
        for number, token in db.execute("SELECT doc, term FROM tokens ORDER BY doc, offset"):
            tokens[number].append(token)
    return tokens
