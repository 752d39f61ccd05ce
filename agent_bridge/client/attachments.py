"""Attachments on disk, under names that we make."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from agent_bridge.protocol import names
from agent_bridge.protocol.message import File
from agent_bridge.system import files

from .guards import trust
from .journal import StoredFile

# Even in four-byte characters this is within every file system's limit.
_NAME_CHARACTERS = 50


def save(folder: Path, message_id: str, attached: Sequence[File]) -> list[StoredFile]:
    stored = []
    for number, file in enumerate(attached, 1):
        # The number in front matters: coding agents load a file called CLAUDE.md as instructions.
        path = keep(folder / "attachments", message_id, f"/{number}-{_harmless(file.name)}", file.data)
        digest = hashlib.sha256(file.data).hexdigest()
        place, executable = path.relative_to(folder).as_posix(), trust.is_executable(file)
        stored.append(StoredFile(file.name, len(file.data), digest, place, executable, trusted=not executable))
    return stored


def keep(parent: Path, message_id: str, suffix: str, data: bytes) -> Path:
    """Under the short id, which costs fewer characters, unless something else is there already."""
    for name in (names.short(message_id), message_id):
        path = parent / (name + suffix)
        if not path.exists():
            break
        if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
            return path
    files.make_folder(parent)
    files.make_folder(path.parent)
    files.write(path, data)
    return path


def _harmless(name: str) -> str:
    base = re.split(r"[/\\]", name)[-1]
    return re.sub(r"[^\w.-]+", "_", base)[-_NAME_CHARACTERS:].strip(".") or "file"
