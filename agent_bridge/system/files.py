"""Files that are private to the user, whole or absent, and on the disk when the call returns."""

import errno
import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from agent_bridge.protocol.errors import BridgeError

T = TypeVar("T")

_BINARY = getattr(os, "O_BINARY", 0)
# A large file leaves this much of its disk free, so that mail can still be stored.
_SPARE_BYTES = 32 * 1024 * 1024
_SYNC_STEP_BYTES = 32 * 1024 * 1024
# A reader of ours has a file open for a moment, and a virus scanner or an indexer for longer.
_SHARED_SECONDS = 5.0
_SHARED_READ_SECONDS = 1.0
_SHARED_STEP_SECONDS = 0.002
_STORAGE_FAILURES = (
    *("disk_full", "cannot_write", "folder_gone", "copied_folder"),
    *("database_busy", "database_damaged", "keys_damaged"),
)


def is_storage_failure(error: Exception) -> bool:
    """Tell whether an error is this machine's disk's or database's, and says nothing about what was being stored."""
    return isinstance(error, BridgeError) and error.code in _STORAGE_FAILURES


def disk_full(path: Path) -> BridgeError:
    return BridgeError("disk_full", f"The disk that holds {path} is full.", "Free some space and try again.")


def require_room(folder: Path, size: int) -> None:
    """Raise unless a folder's disk can take this many bytes of a large file."""
    with writing(folder):
        free = shutil.disk_usage(folder).free
    needed = size + _SPARE_BYTES
    if free < needed:
        cause = f"The disk that holds {folder} has {free // 10**6} MB free, and {needed // 10**6} MB are needed."
        raise BridgeError("disk_full", cause, "Free some space, for example with `agent-bridge prune`.")


def folder_gone(path: Path) -> BridgeError:
    return BridgeError(
        "folder_gone",
        f"{path} was moved or deleted while this was running.",
        "If the project moved, run this again there."
        " If `git clean` or the like deleted it, restore it, or have the host kick this peer and pair again.",
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the operating system's refusal into one that names the file and the fix."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", None)):
            raise disk_full(path) from error
        if error.errno == errno.ENOENT:
            raise folder_gone(path.parent) from error
        raise BridgeError(
            "cannot_write", f"Cannot write {path}: {error.strerror}.", "Check its owner and permissions."
        ) from error


def retry_while_shared(action: Callable[[], T], seconds: float = _SHARED_SECONDS) -> T:
    """Call `action`, and on Windows again for as long as it may be failing because another process has the file open.

    Windows refuses to replace or delete such a file, and to open one that is being replaced or deleted. It gives the
    same error as for a lack of permission, so that one is raised only after `seconds`.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() >= deadline:
                raise
        time.sleep(_SHARED_STEP_SECONDS)


def make_folder(path: Path, *, parents: bool = False, hidden_from_sandbox: bool = False) -> Path:
    """Make one folder. Its parents are made only on request, so that a deleted state folder never comes back.

    On Windows it inherits its parent's permissions, unless it is to be `hidden_from_sandbox`. There, Python answers
    mode 700 with an access list of the owner and the administrators alone, and Codex's sandbox is another user.
    """
    mode = 0o777 if sys.platform == "win32" and not hidden_from_sandbox else 0o700
    if not path.is_dir():
        if parents:
            make_folder(path.parent, parents=True)
        with writing(path):
            path.mkdir(mode=mode, exist_ok=True)
            sync_folder(path.parent)
    return path


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    """Open a file and return its descriptor. If it is missing, it is made so that only this user can read it."""
    with writing(path):
        return retry_while_shared(lambda: os.open(path, flags | os.O_CREAT | _BINARY, 0o600), _SHARED_READ_SECONDS)


def write(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step. Its folder has to exist."""
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with writing(path):
            with os.fdopen(open_private(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            retry_while_shared(lambda: draft.replace(path))
            if durable:
                sync_folder(path.parent)
    finally:
        with suppress(OSError):
            draft.unlink()


class SyncingWriter:
    """Writes a large file, and has the disk take it meanwhile, so that the last sync has little left to wait for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._unsynced = 0
        self._syncing: threading.Thread | None = None
        self._error: OSError | None = None

    def write(self, data: bytes) -> None:
        self._unsynced += self._file.write(data)
        if self._unsynced >= _SYNC_STEP_BYTES and not (self._syncing and self._syncing.is_alive()):
            self._unsynced = 0
            self._syncing = threading.Thread(target=self._sync, daemon=True)
            self._syncing.start()

    def finish(self) -> None:
        """Return once all is on the disk."""
        self._file.flush()
        self._join()
        self._sync()
        if self._error:
            raise self._error

    def abandon(self) -> None:
        """Close the file, whatever has become of its last bytes."""
        self._join()
        with suppress(OSError):
            self._file.close()

    def _join(self) -> None:
        if self._syncing:
            self._syncing.join()

    def _sync(self) -> None:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            # The system reports a failed write to only one sync.
            self._error = error


def move(source: Path, target: Path) -> None:
    """Rename a file that is on the disk, and put its new name there too."""
    with writing(target):
        retry_while_shared(lambda: source.replace(target))
        sync_folder(target.parent)


def delete(path: Path) -> None:
    """Delete a file if it is there, or raise."""
    with writing(path):
        retry_while_shared(lambda: path.unlink(missing_ok=True))


def remove(path: Path) -> None:
    """Delete a file that is no longer needed, if it is there and can be."""
    with suppress(OSError):
        retry_while_shared(path.unlink, _SHARED_READ_SECONDS)


def write_shared(path: Path, data: bytes) -> None:
    """Replace a file of the user's own. It keeps its permissions, and a link keeps pointing at it."""
    real = path.resolve()
    with writing(real):
        real.parent.mkdir(parents=True, exist_ok=True)
        real.touch()
        mode = real.stat().st_mode
        write(real, data)
        real.chmod(mode)


def write_json(path: Path, value: object, *, durable: bool = True) -> None:
    write(path, json.dumps(value).encode(), durable=durable)


def open_to_read(path: Path) -> IO[bytes]:
    """Open a file that another process may be replacing or deleting."""
    return retry_while_shared(lambda: path.open("rb"), _SHARED_READ_SECONDS)


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object that can be made again. A file that is missing or damaged reads as empty."""
    try:
        with open_to_read(path) as file:
            value = json.loads(file.read())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def exists(path: Path) -> bool:
    """Tell whether a path exists. Unlike `Path.exists`, this does not raise for one that cannot be looked at."""
    return os.path.exists(path)  # noqa: PTH110


def is_mine(path: Path) -> bool:
    """Tell whether this user owns a file. On Windows, owners are not compared."""
    return sys.platform == "win32" or path.stat().st_uid == os.geteuid()


def sync_folder(path: Path) -> None:
    """Put a folder's list of names on the disk, which syncing a new file in it does not do."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
