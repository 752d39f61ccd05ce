"""Consecutive messages, and the approvals that cite one, for the page."""

from typing import NamedTuple

from agent_bridge.api.approvals import Approval
from agent_bridge.api.history import Entry, Selection
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording

from . import attachments, cards
from .views import View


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
    view: View = {
        "messages": [_message(peer, token, entry, with_card=entry.position > query.known) for entry in found.entries],
        "more": found.has_more,
        "known": last_position,
    }
    if query.start and query.known:
        # Mail that was held up arrives with an earlier place than this peer's own.
        view["reordered"] = history.has_late_arrival(query.selection, stored_after=query.known, before=query.start)
    return view


def pending_approvals(peer: LocalPeer, token: str) -> list[View]:
    """Return the questions that the user has yet to answer, each with the message that led to it."""
    return [_approval(peer, token, approval) for approval in peer.approvals.pending()]


def _approval(peer: LocalPeer, token: str, approval: Approval) -> View:
    asked_for = approval.asked_for or ""
    cited = peer.history.cited(asked_for)
    return {
        "id": approval.id,
        "title": wording.readable(approval.title),
        "details": wording.readable(approval.details or ""),
        "covers": approval.covers.text if approval.covers else None,
        "at": approval.created_at,
        "reason": "" if cited else wording.readable(asked_for),
        "message": _message(peer, token, cited, with_card=True) if cited else None,
    }


def _message(peer: LocalPeer, token: str, entry: Entry, *, with_card: bool) -> View:
    roster = peer.roster()
    view: View = {"id": entry.message.id, "marks": cards.marks(roster, entry)}
    if with_card:
        view["card"] = cards.card(roster, entry) | {"files": attachments.listed(entry.message, token)}
    return view
