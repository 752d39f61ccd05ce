"""Reading the files and folders of one send: into memory what fits in an envelope, and the rest into staging."""

import os
import stat
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import IO, NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.staging import Staging
from agent_bridge.config import input_files
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File, check_attachments

from . import file_gate
from .file_gate import Source

_MOST_FOLDER_ENTRIES = 20_000
# Each large file leaves a short note in the envelope.
_NOTES_BYTES = 64 * limits.KIB
# The guards unpack an envelope's archives in memory, so a larger folder is a large file however well it compresses.
_LARGEST_FOLDER_IN_MEMORY = 16 * limits.MIB
_COMPRESSED_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp4", ".mov", ".webm", ".zip", ".gz", ".apk", ".ipa")
_PATHS_NAMED = 3


class _Listing(NamedTuple):
    """What a folder holds."""

    entries: list[Path]
    size: int
    left_out: list[Path]
    """Pipes, sockets and devices, which have no content to send."""


def read(peer_dir: PeerDir, paths: Sequence[Path]) -> tuple[tuple[File, ...], tuple[Source, ...]]:
    """Return the attachments, and where each came from. A large one is empty, and its source has the copy."""
    check_attachments([0] * len(paths))
    sources = [file_gate.admit(peer_dir, path) for path in paths]
    sizes = [_size_of(path, source.path) for path, source in zip(paths, sources, strict=True)]
    names = [_name_of(path, source.path) for path, source in zip(paths, sources, strict=True)]
    for number, (path, source) in enumerate(zip(paths, sources, strict=True)):
        named = source.path if source.path.is_dir() else path
        sources[number] = source._replace(warnings=_renaming_warnings([Path(named.name)]))
    with ExitStack() as cleanup:
        staging = cache(lambda: cleanup.enter_context(closing(Staging(peer_dir.staging_folder))))
        for number, source in enumerate(sources):
            if source.path.is_dir():
                sources[number], sizes[number] = _packed(source, staging())
        small = _those_that_fit(sizes)
        for number, (path, source) in enumerate(zip(paths, sources, strict=True)):
            with input_files.reading(path), (source.staged or source).path.open("rb") as file:
                if number in small:
                    # Some files, as under /proc, do not know their size.
                    sources[number] = source._replace(content=file.read(sizes[number] or limits.MIB), staged=None)
                elif source.staged is None:
                    sources[number] = source._replace(staged=staging().copy(partial(_read, path, file), sizes[number]))
        if len(small) < len(sources):
            cleanup.pop_all()
    return tuple(File(name, source.content) for name, source in zip(names, sources, strict=True)), tuple(sources)


def require_within_limit(name: str, size: int) -> None:
    if size > limits.BLOB_BYTES:
        cause = f"{wording.escape(name)} has {size:,} bytes, over the limit of 1 GiB for one file or folder."
        raise BridgeError("files_too_large", cause, "Cut it to the part that matters, or split it.")


def _read(path: Path, file: IO[bytes], size: int) -> bytes:
    with input_files.reading(path):
        return file.read(size)


def _size_of(given: Path, real: Path) -> int:
    with input_files.reading(given):
        status = real.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise _not_a_file(given)
    require_within_limit(str(given), status.st_size)
    return status.st_size


def _those_that_fit(sizes: Sequence[int]) -> set[int]:
    """Return the places of the files that go in the envelope: all of them if they fit, and else the smallest."""
    room = limits.ATTACHMENT_BYTES - (_NOTES_BYTES if sum(sizes) > limits.ATTACHMENT_BYTES else 0)
    chosen = set()
    for number in sorted(range(len(sizes)), key=sizes.__getitem__):
        room -= sizes[number]
        if room >= 0:
            chosen.add(number)
    return chosen


def _name_of(given: Path, real: Path) -> str:
    return f"{input_files.file_name(real)[:250]}.zip" if real.is_dir() else input_files.file_name(given)


def _packed(folder: Source, staging: Staging) -> tuple[Source, int]:
    """Return a folder with its zip, and the size that decides whether that goes in the envelope."""
    listing = _list(folder.path)
    packed = staging.write(partial(_pack, folder.path, listing.entries))
    size = listing.size if listing.size > _LARGEST_FOLDER_IN_MEMORY else packed.size
    warnings = [
        *folder.warnings,
        *_renaming_warnings([path.relative_to(folder.path.parent) for path in listing.entries]),
    ]
    if listing.left_out:
        left_out = _listed([path.relative_to(folder.path.parent) for path in listing.left_out])
        warnings.append(f"Left out, since a pipe, a socket or a device cannot be sent: {left_out}.")
    return folder._replace(staged=packed, given_name=folder.path.name, warnings=tuple(warnings)), size


def _renaming_warnings(paths: Sequence[Path]) -> tuple[str, ...]:
    """Return a warning if any of these has a name that cannot go as it is."""
    renamed = [path for path in paths if input_files.file_name(path) != path.name]
    return (f"A name that is not UTF-8 goes with ? for each bad byte: {_listed(renamed)}.",) if renamed else ()


def _listed(paths: Sequence[Path]) -> str:
    named = ", ".join(wording.escape(_as_sent(path)) for path in paths[:_PATHS_NAMED])
    rest = len(paths) - _PATHS_NAMED
    return f"{named} and {rest:,} more" if rest > 0 else named


def _as_sent(path: Path) -> str:
    return path.as_posix().encode(errors="replace").decode()


def _pack(folder: Path, entries: Sequence[Path], target: IO[bytes]) -> None:
    """Write a folder as a zip. A link goes as a link, so nothing from outside the folder does."""
    taken: set[str] = set()
    with zipfile.ZipFile(target, "w", compresslevel=1, strict_timestamps=False) as archive:
        for path in entries:
            name = _as_sent(path.relative_to(folder.parent))
            # Names that differ only in their bad bytes would overwrite each other when the zip is unpacked.
            while name in taken:
                name += f".{len(taken)}"
            taken.add(name)
            if path.is_symlink():
                link = zipfile.ZipInfo(name)
                link.external_attr = (stat.S_IFLNK | 0o777) << 16
                archive.writestr(link, os.fsencode(path.readlink()))
                continue
            is_compressed = name.lower().endswith(_COMPRESSED_ENDINGS)
            archive.write(path, name, zipfile.ZIP_STORED if is_compressed else zipfile.ZIP_DEFLATED)
    require_within_limit(str(folder), target.tell())


def _list(folder: Path) -> _Listing:
    """Return what a folder holds, or raise if any of it cannot or may not go."""
    entries = []
    left_out = []
    size = 0
    for count, path in enumerate(_walk(folder), 1):
        if count > _MOST_FOLDER_ENTRIES:
            cause = f"{wording.escape(str(folder))} holds more than {_MOST_FOLDER_ENTRIES:,} files."
            raise BridgeError("too_many_files", cause, "Attach the folder inside it that matters.")
        file_gate.refuse_in_folder(path)
        with input_files.reading(path):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode):
                # A file that cannot be read is named here, and is not taken for a failure to write the zip.
                path.open("rb").close()
                size += status.st_size
            elif not (stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                left_out.append(path)
                continue
        entries.append(path)
    if left_out and not entries:
        raise _not_a_file(left_out[0])
    if not entries:
        fix = "Leave it out, or first run the step that writes its files."
        raise BridgeError("empty_folder", f"The folder {wording.escape(str(folder))} is empty.", fix)
    require_within_limit(str(folder), size)
    return _Listing(entries, size, left_out)


def _walk(folder: Path) -> Iterator[Path]:
    waiting = [folder]
    while waiting:
        current = waiting.pop()
        with input_files.reading(current):
            children = sorted(current.iterdir())
        yield from children
        waiting += [child for child in children if not child.is_symlink() and child.is_dir()]


def _not_a_file(path: Path) -> BridgeError:
    cause = f"{wording.escape(str(path))} is not a regular file or a folder."
    return BridgeError("not_a_file", cause, "Leave it out, or save its content in a file.")
