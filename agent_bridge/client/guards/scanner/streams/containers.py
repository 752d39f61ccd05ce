"""Archives of any size, read and rebuilt one member at a time."""

import bz2
import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING

from agent_bridge.protocol.limits import MIB

from ..archives import DAMAGED, Unsearchable
from ..archives.zip import ENCRYPTED, LOCAL_HEADER, renamed

if TYPE_CHECKING:
    from .walk import Pass

Stream = IO[bytes]

_LONGEST_DATA_DESCRIPTOR = 24
_END_RECORD_BYTES = 22
_LONGEST_ZIP_END = 66_000
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, struct.error)
# By its first byte: how a compressed file is opened for reading, and for writing.
_COMPRESSED: dict[bytes, tuple[Callable[[Stream], io.BufferedIOBase], Callable[[Stream], io.BufferedIOBase]]] = {
    b"\x1f": (lambda file: gzip.GzipFile(fileobj=file, mode="rb"), lambda file: gzip.GzipFile("", "wb", 6, file, 0)),
    b"B": (bz2.BZ2File, lambda file: bz2.BZ2File(file, "wb")),
    b"\xfd": (lzma.LZMAFile, partial(lzma.LZMAFile, mode="wb", preset=1)),
}


@contextmanager
def damage_as_unsearchable() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, OverflowError, ValueError) as error:
        raise Unsearchable(DAMAGED) from error
    except OSError as error:
        # bz2 reports damage as an OSError with no number. One with a number is the disk's.
        if error.errno:
            raise
        raise Unsearchable(DAMAGED) from error


def search_zip(current: "Pass", place: str, file: Stream, output: Stream | None, depth: int) -> None:
    with ExitStack() as stack:
        archive = stack.enter_context(zipfile.ZipFile(file))
        rebuilt = stack.enter_context(zipfile.ZipFile(output, "w")) if output else None
        infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
        directory_start = archive.start_dir
        taken: set[str] = set()
        for info in infos:
            if info.flag_bits & ENCRYPTED:
                raise Unsearchable("it is encrypted")
            # `zipfile` puts no limit on what one read of the other methods unpacks to.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Unsearchable("its compression method cannot be opened in a large file")
            name = current.member_name(info.orig_filename, place)
            with ExitStack() as member:
                source = member.enter_context(archive.open(info))
                target = member.enter_context(rebuilt.open(renamed(info, name, taken), "w")) if rebuilt else None
                current.member(info.orig_filename, f"{place}/{name}", source, target, depth)
    with current.scratch() as leftovers:
        for part, is_header in _all_but_members(file, infos, directory_start):
            if is_header or len(part) <= _LONGEST_DATA_DESCRIPTOR:
                _copy(file, part, leftovers)
                continue
            # What lies before, between or after the members may be any file, such as another zip.
            with current.scratch() as gap:
                _copy(file, part, gap)
                gap.seek(0)
                current.member("", f"{place}, outside its members", gap, None, depth)
        current.leftovers(place, leftovers)


def _all_but_members(file: Stream, infos: list[zipfile.ZipInfo], directory_start: int) -> Iterator[tuple[range, bool]]:
    """Yield each part of a zip besides its members' data, and whether it is one of the zip's own headers."""
    at = 0
    for info in infos:
        if info.header_offset < at:
            raise Unsearchable(DAMAGED)
        file.seek(info.header_offset)
        _, name_size, extra_size = LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))
        start = file.tell() + name_size + extra_size
        yield range(at, info.header_offset), False
        yield range(info.header_offset, start), True
        at = start + info.compress_size
    size = file.seek(0, io.SEEK_END)
    tail_start = file.seek(max(0, size - _LONGEST_ZIP_END))
    directory_end = tail_start + file.read().rindex(b"PK\x05\x06") + _END_RECORD_BYTES
    yield range(at, directory_start), False
    yield range(directory_start, directory_end), True
    yield range(directory_end, size), False


def _copy(file: Stream, part: range, target: Stream) -> None:
    file.seek(part.start)
    for start in part[::MIB]:
        target.write(file.read(min(MIB, part.stop - start)))


def search_tar(current: "Pass", place: str, file: Stream, output: Stream | None, depth: int) -> None:
    with ExitStack() as stack:
        archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:"))
        rebuilt = stack.enter_context(tarfile.open(fileobj=output, mode="w|")) if output else None
        leftovers = stack.enter_context(current.scratch())
        at = 0
        for info in archive:
            if info.issparse():
                raise Unsearchable("it has a sparse member")
            header = tarfile.TarInfo(current.member_name(info.name, place))
            header.type = info.type
            header.mode = info.mode
            header.mtime = info.mtime
            header.linkname = current.member_name(info.linkname, place) if info.linkname else ""
            # The headers, and the padding of the member before.
            file.seek(at)
            leftovers.write(file.read(info.offset_data - at))
            source = archive.extractfile(info) if not (info.islnk() or info.issym()) else None
            at = info.offset_data + (info.size if source else 0)
            with current.scratch() as masked:
                target = masked if rebuilt else None
                current.member(info.name, f"{place}/{header.name}", source or io.BytesIO(), target, depth)
                header.size = masked.tell()
                masked.seek(0)
                if rebuilt:
                    rebuilt.addfile(header, masked)
        # `tarfile` stops in silence at a damaged header, which would leave the rest unsearched.
        file.seek(at)
        leftovers.write(file.read(-at % tarfile.BLOCKSIZE))
        while rest := file.read(MIB):
            if rest.strip(b"\0"):
                raise Unsearchable(DAMAGED)
        current.leftovers(place, leftovers)


def search_compressed(current: "Pass", name: str, place: str, file: Stream, output: Stream | None, depth: int) -> None:
    reader, writer = _COMPRESSED[file.read(1)]
    file.seek(0)
    inner_name = re.sub(r"\.(?:gz|bz2|xz)\Z", "", name.rpartition("/")[2])
    with ExitStack() as stack:
        source = stack.enter_context(reader(file))
        target = stack.enter_context(writer(output)) if output else None
        current.member(inner_name, f"{place}/{current.member_name(inner_name, place)}", source, target, depth)  # type: ignore[arg-type]  # these streams have all that is used of `IO`
    # The compressed bytes are noise, and what stands out in them is a header's field or text after the end.
    current.leftovers(place, file)
