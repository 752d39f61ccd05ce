"""Approvals and grants, for the page: those that wait, and those that have been given."""

from pathlib import Path

from agent_bridge.api.approvals import Approval
from agent_bridge.api.grants import Kind
from agent_bridge.api.history import search_terms
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import plain, wording
from agent_bridge.states import Direction, Origin

from . import conversation
from .views import View


def pending(peer: LocalPeer, token: str) -> list[View]:
    """Return the questions that the user has yet to answer, each with the message that led to it."""
    return [_pending(peer, token, approval) for approval in peer.approvals.pending()]


def latest(peer: LocalPeer) -> View | None:
    """Return the decision that the user made last, wherever they made it."""
    approval = peer.approvals.last_decided()
    return _decided(peer, approval) if approval else None


def history(peer: LocalPeer, search: str, most: int) -> View:
    """Return the grants, and the decisions that have all of a search's words, the newest first."""
    decided = [approval for approval in peer.approvals.everything() if approval.decided_at]
    rows = [_decided(peer, approval) for approval in sorted(decided, key=lambda one: one.decided_at or 0, reverse=True)]
    terms = search_terms(search)
    found = [row for row in rows if all(term in _searched_text(row) for term in terms)]
    return {
        "total": len(found),
        "decisions": found[:most],
        "grants": [one._asdict() for one in peer.grants.everything()],
    }


def _searched_text(row: View) -> str:
    return " ".join(value for value in row.values() if isinstance(value, str)).casefold()


def _words(approval: Approval) -> View:
    return {
        "id": approval.id,
        "title": wording.readable(approval.title),
        "details": wording.readable(approval.details or ""),
        "covers": approval.covers.text if approval.covers else None,
    }


def _decided(peer: LocalPeer, approval: Approval) -> View:
    cited = peer.history.cited(approval.asked_for or "")
    asker = cited.message.sender.peer_id if cited else None
    return _words(approval) | {
        "decision": approval.decision,
        "via": approval.via,
        "grant": approval.grant,
        "at": approval.decided_at,
        "asker": plain.label(peer.roster(), asker) if asker else None,
        "reason": "" if cited else wording.readable(approval.asked_for or ""),
        "route": {"thread": cited.message.thread, "m": cited.message.id} if cited else None,
    }


def _pending(peer: LocalPeer, token: str, approval: Approval) -> View:
    asked_for = approval.asked_for or ""
    cited = peer.history.cited(asked_for)
    return _words(approval) | {
        "at": approval.created_at,
        "reason": "" if cited else wording.readable(asked_for),
        "message": conversation.message_view(peer, token, cited, with_card=True) if cited else None,
        "grantable": _grantable(peer, approval),
    }


def _grantable(peer: LocalPeer, approval: Approval) -> View | None:
    """Return the grant that would have settled a question, as far as that is known. None covers a secret."""
    covers = approval.covers
    if covers:
        if covers.secrets or covers.everyone or not covers.files:
            return None
        # The agent chooses the paths, so none wider than it has named is suggested.
        folders = {path if path.is_dir() else path.parent for path in map(Path, covers.files)}
        folder = str(folders.pop()) if len(folders) == 1 else None
        return {"peer": covers.recipients[0], "kind": Kind.FOLDER, "folder": folder}
    cited = peer.history.cited(approval.asked_for or "")
    if cited is None or (cited.message.origin, cited.message.direction) != (Origin.PEER, Direction.IN):
        return None
    asker = cited.message.sender.peer_id or ""
    return {"peer": asker, "kind": approval.kind} if peer.roster().is_present(asker) else None
