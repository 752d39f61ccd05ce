"""A body is text. Text that is one JSON object or array is JSON, and is never re-serialised."""

import json
import re
from typing import Any, NoReturn

from . import limits, nesting
from .encoding import is_unicode
from .errors import Invalid

_STRING_OR_SPACE = re.compile(rf"({nesting.STRING})|[ \t\r\n]+", re.DOTALL)
_STRING_OR_CONSTANT = re.compile(rf"{nesting.STRING}|(NaN|Infinity)", re.DOTALL)
_TOO_DEEP = "it is nested too deeply"


def too_large() -> Invalid:
    return Invalid(
        "body_too_large",
        f"The body is over the limit of {limits.BODY_BYTES // limits.MIB} MiB.",
        "Put the few decisive lines in the body, and attach the rest with --file.",
    )


def check(text: str) -> None:
    """Refuse what may not be sent."""
    if not is_unicode(text):
        raise Invalid("bad_encoding", "The body is not valid Unicode.", "Pass it in UTF-8, or by --body-file.")
    if len(text.encode()) > limits.BODY_BYTES:
        raise too_large()
    # A log with colour codes has any number of open brackets, and is not JSON.
    if looks_like_json(text) and nesting.exceeds(text, limits.JSON_DEPTH) and syntax_error(text) in (None, _TOO_DEEP):
        raise too_deep()


def too_deep() -> Invalid:
    return Invalid(
        "body_too_deep",
        f"The body's JSON is nested deeper than the limit of {limits.JSON_DEPTH}.",
        "Flatten it, or attach it with --file.",
    )


def looks_like_json(text: str) -> bool:
    return text.lstrip(" \t\r\n").startswith(("{", "["))


def is_json(text: str) -> bool:
    """Return whether the text is one JSON object or array, within the limit on depth."""
    return looks_like_json(text) and not nesting.exceeds(text, limits.JSON_DEPTH) and syntax_error(text) is None


def syntax_error(text: str) -> str | None:
    """Return what is wrong with the text as JSON, with its line and column, or None if nothing is."""

    def refuse(constant: str) -> NoReturn:
        at = next(found.start() for found in _STRING_OR_CONSTANT.finditer(text) if found[1])
        raise json.JSONDecodeError(f"{constant} is not JSON", text, at)

    is_too_deep = nesting.exceeds(text, limits.PARSER_DEPTH)
    readable = nesting.prefix(text, limits.PARSER_DEPTH) if is_too_deep else text
    try:
        json.loads(readable, parse_int=len, parse_float=len, parse_constant=refuse)
    except json.JSONDecodeError as error:
        if is_too_deep and error.pos == len(readable):
            return _TOO_DEEP
        return f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
    return None


def value(text: str) -> Any:
    """Return the value of text that `is_json`, or of a message's stored fields, which may nest to any depth."""
    return _DECODER.decode(nesting.prune(text, limits.FIELDS_DEPTH))


def compact(text: str) -> str:
    """Return JSON without its whitespace. Numbers, escapes, key order and repeated keys stay as written."""
    return _STRING_OR_SPACE.sub(lambda found: found[1] or "", text)


def _integer(digits: str) -> int | float:
    # Python refuses to convert more than 4,300 digits, and can be set to refuse more than 640.
    try:
        return int(digits) if len(digits) < 4000 else float(digits)
    except ValueError:
        return float(digits)


# With an option, `json.loads` would make a new decoder for each body.
_DECODER = json.JSONDecoder(parse_int=_integer)
