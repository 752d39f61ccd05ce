"""What may leave only with the user's consent: a secret, or for an agent, a file from outside the project."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import addressing, approvals, coverage, history, wording
from agent_bridge.client.approvals import Approval
from agent_bridge.client.caller import Caller
from agent_bridge.client.courier import Courier
from agent_bridge.client.coverage import Coverage
from agent_bridge.client.folder import Home
from agent_bridge.client.payload import Payload, read
from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import check_attachments
from agent_bridge.system import files

from . import secrets
from .file_gate import Source
from .scanner import Scan


class Verdict(NamedTuple):
    payload: Payload
    """What goes, unless there is a refusal."""
    scan: Scan
    refusal: BridgeError | None = None
    is_masked: bool = False
    approved_readers: list[str] | None = None
    """If it goes on an approval: the only peers that may get it, however long it waits to be sent."""


def judge(
    home: Home, payload: Payload, to: Sequence[str], *, redact: bool, approval_id: str | None, dry_run: bool = False
) -> Verdict:
    """Decide what becomes of a send's secrets. Raises for a file that this caller may not even look into."""
    relied_on = require_file_approval(home, payload, to, redact=redact)
    scan = payload.search(home)
    verdict = Verdict(payload, scan)
    if scan.findings and redact and secrets.can_mask(scan):
        body.check(scan.body)
        check_attachments([len(file.data) for file in scan.files])
        verdict = Verdict(payload._replace(body=scan.body, files=scan.files), scan, is_masked=True)
    elif scan.findings:
        try:
            secrets.refuse_forbidden(scan)
            if approval_id is None:
                raise _secret_refusal(home, payload, scan, to)
            approval = approvals.find(home, approval_id)
            _hold_to_approval(home, approval, payload, scan, to, dry_run=dry_run)
        except BridgeError as refusal:
            return verdict._replace(refusal=refusal)
        relied_on += [approval.covers] if approval.covers else []
    names_its_readers = any(not covers.everyone for covers in relied_on)
    return verdict._replace(approved_readers=_readers(home, to) if names_its_readers else None)


def require_file_approval(home: Home, payload: Payload, to: Sequence[str], *, redact: bool) -> list[Coverage]:
    """Return the approvals that let each file from outside the project go, as it is now, to these peers, or raise.

    Here and below, an empty `to` is for readers who are not all known yet.
    """
    outside = [source for source in payload.sources if source.needs_approval]
    earlier = approvals.for_readers(home, _readers(home, to)) if outside else []
    relied_on = []
    for source in outside:
        naming = [(approval, covers) for approval, covers in earlier if covers.has_file(source)]
        if redact and _holds_secret(home, payload, source):
            # A no to a file with its secrets says nothing about the masked file.
            naming = [pair for pair in naming if not (pair[0].decision == "declined" and pair[1].secrets)]
        latest = next((pair for pair in naming if pair[0].decision), None)
        if latest and latest[0].decision == "approved":
            relied_on.append(latest[1])
            continue
        cause = f"Not sent: {source.path} is outside the project and the temporary folder"
        if any(str(source.path) in covers.files and not covers.has_file(source) for _, covers in earlier[:1]):
            cause += ", and has changed since your user was asked"
        ask = _request_line(home, [one.path for one in outside], to) + (" --redact" if redact else "")
        if home.caller is Caller.RUNNER:
            fix = "A runner has no user to ask. Leave it out."
        elif naming:
            fix = _undecided_or_declined(naming[0][0])
        else:
            fix = f"Ask your user with `{ask}`. Once they approve, run the refused command again."
        raise BridgeError("outside_project", f"{cause}.", fix)
    return relied_on


def _holds_secret(home: Home, payload: Payload, source: Source) -> bool:
    return any(part.search(home).findings for origin, part in payload.by_source() if origin == source)


def text_for_everyone(home: Home, given: object) -> str:
    """Return the text of a task or a prompt. Every peer holds a task, and an answer may be passed on to any."""
    payload = read(home, given)
    try:
        require_file_approval(home, payload, (), redact=False)
    except BridgeError as refusal:
        refusal.message += " Its text could reach every peer, also one that joins later."
        raise
    secrets.refuse_any(payload.search(home), "Leave it out. Use `send` for what one peer needs.")
    return payload.body


def request_approval(
    courier: Courier,
    title: str,
    details: str | None,
    asked_for: str | None,
    payload: Payload,
    to: Sequence[str],
    *,
    redact: bool = False,
    everyone: bool = False,
) -> Approval:
    """Record a question for the user. With a payload, the approval covers sending just that to just those peers."""
    home = courier.home
    if not (payload.body or payload.sources):
        if to or redact or everyone:
            raise BridgeError("usage", "It is not said what is to be sent.", "Name its files or its body too.")
        return approvals.request(home, title, details, asked_for)
    if home.dashboard.is_outdated():
        cause = "The running dashboard is of another version, and would not show your user what this covers."
        raise BridgeError("outdated_process", cause, f"Replace it, then ask again: {home.command('dashboard')}")
    courier.try_sync()
    if everyone:
        readers = [member.id for member in home.roster().present if member.id != home.peer_id]
    else:
        parent = history.find(home, asked_for) if asked_for and approvals.cites_message(asked_for) else None
        readers = _readers(home, addressing.recipients(home, to, None, parent)) or []
    if not (readers or everyone):
        raise BridgeError("no_peers", "An approval names its recipients, and nobody has joined.", "Ask once one has.")
    scan = payload.search(home)
    is_masked = redact and secrets.can_mask(scan)
    if not is_masked:
        secrets.refuse_forbidden(scan)
    found = () if redact else scan.findings
    covers = coverage.describe(home.roster(), readers, payload.sources, found, everyone=everyone)
    return approvals.request(home, title, details, asked_for, covers)


def _hold_to_approval(
    home: Home, approval: Approval, payload: Payload, scan: Scan, to: Sequence[str], *, dry_run: bool
) -> None:
    if approval.decision != "approved":
        state = approval.decision or "still pending"
        raise BridgeError("not_approved", f"{names.short(approval.id)} is {state}.", "Only your user can approve it.")
    if declined := _later_no(home, approval, scan, to):
        cause = f"Your user has since declined sending this secret, in {declined.id}."
        raise BridgeError("not_approved", cause, "Do not ask again unless they bring it up.")
    if approval.covers:
        gap = _not_covered(home, approval.covers, payload, scan, to)
    elif home.caller is Caller.USER:
        values = sorted({finding.value.encode(errors="backslashreplace") for finding in scan.findings})
        approvals.spend(home, approval.id, crypto.digest("approved-secrets", *values).hex(), dry_run=dry_run)
        return
    else:
        gap = "a secret: it was asked with a title alone"
    if gap:
        fix = f"Ask your user again: {_request_line_for(home, payload, to)}"
        raise BridgeError("not_approved", f"{approval.id} does not cover {gap}.", fix)


def _later_no(home: Home, approval: Approval, scan: Scan, to: Sequence[str]) -> Approval | None:
    """Return a request for one of these secrets that the user declined after they gave `approval`."""
    assert approval.decided_at
    for other, covers in approvals.for_readers(home, _readers(home, to)):
        is_later = other.decided_at is not None and other.decided_at >= approval.decided_at
        if is_later and other.decision == "declined" and any(map(covers.has_secret, scan.findings)):
            return other
    return None


def _not_covered(home: Home, covers: Coverage, payload: Payload, scan: Scan, to: Sequence[str]) -> str | None:
    """Return the first thing in a send that goes beyond its approval."""
    if not (to or covers.everyone):
        return "a peer that has yet to join"
    for reader in _readers(home, to) or ():
        if not covers.has_readers([reader]):
            return f"sending to {home.roster().members[reader].role} ({names.short(reader)})"
    if other_secrets := [finding for finding in scan.findings if not covers.has_secret(finding)]:
        return f"other secrets: {secrets.listed(other_secrets)}"
    # An approved secret in a file that the user was not shown would take the rest of that file along.
    for source, part in payload.by_source():
        if not covers.has_file(source) and part.search(home).findings:
            return files.shown(source.path) + (" as it is now" if str(source.path) in covers.files else "")
    return None


def _secret_refusal(home: Home, payload: Payload, scan: Scan, to: Sequence[str]) -> BridgeError:
    first_choice = "Add --redact to mask it." if secrets.can_mask(scan) else "It cannot be masked, so leave it out."
    if home.caller is Caller.RUNNER:
        return secrets.refusal(scan.findings, first_choice)
    for approval, covers in approvals.for_readers(home, _readers(home, to)):
        if _not_covered(home, covers, payload, scan, to) is None:
            if approval.decision == "approved":
                approval = _later_no(home, approval, scan, to) or approval
            is_approved = approval.decision == "approved"
            status = f"Or add --allow-secret {approval.id}." if is_approved else _undecided_or_declined(approval)
            return secrets.refusal(scan.findings, f"{first_choice} {status}")
    ask = f"ask your user with `{_request_line_for(home, payload, to)}`, and then add --allow-secret APPROVAL_ID."
    return secrets.refusal(scan.findings, f"{first_choice} If the peer needs it whole, {ask}")


def _undecided_or_declined(approval: Approval) -> str:
    if approval.decision is None:
        return f"{approval.id} has asked your user for this, and is still pending. Wait for their answer."
    return f"Your user declined this in {approval.id}. Do not ask again unless they bring it up."


def _readers(home: Home, to: Sequence[str]) -> list[str] | None:
    return [*to, *home.roster().observers(home.peer_id, to)] if to else None


def _request_line_for(home: Home, payload: Payload, to: Sequence[str]) -> str:
    line = _request_line(home, [source.path for source in payload.sources], to)
    has_inline_secret = payload.origins.body is None and secrets.search(home, payload.body).findings
    return line + (" --body SAME_BODY" if has_inline_secret else "")


def _request_line(home: Home, paths: Sequence[Path], to: Sequence[str]) -> str:
    named_files = "".join(f" --file {wording.path_argument(path)}" for path in paths)
    named_peers = "".join(f" --to {names.short(peer)}" for peer in to) or " --everyone"
    return home.command(f'approval request --title "Share …"{named_files}{named_peers}')
