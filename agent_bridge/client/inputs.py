"""Bodies and attachments from the caller's files. Limits are checked before anything is read."""

import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from agent_bridge.protocol import body, limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File, check_attachments
from agent_bridge.system import text

from . import wording


def body_text(value: object) -> str:
    """Text stays exactly as it is, a path is read, and anything else is written as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Path):
        return body_from_file(value)
    try:
        if not isinstance(value, dict | list | tuple):
            raise TypeError(f"it is a {type(value).__name__}")
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    except RecursionError:
        raise body.too_deep() from None
    except (TypeError, ValueError) as error:
        fix = "Pass a str, or a dict or list that JSON can hold."
        raise BridgeError("bad_body", f"The body cannot be sent: {error}.", fix) from None


def text_from_file(path: Path) -> str:
    with _reading(path), path.open("rb") as file:
        return body_from_stream(file, _name(path))


def body_from_file(path: Path) -> str:
    content = text_from_file(path)
    if path.suffix.lower() == ".json":
        body.check(content)
        if problem := body.syntax_error(content):
            fix = "Correct it, or rename it .txt to send it as text."
            raise BridgeError("bad_json", f"{_name(path)} is not valid JSON: {problem}.", fix)
    return content


def body_from_stream(stream: BinaryIO, name: str) -> str:
    start = stream.read(text.SNIFF_BYTES)
    most = text.sniff(start)[1] * limits.BODY_BYTES + 4
    status = os.fstat(stream.fileno())
    if stat.S_ISREG(status.st_mode) and status.st_size > most:
        raise body.too_large()
    data = start + stream.read(most)
    if len(data) > most:
        raise body.too_large()
    try:
        return text.decode(data)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BridgeError(
            "bad_encoding",
            f"{name} is not UTF-8 or UTF-16 text (line {line}).",
            "Save it as UTF-8.",
        ) from None


def attachments(paths: Iterable[str | os.PathLike[str]]) -> tuple[File, ...]:
    sizes = []
    for path in (chosen := [Path(path) for path in paths]):
        with _reading(path):
            status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            fix = "Attach files one by one, or an archive."
            raise BridgeError("not_a_file", f"{_name(path)} is not a regular file.", fix)
        sizes.append(status.st_size)
    check_attachments(sizes)
    attached: list[File] = []
    for path in chosen:
        with _reading(path), path.open("rb") as file:
            # A log that is still being written may have grown since it was measured.
            data = file.read(limits.ATTACHMENT_BYTES + 1)
        attached.append(File(file_name(path), data))
        check_attachments([len(file.data) for file in attached])
    return tuple(attached)


def file_name(path: Path) -> str:
    """Return its name as valid Unicode, which a name on disk need not be."""
    return path.name.encode(errors="replace").decode()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a valid path"
        raise BridgeError("cannot_read", f"Cannot read {_name(path)}: {cause}.", "Check the path.") from None


def _name(path: Path) -> str:
    return wording.escape(str(path))
