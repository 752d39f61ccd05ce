"""The chunks of blobs as files beside a SQLite database, which would be slow to take them and to give the room back."""

import os
from collections.abc import Sequence
from pathlib import Path

from agent_bridge.protocol.blobs import SEALED_CHUNK_BYTES
from agent_bridge.system import files


class ChunkFiles:
    """A `Chunks` that owns one folder, with a file for each blob. Any thread may call it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, key: str, index: int, chunks: Sequence[bytes]) -> bool:
        path = files.make_folder(self._folder) / key
        files.require_room(self._folder, sum(map(len, chunks)))
        with files.writing(path), os.fdopen(files.open_private(path), "r+b") as file:
            if file.seek(0, os.SEEK_END) < index * SEALED_CHUNK_BYTES:
                return False
            file.seek(index * SEALED_CHUNK_BYTES)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
            if index == 0:
                files.sync_folder(self._folder)
        return True

    def read(self, key: str, indexes: range) -> list[bytes]:
        path = self._folder / key
        if not path.exists():
            return []
        with files.writing(path), path.open("rb") as file:
            file.seek(indexes.start * SEALED_CHUNK_BYTES)
            chunks = [file.read(SEALED_CHUNK_BYTES) for _ in indexes]
        return list(filter(None, chunks))

    def keys(self) -> set[str]:
        return {path.name for path in self._folder.glob("*")}

    def delete(self, key: str) -> None:
        with files.writing(self._folder / key):
            (self._folder / key).unlink(missing_ok=True)
