"""The files that a runner leaves for its caller: clearing each with the guards, and sending those that passed.

They are cleared and copied before the run is recorded as done, so a crash before the reply loses none.
"""

import hashlib
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.guards import payload, screening, secrets
from agent_bridge.client.guards.payload import Payload
from agent_bridge.client.guards.screening import Cleared, Outgoing
from agent_bridge.client.storage.executables import is_executable
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content, File
from agent_bridge.records import Attachment
from agent_bridge.system import files

# Up to this size, a file reaches its reader without being asked for.
MOST_BYTES = limits.AUTOMATIC_BLOB_BYTES
_MAGIC_BYTES = 16
_MOST_NAMED = 5
_NAME_CHARACTERS = 80
_REASONS = {
    "never_sendable": "it is, or holds, something that is never sent",
    "empty_folder": "it is an empty folder",
    "not_a_file": "it is not a regular file",
    "too_many_files": "it holds too many files",
    "files_too_large": "it is too large",
    "cannot_read": "it cannot be read",
    "disk_full": "the agent's disk is full",
}


class Collected(NamedTuple):
    paths: list[Path]
    """The copies, as they may be sent."""
    originals: list[Path]
    notes: list[str]
    """What the caller has to know: which files were masked, and which refused."""


class _Refused(Exception):
    """Its text is the reason."""


def collect(peer_dir: PeerDir, out: Path, kept: Path, known_secrets: Collection[str]) -> Collected:
    """Copy into `kept` what the guards clear of the files and folders in `out`, with their secrets masked."""
    paths: list[Path] = []
    originals = []
    masked = []
    refused = []
    for entry in sorted(out.iterdir()) if out.is_dir() and not out.is_symlink() else ():
        name = wording.quote(wording.cut(entry.name.encode(errors="replace").decode(), _NAME_CHARACTERS))
        try:
            path, is_masked = _keep(peer_dir, entry, kept, paths, known_secrets)
        except _Refused as reason:
            refused.append(f"{name} ({reason})")
        except BridgeError as error:
            refused.append(f"{name} ({_REASONS.get(error.code, error.code)})")
        else:
            paths.append(path)
            originals.append(entry)
            masked += [name] if is_masked else []
    if paths:
        files.write_json(_digests_file(kept), {path.name: _sha256(path) for path in paths})
    notes = [f"Secrets are masked in {_listed(masked)}."] if masked else []
    notes += [f"Not returned, and kept on the agent's machine: {_listed(refused)}."] if refused else []
    return Collected(paths, originals, notes)


def cleared_with(peer_dir: PeerDir, content: Content, to: Sequence[str], paths: Sequence[Path]) -> Cleared:
    """Return a message with a run's files, as the outbox takes it. Raises if they are gone, or the guards refuse."""
    read = payload.read(peer_dir, paths=paths)
    # A second search of a large file would keep the agent's main loop from all its other work for a minute.
    searched = list(files.read_json(_digests_file(paths[0].parent)).values())
    outgoing = Outgoing(content._replace(files=read.files), to, origins=read.origins, redact=True, searched=searched)
    return screening.screen(peer_dir, outgoing).cleared()


def as_attachments(paths: Sequence[Path]) -> tuple[Attachment, ...]:
    """Return a run's files for a caller on the same machine, to whom no message takes them."""
    return tuple(map(_as_attachment, paths))


def _as_attachment(path: Path) -> Attachment:
    with path.open("rb") as file:
        executable = is_executable(File(path.name, file.read(_MAGIC_BYTES)))
    size = path.stat().st_size
    return Attachment(
        name=path.name, size=size, sha256=_sha256(path), path=path, executable=executable, trusted=not executable
    )


def not_sent(paths: Sequence[Path], error: BridgeError) -> str:
    """Return the note for files that were cleared at the end of their run, and could not be sent after all."""
    names = [wording.quote(wording.cut(path.name, _NAME_CHARACTERS)) for path in paths]
    return f"Not returned ({error.code}): {_listed(names)}."


def _keep(
    peer_dir: PeerDir, entry: Path, kept: Path, earlier: Sequence[Path], known_secrets: Collection[str]
) -> tuple[Path, bool]:
    """Copy one file or folder, and return the copy and whether anything in it was masked."""
    room = MOST_BYTES - sum(path.stat().st_size for path in earlier)
    too_large = _Refused(f"an answer's files have at most {wording.size(MOST_BYTES)}")
    if entry.is_symlink():
        raise _Refused("it is a link")
    if len(earlier) >= limits.ATTACHMENT_COUNT:
        raise _Refused(f"an answer has at most {limits.ATTACHMENT_COUNT} files")
    if entry.is_file() and entry.stat().st_size > room:
        raise too_large
    read = payload.read(peer_dir, paths=[entry])
    try:
        if _size(read) > room:
            raise too_large
        scan = secrets.search(peer_dir, "", "", read.files, known_secrets, large=read.origins.large, mask_large=True)
        if not secrets.can_mask(scan):
            kind = next(finding.kind for finding in scan.findings if not finding.maskable)
            raise _Refused(f"it holds {kind}, which cannot be masked")
        path = files.make_folder(kept, parents=True) / scan.files[0].name
        if path.exists():
            raise _Refused("another file has its name")
        if scan.large:
            with files.writing(path), scan.large[0].path.open("rb") as source, path.open("wb") as target:
                writer = files.SyncingWriter(target)
                shutil.copyfileobj(source, writer)
                writer.finish()
            files.sync_folder(kept)
        else:
            files.write(path, scan.files[0].data)
    finally:
        read.origins.discard_copies()
    return path, bool(scan.findings)


def _digests_file(kept: Path) -> Path:
    return kept.with_suffix(".json")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _size(read: Payload) -> int:
    return sum(len(file.data) for file in read.files) + sum(staged.size for staged in read.origins.large.values())


def _listed(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
