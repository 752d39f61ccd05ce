"""Looking inside zip, gzip and tar files, in which browser traces and rotated logs usually travel."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO

from agent_bridge.protocol.limits import MIB

UNPACKED_BYTES = 64 * MIB

Change = Callable[[str, bytes], bytes]


class Opaque(Exception):
    """It is damaged, encrypted, or unpacks to too much."""


class Unpacker:
    """One allowance for all the archives of a message, nested ones included."""

    def __init__(self) -> None:
        self._left = UNPACKED_BYTES

    def map(self, name: str, data: bytes, change: Change) -> bytes:
        """Apply `change` to each member. The archive is rebuilt only if one of them changes."""
        try:
            if data.startswith(b"PK"):
                return self._zip(data, change)
            if data.startswith(b"\x1f\x8b"):
                inner = self._read(gzip.GzipFile(fileobj=io.BytesIO(data)))
                changed = change(name.rpartition("/")[2].removesuffix(".gz"), inner)
                return data if changed == inner else gzip.compress(changed, mtime=0)
            return self._tar(data, change)
        except (OSError, EOFError, RuntimeError, ValueError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
            raise Opaque from error

    def _read(self, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        with stream:
            data = stream.read(self._left + 1)
        self._left -= len(data)
        if self._left < 0:
            raise Opaque
        return data

    def _zip(self, data: bytes, change: Change) -> bytes:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [(info, self._read(archive.open(info))) for info in archive.infolist()]
        changed = [(info, change(info.filename, content)) for info, content in members]
        if changed == members:
            return data
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for info, content in changed:
                archive.writestr(info, content)
        return output.getvalue()

    def _tar(self, data: bytes, change: Change) -> bytes:
        output, differs = io.BytesIO(), False
        with tarfile.open(fileobj=io.BytesIO(data)) as source, tarfile.open(fileobj=output, mode="w") as target:
            for info in source:
                stream = source.extractfile(info) if info.isfile() else None
                content = self._read(stream) if stream else b""
                changed = change(info.name, content)
                differs, info.size = differs or changed != content, len(changed)
                target.addfile(info, io.BytesIO(changed))
        return output.getvalue() if differs else data
