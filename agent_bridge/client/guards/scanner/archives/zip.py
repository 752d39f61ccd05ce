"""Zip files.

`zipfile` reads the directory and writes the new file. The members are decompressed here, because `zipfile` puts no
limit on bzip2 and LZMA output, does not say which bytes no member uses, and checks more in newer Pythons.
"""

import bz2
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial

from . import compressed
from .unpacked import DAMAGED, UNPACKED_BYTES, Budget, Member, Unpacked, Unsearchable, worth_searching

LOCAL_HEADER = struct.Struct("<4s22xHH")
_END_RECORD_BYTES = 22
_LONGEST_DATA_DESCRIPTOR = 24
# Times and owners fit in this, and every member has them.
_ORDINARY_EXTRA_BYTES = 36
ENCRYPTED = 0x41
_UTF_8_NAME = 0x800
_UNICODE_PATH_FIELD = 0x7075


def unpack(data: bytes, budget: Budget) -> Unpacked:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            infos = archive.infolist()
            directory_start = archive.start_dir
        for info in infos:
            _check_unicode_path(info)
        return _read(data, infos, directory_start, budget)
    except (zipfile.BadZipFile, NotImplementedError, OverflowError, ValueError, struct.error, lzma.LZMAError) as error:
        raise Unsearchable(DAMAGED) from error


def _read(data: bytes, infos: list[zipfile.ZipInfo], directory_start: int, budget: Budget) -> Unpacked:
    infos = sorted(infos, key=lambda info: info.header_offset)
    members = []
    leftovers = []
    at = 0
    for info in infos:
        budget.count_member()
        if info.flag_bits & ENCRYPTED:
            raise Unsearchable("it is encrypted")
        if info.header_offset < at:
            raise Unsearchable(DAMAGED)
        magic, name_size, extra_size = LOCAL_HEADER.unpack_from(data, info.header_offset)
        name_start = info.header_offset + LOCAL_HEADER.size
        extra_start = name_start + name_size
        start = extra_start + extra_size
        end = start + info.compress_size
        if magic != b"PK\x03\x04" or data[name_start:extra_start] != _stored_name(info) or end > directory_start:
            raise Unsearchable(DAMAGED)
        members.append(Member(info.orig_filename, _content(info, data[start:end], budget)))
        leftovers += [_without_descriptor(data[at : info.header_offset]), info.comment]
        leftovers += filter(_is_unusual, (info.extra, data[extra_start:start]))
        at = end
    leftovers.append(_without_descriptor(data[at:directory_start]))
    leftovers.append(data[data.rindex(b"PK\x05\x06") + _END_RECORD_BYTES :])
    return Unpacked(members, worth_searching(leftovers), partial(_pack, infos))


def _stored_name(info: zipfile.ZipInfo) -> bytes:
    return info.orig_filename.encode("utf-8" if info.flag_bits & _UTF_8_NAME else "cp437")


def _without_descriptor(gap: bytes) -> bytes:
    return b"" if gap.startswith(b"PK\x07\x08") and len(gap) <= _LONGEST_DATA_DESCRIPTOR else gap


def _is_unusual(extra: bytes) -> bool:
    return len(extra) > _ORDINARY_EXTRA_BYTES or not extra.startswith((b"UT", b"\x0a\0", b"\x01\0"))


def _check_unicode_path(info: zipfile.ZipInfo) -> None:
    """Raise for a field that `zipfile` refuses from Python 3.12 on, so that every Python refuses it."""
    at = 0
    while at + 4 <= len(info.extra):
        field, size = struct.unpack_from("<HH", info.extra, at)
        content = info.extra[at + 4 : at + 4 + size]
        if field == _UNICODE_PATH_FIELD and struct.unpack_from("<BL", content) == (1, zlib.crc32(_stored_name(info))):
            content[5:].decode()
        at += 4 + size


def _content(info: zipfile.ZipInfo, stored: bytes, budget: Budget) -> bytes:
    if info.compress_type == zipfile.ZIP_STORED or not stored:
        budget.spend(len(stored))
        content = stored
    else:
        decompressor, start = _decompressor(info.compress_type, stored)
        content, end = compressed.decompress(decompressor, stored, start, budget)
        if 0 <= end < len(stored):
            raise Unsearchable(DAMAGED)
    if zlib.crc32(content) != info.CRC:
        raise Unsearchable(DAMAGED)
    return content


def _decompressor(method: int, stored: bytes) -> tuple[compressed.Decompressor, int]:
    """Return a decompressor for a member, and where in the member its stream starts."""
    if method == zipfile.ZIP_DEFLATED:
        return zlib.decompressobj(-zlib.MAX_WBITS), 0
    if method == zipfile.ZIP_BZIP2:
        return bz2.BZ2Decompressor(), 0
    if method != zipfile.ZIP_LZMA:
        raise Unsearchable("its compression method cannot be opened")
    header = struct.Struct("<4xBL")
    bits, dictionary_size = header.unpack_from(stored)
    options = {"lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45, "dict_size": min(dictionary_size, UNPACKED_BYTES)}
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **options}]), header.size


def _pack(infos: Sequence[zipfile.ZipInfo], members: Sequence[Member]) -> bytes:
    output = io.BytesIO()
    taken: set[str] = set()
    with zipfile.ZipFile(output, "w") as archive:
        for old, member in zip(infos, members, strict=True):
            archive.writestr(renamed(old, member.name, taken), member.data)
    return output.getvalue()


def renamed(old: zipfile.ZipInfo, name: str, taken: set[str]) -> zipfile.ZipInfo:
    """Return the header for a member of the rebuilt archive, and add its name to those that are `taken`."""
    # A name's length is stored in 16 bits, and masking can make two names the same.
    name = name[:16_000].partition("\0")[0] or "_"
    info = zipfile.ZipInfo(f"{name}.{len(taken)}" if name in taken else name, old.date_time)
    taken.add(info.filename)
    info.compress_type = zipfile.ZIP_STORED if old.compress_type == zipfile.ZIP_STORED else zipfile.ZIP_DEFLATED
    # By its size, a member that is written as a stream gets the header for over 2 GiB if it needs it.
    info.file_size = old.file_size
    info.create_system = old.create_system
    info.external_attr = old.external_attr
    return info
