"""Keeping secrets out of what is sent. It stops accidents and persuasion, not an agent that encodes them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import approvals, wording
from agent_bridge.client.folder import Home
from agent_bridge.protocol import body, crypto, limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File, check_attachments
from agent_bridge.system import clock, files

from . import scanner
from .scanner import Finding, OwnSecrets

# The parts of the state folder that hold mail and drafts. The rest holds keys.
_SENDABLE = ("outbox", "attachments", "bodies", "reports")
_OURS = (
    ("peers/*/keys.json", "secret", "this folder's private key"),
    ("gateway.json", "token", "this folder's private key"),
    ("relay/token.json", "token", "this folder's private key"),
    ("peers/*/callback-secret.json", "secret", "this folder's private key"),
    ("peers/*/dashboard.json", "token", "the dashboard's link"),
)
_PLACES_NAMED = 3


class Screened(NamedTuple):
    body: str
    files: tuple[File, ...]
    warnings: tuple[str, ...] = ()


def refuse_state_files(home: Home, paths: Sequence[Path]) -> None:
    state = home.folder.path.resolve()
    for path in paths:
        real = path.resolve()
        if real.is_relative_to(state) and real.relative_to(state).parts[:1] not in [(name,) for name in _SENDABLE]:
            raise _never(f"{wording.escape(str(path))} is one of the bridge's own private files.")


def screen(
    home: Home, message: str, body_name: str, attached: Sequence[File], *, redact: bool, approval: str | None
) -> Screened:
    """What may go in their place, or a refusal that names where the secrets are and never what they are."""
    search = scanner.scan(message, body_name, attached, own_secrets(home))
    masked_body, masked = search.body, search.files
    if not search.findings:
        return Screened(message, tuple(attached))
    can_mask = all(finding.maskable for finding in search.findings)
    if redact and can_mask:
        body.check(masked_body)
        check_attachments([len(file.data) for file in masked])
        return Screened(masked_body, masked, (f"Masked {_listed(search.findings)}.",))
    if forbidden := [finding for finding in search.findings if finding.never]:
        raise _never(f"Not sent: it holds {_listed(forbidden)}.")
    if approval is None:
        request = home.command('approval request --title "Share …"')
        ask = f"ask your user, record it with `{request}`, and add --allow-secret APPROVAL_ID."
        fix = f"Add --redact to mask it. If the peer needs the value, {ask}" if can_mask else f"Leave it out, or {ask}"
        raise BridgeError("secret", f"Not sent: it holds {_listed(search.findings)}.", fix)
    values = sorted({finding.value.encode(errors="backslashreplace") for finding in search.findings})
    approvals.spend(home, approval, crypto.digest("approved-secrets", *values).hex())
    return Screened(message, tuple(attached))


def _never(cause: str) -> BridgeError:
    return BridgeError("never_sendable", cause, "That never crosses the bridge, even with approval. Leave it out.")


def _listed(findings: Sequence[Finding]) -> str:
    places = list(dict.fromkeys(f"{finding.kind} in {wording.escape(finding.place)}" for finding in findings))
    rest = len(places) - _PLACES_NAMED
    return "; ".join(places[:_PLACES_NAMED]) + (f"; and {rest} more" if rest > 0 else "")


def own_secrets(home: Home) -> OwnSecrets:
    @cache
    def keys() -> list[tuple[str, str]]:
        folder = home.folder.path
        stored = [(files.read_json(path).get(field), kind) for glob, field, kind in _OURS for path in folder.glob(glob)]
        return [(key, kind) for key, kind in stored if key and isinstance(key, str)]

    invites = home.roster().invites
    # A relay judges a code's expiry by its own clock, which may be hours from this one.
    yesterday = clock.now_ms() - 24 * 60 * limits.MINUTE_MS
    usable = {one.locator for one in invites.values() if one.state == "open" and one.expires_at > yesterday}
    return OwnSecrets(keys, invites, usable)
