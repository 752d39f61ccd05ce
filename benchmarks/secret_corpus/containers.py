"""Packs text into the kind of file that its name implies, and unpacks such files again."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Iterator

MEMBER_HEADING = re.compile(r"^==> (.+) <==\n", re.MULTILINE)


def pack(file_name: str, text: str) -> bytes:
    """Return the bytes of a file. In the text of a zip or tar file, a line `==> name <==` starts each member."""
    if file_name.endswith(".zip"):
        return _pack_zip(_split_members(text))
    if file_name.endswith(".tar.gz"):
        return gzip.compress(_pack_tar(_split_members(text)), mtime=0)
    if file_name.endswith(".gz"):
        return gzip.compress(pack(file_name.removesuffix(".gz"), text), mtime=0)
    if file_name.endswith(".xz"):
        return lzma.compress(text.encode())
    if file_name.endswith(".bz2"):
        return bz2.compress(text.encode())
    if file_name.startswith("powershell-"):
        # Windows PowerShell writes redirected output as UTF-16.
        return ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le")
    return text.encode()


def unpack(data: bytes) -> Iterator[bytes]:
    """Yield the data and everything packed inside it, at any depth. A tar file shows its members without unpacking."""
    yield data
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                yield from unpack(archive.read(entry))
    elif data.startswith(b"\x1f\x8b"):
        yield from unpack(gzip.decompress(data))
    elif data.startswith(b"\xfd7zXZ"):
        yield from unpack(lzma.decompress(data))
    elif data.startswith(b"BZh"):
        yield from unpack(bz2.decompress(data))


def _split_members(text: str) -> dict[str, bytes]:
    fields = MEMBER_HEADING.split(text)[1:]
    return {name: pack(name, body) for name, body in zip(fields[::2], fields[1::2], strict=True)}


def _pack_zip(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _pack_tar(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
