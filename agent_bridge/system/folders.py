"""Deleting a whole folder, and temporary folders, in ways that also work on Windows."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import database, files


def delete(folder: Path) -> None:
    """Delete a folder and all in it, if it is there. Any database in it that this process has open is closed first.

    Windows deletes no file that is open or marked read-only, as git's objects are.
    """
    database.close_all_in(folder)
    files.retry_while_shared(lambda: _delete(folder))


@contextmanager
def temporary(parent: Path) -> Iterator[Path]:
    """Yield a new folder, and delete it afterwards. One from `tempfile` would lock Codex's Windows sandbox out."""
    folder = parent / f"agent-bridge-{os.urandom(8).hex()}"
    files.make_folder(folder)
    try:
        yield folder
    finally:
        with suppress(OSError):
            delete(folder)


def _delete(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        if files.exists(folder):
            raise
    except PermissionError:
        if sys.platform != "win32":
            raise
        for path in folder.rglob("*"):
            if not path.is_symlink():
                path.chmod(stat.S_IWRITE)
        shutil.rmtree(folder)
