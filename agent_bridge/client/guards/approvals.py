"""Questions for this peer's own user, and the answers. They live in the journal and never cross the relay."""

import os
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.approvals import StoredApproval
from agent_bridge.config.caller import Caller
from agent_bridge.presentation import shell, wording
from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.states import Direction
from agent_bridge.system import clock

from . import coverage, grants
from .coverage import Coverage

_TICK_SECONDS = 0.1


class Decision(StrEnum):
    """The user's answer."""

    APPROVED = "approved"
    DECLINED = "declined"


class Channel(StrEnum):
    """Where the user gave a decision."""

    CHAT = "chat"
    DASHBOARD = "dashboard"
    GRANT = "grant"
    """They gave it in advance."""


class Approval(NamedTuple):
    """One question for the user, with the answer once there is one."""

    id: str
    title: str
    details: str | None
    asked_for: str | None
    """What led to it: the id of a peer's message, or else text."""
    created_at: datetime
    decision: Decision | None
    """None while it is pending."""
    via: Channel | None
    decided_at: datetime | None
    covers: Coverage | None
    """What it lets an agent send. None for a question that was asked with a title alone."""
    kind: str | None = None
    """The kind of action that the agent says it is."""
    grant: str | None = None
    """The id of the grant that settled it."""

    def public_fields(self) -> dict[str, object]:
        return self._asdict() | {"covers": self.covers and self.covers.public_fields()}


def request(
    peer_dir: PeerDir,
    title: str,
    details: str | None,
    asked_for: str | None,
    covers: Coverage | None = None,
    kind: grants.Kind | None = None,
) -> Approval:
    """Record a question for the user, and return it. If one of their grants covers it, it is approved already."""
    if not title.strip():
        raise BridgeError("bad_title", "The title is empty.", "Say in a few words what your user is to approve.")
    for text in filter(None, (title, details, asked_for)):
        body.check(text)
    if asked_for and cites_message(asked_for.strip()):
        asked_for = history.find(peer_dir, asked_for).id
    approval_id = "apr_" + base32(os.urandom(7), 10)
    stored_coverage = covers.stored() if covers else None
    stored = StoredApproval(approval_id, title, details, asked_for, clock.now_ms(), stored_coverage, kind=kind)
    if grant := grant_for(peer_dir, asked_for, covers, kind):
        stored = stored._replace(
            decision=Decision.APPROVED, via=Channel.GRANT, decided_at=stored.created_at, granted_by=grant.id
        )
    peer_dir.journal.approvals.add(stored)
    return find(peer_dir, approval_id)


def grant_for(
    peer_dir: PeerDir, asked_for: str | None, covers: Coverage | None, kind: grants.Kind | None
) -> grants.Grant | None:
    """Return the grant that settles a request. None overrules the user's no to the same files or the same message."""
    if asked_for and any(one.decision is Decision.DECLINED for one in of_message(peer_dir, asked_for)):
        return None
    asker = _asker(peer_dir, asked_for)
    if covers is None:
        return grants.for_action(peer_dir, asker, kind) if asker and kind else None
    grant = _grant_for_files(peer_dir, covers) if kind in (None, grants.Kind.FOLDER) else None
    is_for_another = grant and asked_for and cites_message(asked_for) and asker != grant.peer_id
    return None if is_for_another else grant


def _asker(peer_dir: PeerDir, asked_for: str | None) -> str | None:
    """Return whose standing request a message is. That comes from its signature, never from what the agent says."""
    asking = peer_dir.journal.messages.get(asked_for or "")
    if asking is None or asking.direction is not Direction.IN or asking.retracted:
        return None
    has_expired = asking.expires_at is not None and asking.expires_at <= clock.now_ms()
    return None if has_expired else asking.sender


def _grant_for_files(peer_dir: PeerDir, covers: Coverage) -> grants.Grant | None:
    if covers.secrets or covers.everyone:
        return None
    for earlier, its_coverage in for_readers(peer_dir, covers.recipients):
        if earlier.decision is Decision.DECLINED and _overlap(covers.files, its_coverage.files):
            return None
    return grants.for_files(peer_dir, list(map(Path, covers.files)), covers.recipients)


def _overlap(paths: Iterable[str], others: Collection[str]) -> bool:
    """Tell whether two lists have a file in common. Either may name it by a folder that holds it."""
    return any(Path(one).is_relative_to(other) or Path(other).is_relative_to(one) for one in paths for other in others)


def last_decided(peer_dir: PeerDir) -> Approval | None:
    return next(map(_record, peer_dir.journal.approvals.last_decided()), None)


def of_message(peer_dir: PeerDir, message_id: str) -> list[Approval]:
    """Return the approvals that a message has led to."""
    return list(map(_record, peer_dir.journal.approvals.asked_for(message_id)))


def cites_message(asked_for: str) -> bool:
    """Tell whether what led to an approval is a message's id, and not text."""
    return bool(re.fullmatch(r"msg_[0-9a-z]+", asked_for))


def find(peer_dir: PeerDir, prefix: str) -> Approval:
    """Return the one approval whose id starts this way, or raise."""
    start = "apr_" + prefix.strip().lower().removeprefix("apr_")
    is_well_formed = re.fullmatch(r"apr_[0-9a-z]+", start)
    rows = peer_dir.journal.approvals.with_id_prefix(start, most=2) if is_well_formed else []
    if len(rows) != 1:
        cause = f"Several approvals start with {start}." if rows else "No approval has that id."
        raise BridgeError("unknown_approval", cause, f"See the ids: {peer_dir.command('approval list')}")
    return _record(rows[0])


def everything(peer_dir: PeerDir) -> list[Approval]:
    return list(map(_record, peer_dir.journal.approvals.everything()))


def pending(peer_dir: PeerDir) -> list[Approval]:
    return list(map(_record, peer_dir.journal.approvals.pending()))


def for_readers(peer_dir: PeerDir, readers: Sequence[str] | None) -> list[tuple[Approval, Coverage]]:
    """Return the requests that bear on sending to these peers, the user's latest word first.

    A yes must name them all, and a no counts if it names any. None stands for readers who are not all known yet.
    """
    bearing = []
    holding = {grant.id for grant in grants.active(peer_dir)}
    for approval in map(_record, peer_dir.journal.approvals.with_coverage()):
        covers = approval.covers
        assert covers
        if approval.grant and approval.grant not in holding:
            continue
        is_declined_for_one = approval.decision is Decision.DECLINED and covers.has_any_reader(readers)
        if is_declined_for_one or covers.has_readers(readers):
            bearing.append((approval, covers))
    return bearing


def approve_line(peer_dir: PeerDir, approval: Approval) -> str:
    """Return the command that records a yes. It spells out the coverage, which a client's prompt then shows."""
    arguments = f"approval resolve {approval.id} --approve"
    if approval.covers:
        text = approval.covers.text
        arguments += f" --covers {shell.quote(coverage.for_any_shell(text) if sys.platform == 'win32' else text)}"
    return peer_dir.command(arguments)


def require_shown(peer_dir: PeerDir, approval: Approval, shown: str | None) -> None:
    """Raise unless the command that records a yes had the approval's coverage on it, if an agent runs it."""
    expected = approval.covers.text if approval.covers else None
    is_shown = shown == expected or (expected is not None and shown == coverage.for_any_shell(expected))
    if not is_shown and (shown is not None or peer_dir.caller is not Caller.USER):
        raise BridgeError(
            "coverage_not_shown",
            f"The command has to show your user exactly what {approval.id} covers.",
            f"Once they have agreed to that, run: {approve_line(peer_dir, approval)}",
        )


def resolve(peer_dir: PeerDir, prefix: str, decision: Decision, via: Channel) -> Approval:
    """Record the user's decision. The first one stands, and a later one that differs is refused."""
    approval_id = find(peer_dir, prefix).id
    peer_dir.journal.approvals.decide(approval_id, decision, via, clock.now_ms())
    approval = find(peer_dir, approval_id)
    if approval.decision != decision:
        cause = f"{approval_id} was already {approval.decision} ({approval.via}), and the first decision stands."
        raise BridgeError("already_decided", cause, "To ask again, make a new request.")
    return approval


def wait(peer_dir: PeerDir, prefix: str, timeout: float, check: Callable[[], None]) -> Approval:
    """Block until an approval is decided. `check` is called meanwhile, and may raise to give up."""
    deadline = time.monotonic() + timeout
    approval = find(peer_dir, prefix)
    while approval.decision is None:
        if time.monotonic() >= deadline:
            fix = f"This is normal, and is not a yes. Wait again: {peer_dir.command(f'approval wait {approval.id}')}"
            raise TimedOut("timeout", f"No decision in {wording.span(timeout * 1000)}.", fix)
        check()
        time.sleep(_TICK_SECONDS)
        approval = find(peer_dir, approval.id)
    return approval


def spend(peer_dir: PeerDir, approval_id: str, purpose: str, *, dry_run: bool) -> None:
    """Bind an approval that has only a title to the first secrets that it is used for."""
    journal = peer_dir.journal
    with journal.transaction():
        if journal.approvals.spent_on(approval_id) not in (None, purpose):
            raise BridgeError("not_approved", f"{approval_id} was used for other secrets.", "Ask your user again.")
        if not dry_run:
            journal.approvals.set_spent_on(approval_id, purpose)


def _record(stored: StoredApproval) -> Approval:
    return Approval(
        id=stored.id,
        title=stored.title,
        details=stored.details,
        asked_for=stored.asked_for,
        created_at=clock.to_datetime(stored.created_at),
        decision=Decision(stored.decision) if stored.decision else None,
        via=Channel(stored.via) if stored.via else None,
        decided_at=clock.to_datetime(stored.decided_at) if stored.decided_at else None,
        covers=coverage.from_stored(stored.covers) if stored.covers else None,
        kind=stored.kind,
        grant=stored.granted_by,
    )
