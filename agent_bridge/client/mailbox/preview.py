"""A dry run of `send`: who would get the message, what would be masked, and the masked copies to read."""

import shutil
from pathlib import Path
from typing import NamedTuple

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.guards import secrets
from agent_bridge.client.guards.scanner import Finding, Scan
from agent_bridge.client.storage import attachments
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Recipient
from agent_bridge.system import files

from . import planning, repeats, status
from .drafts import Draft
from .planning import Plan


class Preview(NamedTuple):
    thread: str | None
    recipients: list[Recipient]
    observers: list[str]
    """The ids of the peers that would get a silent copy."""
    is_reachable: bool
    findings: tuple[Finding, ...]
    is_masked: bool
    copies: list[Path]
    """The body and each file as `--redact` would send them. Empty if nothing is found, or not all can be masked."""
    refusal: BridgeError | None
    cautions: list[Caution]


def make(engine: SyncEngine, draft: Draft) -> Preview:
    try:
        return _make(engine, draft)
    finally:
        draft.origins.discard_copies()


def _make(engine: SyncEngine, draft: Draft) -> Preview:
    peer_dir = engine.peer_dir
    plan = planning.make(engine, draft, dry_run=True)
    to = plan.outgoing.to
    outcome = plan.screening.outcome
    return Preview(
        thread=plan.outgoing.content.thread,
        recipients=[status.recipient(engine, peer, "unsent") for peer in to],
        observers=list(peer_dir.roster().observers(peer_dir.peer_id, to)),
        is_reachable=plan.outage is None,
        findings=plan.screening.findings,
        is_masked=plan.screening.is_masked,
        copies=_write_copies(peer_dir, plan.screening.scan, has_masked_large=draft.redact),
        refusal=outcome if isinstance(outcome, BridgeError) else None,
        cautions=_cautions(peer_dir, plan),
    )


def _cautions(peer_dir: PeerDir, plan: Plan) -> list[Caution]:
    cautions = list(planning.cautions(peer_dir, plan))
    if plan.outage:
        cautions.append(Caution(CautionKind.OUTAGE, f"{plan.outage.message} The message would be saved for later."))
    cleared = plan.screening.outcome
    if isinstance(cleared, BridgeError):
        return cautions
    if repeats.earlier_message(peer_dir.journal, repeats.key_of(cleared)):
        text = "This is a repeat of a message that was saved earlier. No second one would be made."
        cautions.append(Caution(CautionKind.REPEAT, text))
    return cautions


def _write_copies(peer_dir: PeerDir, scan: Scan | None, *, has_masked_large: bool) -> list[Path]:
    folder = peer_dir.state_dir.path / "previews"
    # An earlier dry run's copies could be taken for this one's.
    shutil.rmtree(folder, ignore_errors=True)
    if not (scan and scan.findings and secrets.can_mask(scan)):
        return []
    files.make_folder(folder)
    copies = []
    if scan.body:
        copies.append(folder / ("body.json" if body.is_json(scan.body) else "body.txt"))
        files.write(copies[-1], scan.body.encode(), durable=False)
    for number, file in enumerate(scan.files):
        path = folder / attachments.stored_name(number + 1, file.name)
        if number not in scan.large:
            files.write(path, file.data, durable=False)
        elif has_masked_large:
            files.move(scan.large[number].path, path)
        else:
            continue
        copies.append(path)
    return copies
