"""Keeping secrets out of what is sent. It stops accidents and persuasion, not an agent that encodes them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from agent_bridge.client import message_types
from agent_bridge.client.storage import layout
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.staging import Staged
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File
from agent_bridge.system import clock, files

from . import scanner
from .file_gate import never_sendable
from .scanner import Finding, OwnSecrets, Scan

# The state folder's own secrets: the files that hold one, its key in them, and what a refusal calls it.
_OWN_SECRET_FILES = (
    ("peers/*/keys.json", "secret", "this folder's private key"),
    ("gateway.json", "token", "this folder's private key"),
    ("relay/token.json", "token", "this folder's private key"),
    ("peers/*/callback-secret.json", "secret", "this folder's private key"),
    ("peers/*/dashboard.json", "token", "the dashboard's link"),
)
_PLACES_NAMED = 3


def search(
    peer_dir: PeerDir,
    body: str,
    body_name: str = "",
    attached: Sequence[File] = (),
    known: Iterable[str] = (),
    *,
    large: Mapping[int, Staged] | None = None,
    mask_large: bool = False,
) -> Scan:
    """Search one send for secrets, the bridge's own and any that are `known` included."""
    if large:
        return scanner.scan_with_large(body, body_name, attached, large, _own_secrets(peer_dir), known, mask=mask_large)
    return scanner.scan(body, body_name, attached, _own_secrets(peer_dir), known)


def refuse_any(scan: Scan, fix: str) -> None:
    """Raise if anything was found, for text that can be neither masked nor approved."""
    refuse_forbidden(scan)
    if scan.findings:
        raise refusal(scan.findings, fix)


def refuse_in_labels(peer_dir: PeerDir, labels: Iterable[str | None]) -> None:
    """Raise if a type, thread or tag holds a secret. Give them as typed, since a slug has lost its capitals."""
    # The built-in types are this program's own words.
    for label in [label for label in labels if label and not message_types.is_built_in(label)]:
        scan = search(peer_dir, label)
        found = tuple(finding._replace(place="a type, thread or tag") for finding in scan.findings)
        refuse_any(scan._replace(findings=found), "Use another name.")


def masked(peer_dir: PeerDir, text: str, known: Iterable[str] = ()) -> str:
    """Return the text with every secret masked, for when nobody is there to approve one. Raises if that cannot be."""
    scan = search(peer_dir, text, known=known)
    if not can_mask(scan):
        refuse_any(scan, "Leave it out.")
    return scan.body


def can_mask(scan: Scan) -> bool:
    return all(finding.maskable for finding in scan.findings)


def refuse_forbidden(scan: Scan) -> None:
    """Raise if it holds something that no approval lets go."""
    if forbidden := [finding for finding in scan.findings if finding.never]:
        raise never_sendable(f"Not sent: it holds {listed(forbidden)}.")


def refusal(findings: Sequence[Finding], fix: str) -> BridgeError:
    """Return an error that names where the secrets are, and never what they are."""
    # What cannot be masked comes first, since that is what the sender has to take out.
    ordered = sorted(findings, key=lambda finding: finding.maskable)
    return BridgeError("secret", f"Not sent: it holds {listed(ordered)}.", fix)


def listed(findings: Sequence[Finding]) -> str:
    """Return the kinds and places of the first few findings, in words."""
    places = list(dict.fromkeys(f"{finding.kind} in {wording.escape(finding.place)}" for finding in findings))
    rest = len(places) - _PLACES_NAMED
    return "; ".join(places[:_PLACES_NAMED]) + (f"; and {rest} more" if rest > 0 else "")


def keys_in(state_folder: Path) -> list[tuple[str, str]]:
    """Return each key and token that a state folder holds, with what a refusal calls it."""
    found = []
    for pattern, field, kind in _OWN_SECRET_FILES:
        for path in state_folder.glob(pattern):
            key = files.read_json(path).get(field)
            if key and isinstance(key, str):
                found.append((key, kind))
    return found


def _own_secrets(peer_dir: PeerDir) -> OwnSecrets:
    """Return this folder's keys and pairing codes for the scanner. The keys are read only if it asks for them."""
    keys = cache(lambda: keys_in(peer_dir.state_dir.path))
    invites = peer_dir.roster().invites
    # A relay judges a code's expiry by its own clock, which may be hours from this one.
    yesterday = clock.now_ms() - 24 * 60 * limits.MINUTE_MS
    usable = {one.locator for one in invites.values() if one.state == "open" and one.expires_at > yesterday}
    held = layout.held_locators(peer_dir.state_dir.path)
    return OwnSecrets(keys, invites.keys() | held, usable | held)
