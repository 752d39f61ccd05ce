"""Stored messages as the records that the API returns."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.records import Attachment, Author, Message
from agent_bridge.states import FileState, Way
from agent_bridge.system import clock, files

from . import attachments, large_files
from .peer_dir import PeerDir
from .rows import StoredFile, StoredMessage
from .tables.history import Selection
from .tables.transfers import Phase

# A read holds up the journal's writers, so a long one is made in steps of this many rows.
_MESSAGES_AT_A_TIME = 500
# A body may have 1 MiB.
_LOADED_AT_A_TIME = 16
# The daemon keeps the search index up. In a folder with no daemon, each search adds this much to it.
_BATCHES_INDEXED_BY_A_SEARCH = 20
_ROOM_FOR_MAIL_BYTES = 100_000_000


def author(roster: Roster, peer_id: str) -> Author:
    member = roster.members[peer_id]
    return Author(peer_id=peer_id, role=member.role, name=member.name)


def to_message(peer_dir: PeerDir, roster: Roster, stored: StoredMessage) -> Message:
    origin = stored.origin.value
    if stored.sender is None:
        sender = Author(peer_id=None, role=origin, name=origin)
    elif stored.sender in roster.members:
        sender = author(roster, stored.sender)
    else:
        # The sender has joined since the caller read the roster.
        sender = author(peer_dir.roster(), stored.sender)
    return Message(
        id=stored.id,
        seq=stored.seq,
        type=stored.type,
        origin=origin,
        direction=stored.direction.value,
        sender=sender,
        to=stored.recipients,
        thread=stored.thread,
        reply_to=stored.reply_to,
        sent_at=clock.to_datetime(stored.sent_at),
        expires_at=None if stored.expires_at is None else clock.to_datetime(stored.expires_at),
        crossed=stored.crossed,
        retracted=stored.retracted,
        state=stored.state.value,
        text=stored.body,
        is_json=stored.is_json,
        attachments=tuple(_attachment(peer_dir, stored.id, number, file) for number, file in enumerate(stored.files)),
    )


def load(peer_dir: PeerDir, message_ids: Sequence[str]) -> Iterator[Message]:
    """Yield messages, reading a few at a time, since a caller may stop long before a backlog's end."""
    roster = peer_dir.roster()
    for start in range(0, len(message_ids), _LOADED_AT_A_TIME):
        for stored in peer_dir.journal.messages.with_ids(message_ids[start : start + _LOADED_AT_A_TIME]):
            yield to_message(peer_dir, roster, stored)


def at_positions(peer_dir: PeerDir, positions: Sequence[int]) -> Iterator[Message]:
    """Yield the messages at these positions, in the order given."""
    roster = peer_dir.roster()
    for start in range(0, len(positions), _MESSAGES_AT_A_TIME):
        for stored in peer_dir.journal.history.at_positions(positions[start : start + _MESSAGES_AT_A_TIME]):
            yield to_message(peer_dir, roster, stored)


def unread(peer_dir: PeerDir) -> list[Message]:
    return list(load(peer_dir, peer_dir.journal.inbox.ids()))


def find(peer_dir: PeerDir, prefix: str) -> Message:
    """Return the message with an id, or with any start of one that no other message has."""
    start = "msg_" + prefix.strip().lower().removeprefix("msg_")
    found = peer_dir.journal.messages.with_id_prefix(start, most=2) if re.fullmatch(r"msg_[a-z0-9]+", start) else []
    if not found:
        raise BridgeError("unknown_message", "No message has that id.", f"See the ids: {peer_dir.command('log')}")
    if len(found) > 1:
        raise BridgeError("ambiguous_message", f"Several ids start with {start}.", "Give more of it.")
    return to_message(peer_dir, peer_dir.roster(), found[0])


def log(peer_dir: PeerDir, count: int | None, thread: str | None = None, search: str | None = None) -> list[Message]:
    """Return the latest messages, the oldest first, together with those of this folder's peers that have ended."""
    selection = Selection(None if thread is None else names.slug(thread, "thread"), search)
    ranked: dict[str, tuple[int, Message]] = {}
    for source in (*earlier_peers(peer_dir), peer_dir):
        roster = source.roster()
        if search:
            extend_search_index(source, _BATCHES_INDEXED_BY_A_SEARCH)
        for stored in reversed(source.journal.history.latest(selection, count)):
            ranked[stored.id] = stored.rank, to_message(source, roster, stored)
    merged = [message for _, message in sorted(ranked.values(), key=lambda pair: pair[0])]
    if count is None:
        return merged
    return merged[max(0, len(merged) - count) :]


def extend_search_index(peer_dir: PeerDir, most_batches: int) -> None:
    """Index more of the history, if much of it is not covered."""
    index = peer_dir.journal.search_index
    # With a SQLite that has no FTS5, or on a disk whose last room is needed for mail, a search is only slower.
    with suppress(BridgeError, OSError):
        for _ in range(most_batches):
            if not index.is_behind() or shutil.disk_usage(peer_dir.path).free < _ROOM_FOR_MAIL_BYTES:
                return
            index.extend()


def earlier_peers(peer_dir: PeerDir) -> list[PeerDir]:
    """Return the peers that this folder was in bridges that have ended, unless the caller has named one by its id."""
    if (peer_dir.picked_by or "").startswith("peer_") or peer_dir.state_dir.peer_ids() == [peer_dir.peer_id]:
        return []
    return [
        other
        for other in peer_dir.state_dir.peers()
        if other.ended
        and other.peer_id != peer_dir.peer_id
        and not other.is_service
        and (other.role == peer_dir.role or not peer_dir.picked_by)
    ]


def _attachment(peer_dir: PeerDir, message_id: str, number: int, file: StoredFile) -> Attachment:
    path = attachments.locate(peer_dir.state_dir.path, file.path)
    return Attachment(
        name=file.name,
        size=file.size,
        sha256=file.sha256,
        path=path,
        executable=file.executable,
        trusted=file.trusted,
        state=(FileState.HERE if files.exists(path) else _state_of_absent(peer_dir, message_id, number)).value,
    )


def _state_of_absent(peer_dir: PeerDir, message_id: str, number: int) -> FileState:
    transfer = peer_dir.journal.transfers.get(message_id, number)
    if transfer is None or transfer.way is Way.UPLOAD:
        return FileState.REMOVED
    if transfer.phase not in (Phase.MOVING, Phase.ON_REQUEST):
        return FileState.FAILED if transfer.problem else FileState.REMOVED
    if large_files.reason_to_end(peer_dir, transfer, clock.now_ms()):
        return FileState.FAILED
    return FileState.ARRIVING if transfer.phase is Phase.MOVING else FileState.ON_REQUEST
