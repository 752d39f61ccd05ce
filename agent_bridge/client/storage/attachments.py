"""Attachments on disk, under names that we make and that no test runner, bundler or interpreter looks for."""

import hashlib
import re
import sys
from contextlib import suppress
from pathlib import Path

from agent_bridge.protocol import names
from agent_bridge.protocol.message import Content
from agent_bridge.system import files

from .executables import is_executable
from .rows import StoredFile

# Even in four-byte characters, a name this long is within every file system's limit.
_NAME_CHARACTERS = 50
# Tools find code by its ending, and they look inside folders that git ignores. Nothing runs these.
_INERT_ENDINGS = (
    *(".txt", ".log", ".json", ".jsonl", ".har", ".csv", ".xml", ".pdf"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp4", ".mov", ".webm"),
    *(".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"),
)
_HARMLESS_ENDING = ".txt"
_RENAMED_MARK = "attachments-renamed.json"


def save(folder: Path, message_id: str, content: Content) -> list[StoredFile]:
    """Save the files that are in a message. Each large one gets only a place in the list, which `register` fills."""
    stored = []
    large = {blob.file + 1 for blob in content.blobs}
    for number, file in enumerate(content.files, 1):
        if number in large:
            stored.append(StoredFile(file.name, 0, "", "", executable=False, trusted=True))
            continue
        path = keep(folder / "attachments", message_id, f"/{stored_name(number, file.name)}", file.data)
        digest = hashlib.sha256(file.data).hexdigest()
        place = path.relative_to(folder).as_posix()
        executable = is_executable(file)
        stored.append(StoredFile(file.name, len(file.data), digest, place, executable, trusted=not executable))
    return stored


def keep(parent: Path, message_id: str, suffix: str, data: bytes) -> Path:
    """Save a file under a message's short id, which costs fewer characters, unless another file is there."""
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


def free_place(folder: Path, message_id: str, number: int, name: str) -> str:
    """Return the path, relative to the state folder, at which a file that comes later is to be saved."""
    # Its whole id is used where the short one is taken by a file, so that no other message's file passes for it.
    places = [f"attachments/{one}/{stored_name(number, name)}" for one in (names.short(message_id), message_id)]
    return places[(folder / places[0]).exists()]


def stored_name(number: int, name: str) -> str:
    """Return the name under which a sender's file is saved."""
    base = re.split(r"[/\\]", name)[-1]
    # Under any other encoding, a name may be impossible to save, and its path would not be the one that is printed.
    flags = re.UNICODE if sys.getfilesystemencoding() == "utf-8" else re.ASCII
    plain = re.sub(r"[^\w.-]+", "_", base, flags=flags)[-_NAME_CHARACTERS:].strip(".") or "file"
    # The number in front matters: tools load files such as CLAUDE.md and package.json by their whole name.
    return _inert(f"{number}-{plain}")


def locate(folder: Path, stored_path: str) -> Path:
    """Return where a journal's file is. Version 0.1.0 saved it under its sender's ending, which is changed now."""
    path = folder / stored_path
    inert = path.with_name(_inert(path.name))
    if inert != path:
        # The file is gone once it has been renamed, and under another locale its name may be impossible to spell.
        with files.writing(path), suppress(FileNotFoundError, UnicodeEncodeError):
            path.replace(inert)
    return inert


def make_all_inert(folder: Path) -> None:
    """Rename every saved file that needs it, also one that no message lists."""
    changed_at = _changed_at(folder)
    for path in list(folder.glob("attachments/msg_*/*")):
        if path.is_file() and not path.name.startswith("."):
            locate(folder, path.relative_to(folder).as_posix())
    files.write_json(folder / _RENAMED_MARK, {"changed_at": changed_at}, durable=False)


def keep_all_inert(folder: Path) -> None:
    """In a folder that was upgraded, rename what a process of 0.1.0 that is still running has saved since."""
    mark = files.read_json(folder / _RENAMED_MARK)
    if mark and mark.get("changed_at") != _changed_at(folder):
        make_all_inert(folder)


def _changed_at(folder: Path) -> int:
    parent = folder / "attachments"
    return parent.stat().st_mtime_ns if parent.exists() else 0


def _inert(name: str) -> str:
    return name if name.lower().endswith(_INERT_ENDINGS) else name + _HARMLESS_ENDING
