"""A dry run of `send`: who would get the message, what would be masked, and the masked copies to read."""

import shutil
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

from . import attachments, repeats, sending
from .courier import Courier
from .folder import Home
from .guards import secrets
from .guards.scanner import Finding, Scan
from .records import Recipient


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
    warnings: list[str]


def make(courier: Courier, draft: sending.Draft) -> Preview:
    home = courier.home
    plan = sending.make_plan(courier, draft, dry_run=True)
    to = plan.draft.to
    warnings = list(sending.cautions(home, plan))
    if plan.outage:
        warnings.append(f"{plan.outage.message} The message would be saved for later.")
    if repeats.earlier_message(home.journal, plan.repeat_key):
        warnings.append("This is a repeat of a message that was saved earlier. No second one would be made.")
    return Preview(
        thread=plan.content.thread,
        recipients=[sending.recipient(courier, peer, "unsent") for peer in to],
        observers=list(home.roster().observers(home.peer_id, to)),
        is_reachable=plan.outage is None,
        findings=plan.verdict.scan.findings,
        is_masked=plan.verdict.is_masked,
        copies=_write_copies(home, plan.verdict.scan),
        refusal=plan.verdict.refusal,
        warnings=warnings,
    )


def _write_copies(home: Home, scan: Scan) -> list[Path]:
    folder = home.folder.path / "previews"
    # An earlier dry run's copies could be taken for this one's.
    shutil.rmtree(folder, ignore_errors=True)
    if not (scan.findings and secrets.can_mask(scan)):
        return []
    copies = {attachments.stored_name(number, file.name): file.data for number, file in enumerate(scan.files, 1)}
    if scan.body:
        copies = {"body.json" if body.is_json(scan.body) else "body.txt": scan.body.encode(), **copies}
    files.make_folder(folder)
    for name, data in copies.items():
        files.write(folder / name, data, durable=False)
    return [folder / name for name in copies]
