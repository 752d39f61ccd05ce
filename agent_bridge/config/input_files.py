"""Bodies from the caller's files. However large a file is, no more than its limit is read."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from agent_bridge.presentation import wording
from agent_bridge.protocol import body, limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import text
from agent_bridge.system.context import Context

LARGEST_ENCODED_BODY = text.WIDEST_CHARACTER_BYTES * (limits.BODY_BYTES + 1)


def body_text(context: Context, value: object) -> str:
    """Return a body as text. Text stays exactly as it is, a path is read, and anything else is written as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Path):
        return body_from_file(context, value)
    try:
        if not isinstance(value, dict | list | tuple):
            raise TypeError(f"it is a {type(value).__name__}")
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    except RecursionError:
        raise body.too_deep() from None
    except (TypeError, ValueError) as error:
        fix = "Pass a str, or a dict or list that JSON can hold."
        raise BridgeError("bad_body", f"The body cannot be sent: {error}.", fix) from None


def text_from_file(context: Context, path: Path) -> str:
    """Read a text file that is no larger than a body."""
    with reading(path), context.absolute(path).open("rb") as file:
        if os.fstat(file.fileno()).st_size > LARGEST_ENCODED_BODY:
            raise body.too_large()
        return body_from_stream(file, _name(path))


def body_from_file(context: Context, path: Path) -> str:
    """Read a body. A file that is called `.json` has to be valid JSON."""
    content = text_from_file(context, path)
    if path.suffix.lower() == ".json":
        body.check(content)
        if problem := body.syntax_error(content):
            fix = "Correct it, or rename it .txt to send it as text."
            raise BridgeError("bad_json", f"{_name(path)} is not valid JSON: {problem}.", fix)
    return content


def body_from_stream(stream: BinaryIO, name: str) -> str:
    """Read and decode a body. `name` is what an error calls the stream."""
    data = stream.read(LARGEST_ENCODED_BODY + 1)
    if len(data) > LARGEST_ENCODED_BODY:
        raise body.too_large()
    try:
        content = text.decode(data)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        cause = f"{name} is not UTF-8 or UTF-16 text (line {line})."
        raise BridgeError("bad_encoding", cause, "Save it as UTF-8.") from None
    if text.is_misread(data, content):
        cause = f"{name} has NUL bytes and no byte order mark, so its encoding is not known."
        raise BridgeError("bad_encoding", cause, "Save it as UTF-8, or attach it as a file.")
    if len(content) > limits.BODY_BYTES:
        raise body.too_large()
    return content


def file_name(path: Path) -> str:
    """Return a file's name as valid Unicode, which a name on disk need not be."""
    return path.name.encode(errors="replace").decode()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read one of the caller's files into an error that names it."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a valid path"
        raise BridgeError("cannot_read", f"Cannot read {_name(path)}: {cause}.", "Check the path.") from None


def _name(path: Path) -> str:
    return wording.escape(str(path))
