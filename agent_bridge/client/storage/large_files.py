"""Large files on this machine: sealing those that go, and making a place for those that come."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from agent_bridge.presentation import wording
from agent_bridge.protocol import blobs, limits
from agent_bridge.protocol.blobs import Blob
from agent_bridge.protocol.message import Content, File
from agent_bridge.states import Direction, Ending, Way
from agent_bridge.system import clock, files

from . import attachments, staging
from .executables import is_executable
from .peer_dir import PeerDir
from .rows import StoredFile, StoredMessage
from .staging import Staged
from .tables.transfers import Phase, StoredTransfer

_NOTE_NAME = "large-file-not-received.txt"


class SealedFile(NamedTuple):
    blob: Blob
    plain: Path
    chunks: Path
    """Both are in staging until the message is saved."""


def work_file(peer_dir: PeerDir, transfer: StoredTransfer) -> Path:
    """Return where an upload's sealed chunks are, or what has come of a download."""
    return peer_dir.transfers_folder / f"{transfer.message}-{transfer.blob.file}"


def lock_file(peer_dir: PeerDir, transfer: StoredTransfer) -> Path:
    """Return the file that a process locks while it moves a transfer's chunks."""
    return work_file(peer_dir, transfer).with_suffix(".lock")


def seal(content: Content, large: Mapping[int, Staged]) -> tuple[Content, list[SealedFile]]:
    """Encrypt the large files, and return the message that lists them, with a note in the place of each."""
    sealed = [_seal_one(number, content.files[number].name, staged) for number, staged in large.items()]
    notes = {one.blob.file: _note_for_old_peers(one.blob) for one in sealed}
    attached = tuple(notes.get(number, file) for number, file in enumerate(content.files))
    return content._replace(files=attached, blobs=tuple(one.blob for one in sealed)), sealed


def keep_for_upload(peer_dir: PeerDir, message_id: str, sealed: list[SealedFile]) -> None:
    """Move sealed files out of staging. Call it in the transaction that saves their message."""
    register(peer_dir, message_id, [one.blob for one in sealed])
    for one in sealed:
        transfer = peer_dir.journal.transfers.get(message_id, one.blob.file)
        assert transfer
        files.make_folder(peer_dir.transfers_folder)
        files.move(one.chunks, work_file(peer_dir, transfer))
        put_in_place(peer_dir, transfer, one.plain)


def register(peer_dir: PeerDir, message_id: str, listed: Sequence[Blob]) -> None:
    """Give each large file of a stored message its transfer, and its place among the attachments."""
    message = peer_dir.journal.messages.get(message_id)
    assert message and message.sender
    way = Way.UPLOAD if message.direction is Direction.OUT else Way.DOWNLOAD
    stored = list(message.files)
    for blob in listed:
        path = attachments.free_place(peer_dir.state_dir.path, message.id, blob.file + 1, blob.name)
        executable = is_executable(File(blob.name, b""))
        trusted = stored[blob.file].trusted and not executable
        stored[blob.file] = StoredFile(blob.name, blob.size, blob.sha256, path, executable, trusted)
        is_wanted = way is Way.UPLOAD or _comes_by_itself(peer_dir, message, blob)
        phase = Phase.MOVING if is_wanted else Phase.ON_REQUEST
        expires_at = min(message.sent_at, message.stored_at) + limits.BLOB_LIFE_MS
        peer_dir.journal.transfers.add(StoredTransfer(message.id, way, message.sender, blob, path, phase, expires_at))
    peer_dir.journal.messages.set_files(message.id, stored)


def put_in_place(peer_dir: PeerDir, transfer: StoredTransfer, whole: Path) -> None:
    """Move a whole file to its attachment's path, and mark it if its content shows that it is a program."""
    with files.writing(whole), whole.open("rb") as file:
        executable = is_executable(File(transfer.blob.name, file.read(16)))
    with peer_dir.journal.transaction():
        message = peer_dir.journal.messages.get(transfer.message)
        if message and executable:
            stored = list(message.files)
            stored[transfer.blob.file] = stored[transfer.blob.file]._replace(executable=True, trusted=False)
            peer_dir.journal.messages.set_files(message.id, stored)
    target = peer_dir.state_dir.path / transfer.path
    files.make_folder(target.parent.parent)
    files.make_folder(target.parent)
    files.move(whole, target)


def reason_to_end(peer_dir: PeerDir, transfer: StoredTransfer, now: int) -> str | None:
    """Return why the relay can no longer have a transfer's file for this peer, if that is so."""
    if peer_dir.ended not in (None, Ending.CLOSED) or peer_dir.relay_has_stopped():
        return "this peer is no longer in the bridge"
    return "the relay keeps a file for only 7 days" if now > transfer.expires_at else None


def sweep(peer_dir: PeerDir) -> None:
    """End the transfers that cannot go on, and delete their copies and what killed processes have left."""
    staging.sweep(peer_dir.staging_folder)
    if not (peer_dir.transfers_folder.exists() or peer_dir.journal.transfers.unfinished()):
        return
    with peer_dir.journal.transaction():
        for transfer in peer_dir.journal.transfers.unfinished():
            _end_if_hopeless(peer_dir, transfer)
        in_use = {work_file(peer_dir, transfer).name for transfer in peer_dir.journal.transfers.unfinished()}
        for path in peer_dir.transfers_folder.glob("*"):
            if path.stem not in in_use:
                files.remove(path)


def _end_if_hopeless(peer_dir: PeerDir, transfer: StoredTransfer) -> None:
    transfers = peer_dir.journal.transfers
    reason = reason_to_end(peer_dir, transfer, clock.now_ms())
    if transfer.phase is Phase.RELAYED and (reason or peer_dir.ended):
        transfers.set_phase(transfer, Phase.OVER)
    elif reason and transfer.phase is Phase.RELEASING:
        transfers.set_phase(transfer, Phase.OVER, transfer.problem)
    elif reason and (peer_dir.ended or transfer.phase is Phase.ON_REQUEST):
        # In a bridge that goes on, a moving file is left to its runner, which tells the agent.
        transfers.set_phase(transfer, Phase.OVER, reason)


def _comes_by_itself(peer_dir: PeerDir, message: StoredMessage, blob: Blob) -> bool:
    """A service that only observes, such as the coordinator, has no use for a file."""
    is_of_use = message.direction is Direction.IN or not peer_dir.is_service
    return is_of_use and blob.size <= limits.AUTOMATIC_BLOB_BYTES


def _seal_one(number: int, name: str, staged: Staged) -> SealedFile:
    files.require_room(staged.staging.folder, staged.size)
    key = os.urandom(blobs.KEY_BYTES)
    cipher = blobs.ChunkCipher(key, staged.size)
    digest = hashlib.sha256()
    path = staged.staging.new_path()
    with staging.creating(path) as target, staged.path.open("r+b") as source, ThreadPoolExecutor(2) as helpers:
        # The sender keeps the plain copy as its own attachment.
        syncing = helpers.submit(os.fsync, source.fileno())
        writer = files.SyncingWriter(target)
        for index in range(blobs.chunk_count(staged.size)):
            chunk = cipher.seal(index, source.read(limits.CHUNK_BYTES))
            hashing = helpers.submit(digest.update, chunk)
            writer.write(chunk)
            hashing.result()
        writer.finish()
        syncing.result()
    return SealedFile(Blob(number, name, staged.size, staged.sha256, key, digest.hexdigest()), staged.path, path)


def _note_for_old_peers(blob: Blob) -> File:
    text = (
        f"{wording.quote(blob.name)} ({wording.size(blob.size)}) is too large for this version of agent-bridge."
        " Upgrade it within 7 days, and run `agent-bridge fetch` with the id of this message.\n"
    )
    return File(_NOTE_NAME, text.encode())
