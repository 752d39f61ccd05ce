"""What a coordinator announces, and how each peer takes that in.

Every peer keeps the open findings, and so drops an alert that it has had already, even from another coordinator.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage, Visibility
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.encoding import PEER_ID, Fields, dump
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.settings import ANNOUNCEMENTS, TaskSettings
from agent_bridge.tasks.store import CoordinatorStore, StoredFinding

from . import dismissals


class Kind(StrEnum):
    ALERT = "alert"
    """A new finding that is to wake someone."""
    INFO = "info"
    """Any other new finding."""
    CLEARED = "cleared"
    """A finding is no longer so."""
    ONLINE = "online"
    OFFLINE = "offline"
    REPORT = "cluster_health"
    """All the open findings, and the state of each peer."""


_KIND = re.compile("|".join(Kind))


class PeerReport(NamedTuple):
    id: str
    state: str
    """A `PeerHealthState`, or one that only a later version knows."""
    open: int
    """How many open tasks it has."""


class Report(NamedTuple):
    """A coordinator's regular report, without its findings. Times are in milliseconds."""

    at: int
    """When it was made, by this machine's clock."""
    every: int
    peers: Sequence[PeerReport]


def post(outbox: Outbox, kind: Kind, text: str, now: int, tell: Sequence[str], **fields: object) -> None:
    """Queue an announcement for the peers that have a person, and for other coordinators.

    It is mail for the peers in `tell`, and only history for the rest.
    """
    peer_dir = outbox.peer_dir
    others = [member for member in peer_dir.roster().present if member.id != peer_dir.peer_id]
    to = [member.id for member in others if not member.service or is_appointed(peer_dir, member)]
    body = dump({"kind": kind, "text": text, "tell": tell, **fields}).decode()
    with peer_dir.journal.transaction():
        outbox.queue(program_message(Content(ANNOUNCEMENTS, body, now, hidden=True), to))
        follow(peer_dir)


def last_report(peer_dir: PeerDir) -> Report | None:
    stored = json.loads(TaskSettings(peer_dir).last_health or "{}")
    if not stored:
        return None
    return Report(stored["at"], stored["every"], [PeerReport(*peer) for peer in stored["peers"]])


def follow(peer_dir: PeerDir, most: int = -1) -> None:
    """Take in every new announcement, or only the first `most`."""
    journal = peer_dir.journal
    settings = TaskSettings(peer_dir)
    with journal.transaction():
        for message in journal.messages.hidden_after(ANNOUNCEMENTS, settings.announcements_position, most):
            settings.announcements_position = message.position
            sender = peer_dir.roster().members[str(message.sender)]
            if is_appointed(peer_dir, sender) and not sender.kicked:
                with suppress(Invalid):
                    _take(peer_dir, message, sender.id)


def _take(peer_dir: PeerDir, message: StoredMessage, sender: str) -> None:
    fields = Fields.parse(message.body.encode())
    kind = Kind(fields.text("kind", _KIND))
    text = fields.text("text")
    told = fields.texts("tell", PEER_ID)
    store = CoordinatorStore(peer_dir)
    is_news = True
    match kind:
        case Kind.ALERT | Kind.INFO:
            is_news = store.save_finding(_read_finding(fields.nested("finding")))
        case Kind.CLEARED:
            is_news = store.remove_finding(fields.text("key"))
            dismissals.forget(peer_dir, fields.text("key"))
        case Kind.REPORT:
            _save_report(peer_dir, message, fields)
        case Kind.ONLINE | Kind.OFFLINE:
            TaskSettings(peer_dir).set_said_offline(sender, kind is Kind.OFFLINE)
            TaskSettings(peer_dir).schedule_due_at = fields.optional_integer("next_due", limits.LATEST_MS)
    if kind in (Kind.REPORT, Kind.ONLINE):
        TaskSettings(peer_dir).retried_kinds = " ".join(fields.texts("retries", names.SLUG))
    if not is_news:
        return
    content = Content(Kind.INFO if kind is Kind.CLEARED else kind, text, message.sent_at)
    recipient = told[0] if told else peer_dir.peer_id
    visibility = _visibility(kind, is_told=peer_dir.peer_id in told)
    peer_dir.journal.messages.add_derived(message.id, content, sender, recipient, visibility)


def _save_report(peer_dir: PeerDir, message: StoredMessage, fields: Fields) -> None:
    findings = [_read_finding(finding) for finding in fields.objects("findings")]
    peers = [
        PeerReport(peer.text("id", PEER_ID), peer.text("state", names.SLUG), peer.integer("open"))
        for peer in fields.objects("peers")
    ]
    report = Report(min(message.sent_at, message.stored_at), fields.integer("every"), peers)
    TaskSettings(peer_dir).last_health = json.dumps(report._asdict())
    CoordinatorStore(peer_dir).replace_findings(findings)


def _read_finding(fields: Fields) -> StoredFinding:
    return StoredFinding(
        key=fields.text("key"),
        condition=fields.text("condition", names.SLUG),
        alert=fields.flag("alert"),
        text=fields.text("text"),
        since=fields.integer("since", limits.LATEST_MS),
    )


def _visibility(kind: Kind, *, is_told: bool) -> Visibility:
    if not is_told:
        return Visibility.LOG
    return Visibility.WAKE if kind is Kind.ALERT else Visibility.QUIET
