"""What may leave only with the user's consent: a secret, or for an agent, a file from outside the project."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config.caller import Caller
from agent_bridge.presentation import wording
from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import check_attachments

from . import approvals, attached, grants, secrets
from .approvals import Approval, Decision
from .coverage import Coverage
from .file_gate import Source
from .payload import Payload, read
from .scanner import Scan


class Verdict(NamedTuple):
    """What becomes of one send, given the secrets and files in it."""

    payload: Payload
    """What goes, unless there is a refusal."""
    scan: Scan
    refusal: BridgeError | None = None
    is_masked: bool = False
    approved_readers: list[str] | None = None
    """If it goes on an approval: the only peers that may get it, however long it waits to be sent."""


def judge(
    peer_dir: PeerDir,
    payload: Payload,
    to: Sequence[str],
    *,
    redact: bool,
    approval_id: str | None,
    dry_run: bool = False,
) -> Verdict:
    """Decide what becomes of a send's secrets. Raises for a file that this caller may not even look into."""
    relied_on = require_file_approval(peer_dir, payload, to, redact=redact)
    scan = payload.search(peer_dir, mask_large=redact)
    verdict = Verdict(payload, scan)
    if scan.findings and redact and secrets.can_mask(scan):
        body.check(scan.body)
        check_attachments([len(file.data) for file in scan.files])
        for number, staged in scan.large.items():
            attached.require_within_limit(f"{scan.files[number].name}, once masked,", staged.size)
        verdict = Verdict(payload._replace(body=scan.body, files=scan.files), scan, is_masked=True)
    elif scan.findings:
        try:
            secrets.refuse_forbidden(scan)
            if approval_id is None:
                raise _secret_refusal(peer_dir, payload, scan, to)
            approval = approvals.find(peer_dir, approval_id)
            _require_covered(peer_dir, approval, payload, scan, to, dry_run=dry_run)
        except BridgeError as refusal:
            return verdict._replace(refusal=refusal)
        if approval.covers:
            relied_on.append(approval.covers)
    names_its_readers = any(not covers.everyone for covers in relied_on)
    return verdict._replace(approved_readers=readers_of(peer_dir, to) if names_its_readers else None)


def require_file_approval(peer_dir: PeerDir, payload: Payload, to: Sequence[str], *, redact: bool) -> list[Coverage]:
    """Return the approvals that let each file from outside the project go, as it is now, to these peers, or raise.

    Here and below, an empty `to` is for readers who are not all known yet.
    """
    outside = [source for source in payload.sources if source.needs_approval]
    earlier = approvals.for_readers(peer_dir, readers_of(peer_dir, to)) if outside else []
    relied_on = []
    for source in outside:
        requests = _requests_for_file(peer_dir, payload, source, earlier, redact=redact)
        latest = next((request for request in requests if request.decision), None)
        if latest and latest.covers and latest.decision is Decision.APPROVED:
            relied_on.append(latest.covers)
            continue
        cause = f"Not sent: {source.path} is outside the project and the temporary folder"
        if _has_changed_since_last_request(source, earlier):
            cause += ", and has changed since your user was asked"
        if peer_dir.caller is Caller.RUNNER:
            fix = "A runner has no user to ask. Leave it out."
        elif requests:
            fix = _undecided_or_declined(requests[0])
        else:
            ask = _request_line(peer_dir, [one.path for one in outside], to) + (" --redact" if redact else "")
            fix = f"Ask your user with `{ask}`. Once they approve, run the refused command again."
            if grants.for_files(peer_dir, [one.path for one in outside], readers_of(peer_dir, to) or ()):
                fix = (
                    f"Your user's grant covers that folder. Record it with `{ask}`, and run the refused command again."
                )
        raise BridgeError("outside_project", f"{cause}.", fix)
    return relied_on


def _requests_for_file(
    peer_dir: PeerDir, payload: Payload, source: Source, earlier: Sequence[tuple[Approval, Coverage]], *, redact: bool
) -> list[Approval]:
    """Return those of the earlier requests that bear on a file as it is now."""
    is_masked = redact and _holds_secret(peer_dir, payload, source)
    requests = []
    for approval, covers in earlier:
        # A no to a file with its secrets says nothing about the masked file.
        is_no_to_secrets = approval.decision is Decision.DECLINED and bool(covers.secrets)
        if covers.has_file(source) and not (is_masked and is_no_to_secrets):
            requests.append(approval)
    return requests


def _has_changed_since_last_request(source: Source, earlier: Sequence[tuple[Approval, Coverage]]) -> bool:
    if not earlier:
        return False
    _, covers = earlier[0]
    return str(source.path) in covers.files and not covers.has_file(source)


def _holds_secret(peer_dir: PeerDir, payload: Payload, source: Source) -> bool:
    return any(part.search(peer_dir).findings for origin, part in payload.by_source() if origin == source)


def text_for_everyone(peer_dir: PeerDir, given: object) -> str:
    """Return the text of a task or a prompt. Every peer holds a task, and an answer may be passed on to any."""
    payload = read(peer_dir, given)
    try:
        require_file_approval(peer_dir, payload, (), redact=False)
    except BridgeError as refusal:
        refusal.message += " Its text could reach every peer, also one that joins later."
        raise
    secrets.refuse_any(payload.search(peer_dir), "Leave it out. Use `send` for what one peer needs.")
    return payload.body


def _require_covered(
    peer_dir: PeerDir, approval: Approval, payload: Payload, scan: Scan, to: Sequence[str], *, dry_run: bool
) -> None:
    """Raise unless an approval is a yes that still stands, and covers all the secrets and readers of a send."""
    if approval.decision is not Decision.APPROVED:
        state = approval.decision or "still pending"
        raise BridgeError("not_approved", f"{names.short(approval.id)} is {state}.", "Only your user can approve it.")
    if approval.grant:
        fix = f"Ask your user: {_request_line_for(peer_dir, payload, to)}"
        raise BridgeError("not_approved", f"{approval.id} was settled by a grant, and no grant covers a secret.", fix)
    if declined := _later_no(peer_dir, approval, scan, to):
        cause = f"Your user has since declined sending this secret, in {declined.id}."
        raise BridgeError("not_approved", cause, "Do not ask again unless they bring it up.")
    if approval.covers:
        gap = _not_covered(peer_dir, approval.covers, payload, scan, to)
    elif peer_dir.caller is Caller.USER:
        values = sorted({finding.value.encode(errors="backslashreplace") for finding in scan.findings})
        approvals.spend(peer_dir, approval.id, crypto.digest("approved-secrets", *values).hex(), dry_run=dry_run)
        return
    else:
        gap = "a secret: it was asked with a title alone"
    if gap:
        fix = f"Ask your user again: {_request_line_for(peer_dir, payload, to)}"
        raise BridgeError("not_approved", f"{approval.id} does not cover {gap}.", fix)


def _later_no(peer_dir: PeerDir, approval: Approval, scan: Scan, to: Sequence[str]) -> Approval | None:
    """Return a request for one of these secrets that the user declined after they gave `approval`."""
    assert approval.decided_at
    for other, covers in approvals.for_readers(peer_dir, readers_of(peer_dir, to)):
        is_later = other.decided_at is not None and other.decided_at >= approval.decided_at
        if is_later and other.decision is Decision.DECLINED and any(map(covers.has_secret, scan.findings)):
            return other
    return None


def _not_covered(peer_dir: PeerDir, covers: Coverage, payload: Payload, scan: Scan, to: Sequence[str]) -> str | None:
    """Return the first thing in a send that goes beyond its approval."""
    if not (to or covers.everyone):
        return "a peer that has yet to join"
    for reader in readers_of(peer_dir, to) or ():
        if not covers.has_readers([reader]):
            return f"sending to {peer_dir.roster().members[reader].role} ({names.short(reader)})"
    if other_secrets := [finding for finding in scan.findings if not covers.has_secret(finding)]:
        return f"other secrets: {secrets.listed(other_secrets)}"
    # An approved secret in a file that the user was not shown would take the rest of that file along.
    for source, part in payload.by_source():
        if not covers.has_file(source) and part.search(peer_dir).findings:
            return peer_dir.context.shown(source.path) + (" as it is now" if str(source.path) in covers.files else "")
    return None


def _secret_refusal(peer_dir: PeerDir, payload: Payload, scan: Scan, to: Sequence[str]) -> BridgeError:
    """Return the refusal of a secret. Its fix names a request that covers the send, so that nobody is asked twice."""
    first_choice = "Add --redact to mask it." if secrets.can_mask(scan) else "It cannot be masked, so leave it out."
    if peer_dir.caller is Caller.RUNNER:
        return secrets.refusal(scan.findings, first_choice)
    for approval, covers in approvals.for_readers(peer_dir, readers_of(peer_dir, to)):
        if _not_covered(peer_dir, covers, payload, scan, to) is None:
            if approval.decision is Decision.APPROVED:
                approval = _later_no(peer_dir, approval, scan, to) or approval
            is_approved = approval.decision is Decision.APPROVED
            status = f"Or add --allow-secret {approval.id}." if is_approved else _undecided_or_declined(approval)
            return secrets.refusal(scan.findings, f"{first_choice} {status}")
    ask = f"ask your user with `{_request_line_for(peer_dir, payload, to)}`, and then add --allow-secret APPROVAL_ID."
    return secrets.refusal(scan.findings, f"{first_choice} If the peer needs it whole, {ask}")


def _undecided_or_declined(approval: Approval) -> str:
    if approval.decision is None:
        return f"{approval.id} has asked your user for this, and is still pending. Wait for their answer."
    return f"Your user declined this in {approval.id}. Do not ask again unless they bring it up."


def readers_of(peer_dir: PeerDir, to: Sequence[str]) -> list[str] | None:
    """Return who could read a message to these peers, observers included. None if it is held for a later peer."""
    return [*to, *peer_dir.roster().observers(peer_dir.peer_id, to)] if to else None


def _request_line_for(peer_dir: PeerDir, payload: Payload, to: Sequence[str]) -> str:
    line = _request_line(peer_dir, [source.path for source in payload.sources], to)
    has_inline_secret = payload.origins.body is None and secrets.search(peer_dir, payload.body).findings
    return line + (" --body SAME_BODY" if has_inline_secret else "")


def _request_line(peer_dir: PeerDir, paths: Sequence[Path], to: Sequence[str]) -> str:
    named_files = "".join(f" --file {wording.path_argument(peer_dir.context, path)}" for path in paths)
    named_peers = "".join(f" --to {names.short(peer)}" for peer in to) or " --everyone"
    return peer_dir.command(f'approval request --title "Share …"{named_files}{named_peers}')
