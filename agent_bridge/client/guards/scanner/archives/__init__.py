"""Looking inside the archives in which browser traces and rotated logs usually travel.

Each format's module is imported when a file of that format is met, so that other sends do not pay for it.
"""

import re

from .unpacked import DAMAGED, Budget, Member, Unpacked, Unsearchable

__all__ = [
    "DAMAGED",
    "Budget",
    "Member",
    "Unpacked",
    "Unsearchable",
    "is_readable",
    "is_tar",
    "is_zip",
    "refuse_unreadable",
    "unpack",
]

_ZIP = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08PK")
_STREAM = rb"\x1f\x8b\x08|BZh[1-9](?:1AY&SY|\x17rE8P\x90)|\xfd7zXZ\0"
_UNREADABLE = {
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "RAR",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x50\x2a\x4d\x18": "Zstandard",
    b"\x04\x22\x4d\x18": "LZ4",
    b"\x02\x21\x4c\x18": "LZ4",
    b"LZIP\x01": "lzip",
    b"\x89LZO\0": "lzop",
    b"\x5d\0\0\x80\0": "LZMA",
    b"\x5d\0\0\0\x04": "LZMA",
    b"\x1f\x9d\x90": "compress",
    b"\xff\x06\0\0sNaPpY": "Snappy",
    b"MSCF\0\0\0\0": "cabinet",
    b"xar!\0": "xar",
    b"hsqs": "SquashFS",
    b"!<arch>\ndebian-binary": "Debian package",
    b"\xed\xab\xee\xdb": "RPM",
    b"PACK\0\0\0": "git pack",
    b"# v2 git bundle\n": "git bundle",
    b"# v3 git bundle\n": "git bundle",
    b"ANDROID BACKUP\n": "Android backup",
}


def is_readable(data: bytes) -> bool:
    """Tell whether the data begins like an archive of a format that `unpack` opens."""
    return data.startswith(_ZIP) or is_tar(data) or re.match(_STREAM, data) is not None


def unpack(name: str, data: bytes, budget: Budget) -> Unpacked | None:
    """Return what an archive holds, or None for any other file. Raises Unsearchable, with the reason."""
    if is_tar(data):
        from . import tar

        return tar.unpack(data, budget)
    if re.match(_STREAM, data):
        from . import compressed

        return compressed.unpack(name, data, budget)
    if data.startswith(_ZIP):
        from . import zip

        return zip.unpack(data, budget)
    refuse_unreadable(name, data)
    return _zip_after_other_data(data, budget)


def refuse_unreadable(name: str, data: bytes) -> None:
    """Raise Unsearchable for the start of an archive whose format cannot be opened."""
    for magic, format_name in _UNREADABLE.items():
        if data.startswith(magic):
            raise Unsearchable(f"the {format_name} format cannot be opened")
    if name.lower().endswith(".br") and not data.isascii():
        raise Unsearchable("the Brotli format cannot be opened")


def is_zip(data: bytes) -> bool:
    return data.startswith(_ZIP)


def is_tar(data: bytes) -> bool:
    return data.startswith((b"ustar\x0000", b"ustar  \0"), 257)


def _zip_after_other_data(data: bytes, budget: Budget) -> Unpacked | None:
    """Open a zip that follows a script or a program, as in a self-extracting file."""
    if b"PK\x05\x06" not in data[-66_000:] or b"PK\x03\x04" not in data:
        return None
    from . import zip  # Most sends hold no archive, and need not load `zipfile`.

    try:
        return zip.unpack(data, budget)
    except Unsearchable as error:
        if str(error) == DAMAGED:
            return None
        raise
