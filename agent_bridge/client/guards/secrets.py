"""Keeping secrets out of what is sent. It stops accidents and persuasion, not an agent that encodes them."""

from collections.abc import Iterable, Sequence
from functools import cache

from agent_bridge.client import layout, wording
from agent_bridge.client.folder import Home
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File
from agent_bridge.system import clock, files

from . import scanner
from .file_gate import never_sendable
from .scanner import Finding, OwnSecrets, Scan

_OURS = (
    ("peers/*/keys.json", "secret", "this folder's private key"),
    ("gateway.json", "token", "this folder's private key"),
    ("relay/token.json", "token", "this folder's private key"),
    ("peers/*/callback-secret.json", "secret", "this folder's private key"),
    ("peers/*/dashboard.json", "token", "the dashboard's link"),
)
_PLACES_NAMED = 3


def search(home: Home, body: str, body_name: str = "", attached: Sequence[File] = ()) -> Scan:
    """Search one send for secrets, the bridge's own included."""
    return scanner.scan(body, body_name, attached, _own_secrets(home))


def refuse_any(scan: Scan, fix: str) -> None:
    """Raise if anything was found, for text that can be neither masked nor approved."""
    refuse_forbidden(scan)
    if scan.findings:
        raise refusal(scan.findings, fix)


def refuse_in_labels(home: Home, labels: Iterable[str | None]) -> None:
    """Raise if a type, thread or tag holds a secret. Give them as typed, since a slug has lost its capitals."""
    for label in filter(None, labels):
        scan = search(home, label)
        found = tuple(finding._replace(place="a type, thread or tag") for finding in scan.findings)
        refuse_any(scan._replace(findings=found), "Use another name.")


def masked(home: Home, text: str) -> str:
    """Return the text with every secret masked, for when nobody is there to approve one. Raises if that cannot be."""
    scan = search(home, text)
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
    places = list(dict.fromkeys(f"{finding.kind} in {wording.escape(finding.place)}" for finding in findings))
    rest = len(places) - _PLACES_NAMED
    return "; ".join(places[:_PLACES_NAMED]) + (f"; and {rest} more" if rest > 0 else "")


def _own_secrets(home: Home) -> OwnSecrets:
    @cache
    def keys() -> list[tuple[str, str]]:
        folder = home.folder.path
        stored = [(files.read_json(path).get(field), kind) for glob, field, kind in _OURS for path in folder.glob(glob)]
        return [(key, kind) for key, kind in stored if key and isinstance(key, str)]

    invites = home.roster().invites
    # A relay judges a code's expiry by its own clock, which may be hours from this one.
    yesterday = clock.now_ms() - 24 * 60 * limits.MINUTE_MS
    usable = {one.locator for one in invites.values() if one.state == "open" and one.expires_at > yesterday}
    held = layout.held_locators(home.folder.path)
    return OwnSecrets(keys, invites.keys() | held, usable | held)
