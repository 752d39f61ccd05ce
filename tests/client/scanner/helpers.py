"""Calling the scanner, and making and reading the archives that it is given."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

from agent_bridge.client.guards import scanner
from agent_bridge.protocol.message import File

NO_BRIDGE = scanner.OwnSecrets()


def scan(body="", *files, own=NO_BRIDGE):
    return scanner.scan(body, "", [File(*file) for file in files], own)


def masked(body="", *files, own=NO_BRIDGE):
    """Scans what must be maskable, and checks that the result passes a second scan."""
    result = scan(body, *files, own=own)
    assert result.findings and all(finding.maskable for finding in result.findings), result.findings
    assert scan(result.body, *result.files, own=own).findings == ()
    return result


def zipped(members, method=zipfile.ZIP_DEFLATED, comment=b""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.comment = comment
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, mode="w", **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **options) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def unpacked(data, name=""):
    """Every innermost file by its path, as the standard library reads them."""
    for magic, module in ((b"\x1f\x8b", gzip), (b"BZh", bz2), (b"\xfd7zXZ", lzma)):
        if data.startswith(magic):
            return unpacked(module.decompress(data), name)
    if data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            members = {info.name: archive.extractfile(info).read() for info in archive if info.isfile()}
    elif data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {inner: archive.read(inner) for inner in archive.namelist()}
    else:
        return {name: data}
    files = {}
    for inner, content in members.items():
        files |= unpacked(content, f"{name}/{inner}".lstrip("/"))
    return files
