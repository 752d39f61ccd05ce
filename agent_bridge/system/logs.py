"""A background process's log."""

import logging
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

# One older file is kept, so a log never takes more than twice this.
LOG_BYTES = 256 * 1024


def write_to(path: Path) -> None:
    """Send this process's log to a rotating file: our own records from INFO up, and libraries' from WARNING up."""
    handler = RotatingFileHandler(path, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace")
    handler.rotator = _rotate
    logging.basicConfig(handlers=[handler], level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("agent_bridge").setLevel(logging.INFO)


def _rotate(log: str, older: str) -> None:
    # On Windows the file cannot be renamed while someone follows it, and then it grows rather than lose records.
    with suppress(FileNotFoundError, PermissionError):
        Path(log).replace(older)
