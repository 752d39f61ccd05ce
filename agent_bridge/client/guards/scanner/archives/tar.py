"""Tar files.

`tarfile` reads and writes each header. The walk from one header to the next is done here, because `tarfile` stops in
silence at a damaged header, and its reading of extended headers differs between Pythons and is quadratic in some.
"""

import tarfile
from collections.abc import Sequence
from functools import partial

from .unpacked import DAMAGED, Budget, Member, Unpacked, Unsearchable, worth_searching

_BLOCK = tarfile.BLOCKSIZE
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: b"path", tarfile.GNUTYPE_LONGLINK: b"linkpath"}
_PAX_TYPES = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_LINK_TYPES = (tarfile.LNKTYPE, tarfile.SYMTYPE)
_EMPTY_TYPES = (*_LINK_TYPES, tarfile.DIRTYPE, tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE)
_TIME_FIELDS = (b"mtime", b"atime", b"ctime")


def unpack(data: bytes, budget: Budget) -> Unpacked:
    """A link's member holds its target."""
    infos = []
    members = []
    leftovers = []
    fields: dict[bytes, bytes] = {}
    at = 0
    while data[at : at + _BLOCK].strip(b"\0"):
        info = _header(data[at : at + _BLOCK])
        start = at + _BLOCK
        end = start if info.type in _EMPTY_TYPES else start + info.size
        if not start <= end <= len(data):
            raise Unsearchable(DAMAGED)
        at = end + -end % _BLOCK
        content = data[start:end]
        leftovers += [data[end:at], _encoded(info.uname), _encoded(info.gname)]
        if info.type in _LONG_FIELDS:
            fields[_LONG_FIELDS[info.type]] = content.rstrip(b"\0")
        elif info.type in _PAX_TYPES:
            fields |= _pax_fields(content)
        elif info.type == tarfile.GNUTYPE_SPARSE or any(key.startswith(b"GNU.sparse") for key in fields):
            raise Unsearchable("it has a sparse member")
        else:
            budget.count_member()
            name = _decoded(fields.pop(b"path", b"")) or info.name
            target = fields.pop(b"linkpath", _encoded(info.linkname))
            infos.append(info)
            members.append(Member(name, target if info.type in _LINK_TYPES else content))
            leftovers.append(b"" if info.type in _LINK_TYPES else target)
            leftovers.append(_other_fields(fields))
            fields = {}
    leftovers += [_other_fields(fields), data[at:].lstrip(b"\0")]
    return Unpacked(members, worth_searching(leftovers), partial(_pack, infos))


def _header(block: bytes) -> tarfile.TarInfo:
    try:
        return tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except (tarfile.HeaderError, ValueError) as error:
        raise Unsearchable(DAMAGED) from error


def _pax_fields(content: bytes) -> dict[bytes, bytes]:
    """Read records of the form `LENGTH KEY=VALUE` and a newline."""
    fields = {}
    at = 0
    while at < len(content):
        digits = content[at : at + 12].partition(b" ")[0]
        if not digits.isdigit() or int(digits) <= len(digits):
            raise Unsearchable(DAMAGED)
        key, _, value = content[at + len(digits) + 1 : at + int(digits) - 1].partition(b"=")
        fields[key] = value
        at += int(digits)
    return fields


def _other_fields(fields: dict[bytes, bytes]) -> bytes:
    return b"\n".join(key + b"=" + value for key, value in fields.items() if key not in _TIME_FIELDS)


def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _decoded(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _pack(infos: Sequence[tarfile.TarInfo], members: Sequence[Member]) -> bytes:
    pieces = []
    for old, member in zip(infos, members, strict=True):
        info = tarfile.TarInfo(member.name)
        info.type = old.type
        info.mode = old.mode
        info.mtime = old.mtime
        content = b"" if old.type in _EMPTY_TYPES else member.data
        info.linkname = _decoded(member.data) if old.type in _LINK_TYPES else ""
        info.size = len(content)
        pieces += [info.tobuf(tarfile.PAX_FORMAT, "utf-8"), content, bytes(-len(content) % _BLOCK)]
    return b"".join([*pieces, bytes(2 * _BLOCK)])
