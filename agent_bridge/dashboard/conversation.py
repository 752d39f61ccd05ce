"""Consecutive messages, for the page."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.api.history import Entry, Selection, search_terms, searched_text
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.records import Message

from . import attachments, cards, references
from .views import View

_SHORT_BODY = 600
_FEW_LINES = 8
_HIT_CONTEXT = 120


class Query(NamedTuple):
    """Which messages the page wants. With neither `start` nor `before`, it is the latest."""

    selection: Selection
    limit: int
    start: str | None = None
    """The id of the first one."""
    before: str | None = None
    """The id of the one that follows the last."""
    known: int = 0
    """The page has the cards up to this position, and needs only their marks."""


def page(peer: LocalPeer, token: str, query: Query) -> View:
    """Return the messages that a query asks for, the oldest first."""
    history = peer.history
    # The position is read first, so that the page is never said to know of a message that it was not given.
    last_position = history.last_position()
    if query.start:
        found = history.starting_at(query.selection, query.start, query.limit)
    else:
        found = history.latest(query.selection, query.limit, before=query.before)
    terms = search_terms(query.selection.search or "")
    view: View = {
        "messages": [
            message_view(peer, token, entry, with_card=entry.position > query.known, terms=terms)
            for entry in found.entries
        ],
        "terms": terms,
        "more": found.has_more,
        "known": last_position,
    }
    if query.start and query.known:
        # Mail that was held up arrives with an earlier place than this peer's own.
        view["reordered"] = history.has_late_arrival(query.selection, stored_after=query.known, before=query.start)
    return view


def message_view(peer: LocalPeer, token: str, entry: Entry, *, with_card: bool, terms: Sequence[str] = ()) -> View:
    """Return a message's marks, and its card. With the `terms` of a search, that shows where the first one stands."""
    roster = peer.roster()
    message = entry.message
    files = attachments.listed(peer, message, token)
    decisions = [{"decision": one.decision, "via": one.via} for one in peer.approvals.of_message(message.id)]
    view: View = {"id": message.id, "marks": cards.marks(roster, entry) | {"files": files, "approvals": decisions}}
    if with_card:
        named = references.named_in(peer, message.text) if references.is_ours(entry) else {}
        view["card"] = cards.card(roster, entry) | {"files": files, "references": named, "hit": _hit(message, terms)}
    return view


def _hit(message: Message, terms: Sequence[str]) -> View | None:
    """Return the place where a term first stands, in a body so long that its card may not show that."""
    text = searched_text(message) if terms else ""
    patterns = [r"\s+".join(map(re.escape, term.split())) for term in terms]
    found = re.search("|".join(patterns), text, re.IGNORECASE) if terms else None
    if found is None or (len(text) < _SHORT_BODY and text.count("\n") < _FEW_LINES):
        return None
    start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - _HIT_CONTEXT)
    after = text[found.end() : found.end() + _HIT_CONTEXT].partition("\n")[0]
    line = None if message.is_json else text.count("\n", 0, found.start()) + 1
    return {"line": line, "text": wording.readable(text[start : found.end()] + after)}
