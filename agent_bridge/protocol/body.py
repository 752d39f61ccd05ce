"""A body is text. Text that is one JSON object or array is JSON, and is never re-serialised."""

import json
import re
from itertools import accumulate
from typing import Any, NoReturn

from . import limits
from .encoding import is_unicode
from .errors import Invalid

# The closing quote is optional so that an open string is passed once, not once for each quote in it.
_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_NOT_BRACKETS = re.compile(rf'{_STRING}|[^"\[\]{{}}]+', re.DOTALL)
_STRING_OR_SPACE = re.compile(rf"({_STRING})|[ \t\r\n]+", re.DOTALL)
_STRING_OR_CONSTANT = re.compile(rf"{_STRING}|(NaN|Infinity)", re.DOTALL)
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
    if looks_like_json(text) and _depth(text) > limits.JSON_DEPTH and syntax_error(text) in (None, _TOO_DEEP):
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
    return looks_like_json(text) and _depth(text) <= limits.JSON_DEPTH and syntax_error(text) is None


def syntax_error(text: str) -> str | None:
    """What is wrong with the text as JSON, with its line and column."""

    def refuse(constant: str) -> NoReturn:
        at = next(found.start() for found in _STRING_OR_CONSTANT.finditer(text) if found[1])
        raise json.JSONDecodeError(f"{constant} is not JSON", text, at)

    try:
        json.loads(text, parse_int=len, parse_float=len, parse_constant=refuse)
    except json.JSONDecodeError as error:
        return f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
    except RecursionError:
        return _TOO_DEEP
    return None


def value(text: str) -> Any:
    """The value of text that `is_json`."""
    return json.loads(text, parse_int=_integer)


def compact(text: str) -> str:
    """JSON without its whitespace. Numbers, escapes, key order and repeated keys stay as written."""
    return _STRING_OR_SPACE.sub(lambda found: found[1] or "", text)


def _integer(digits: str) -> int | float:
    # Python refuses to convert more than 4,300 digits.
    return int(digits) if len(digits) < 4000 else float(digits)


def _depth(text: str) -> int:
    brackets = _NOT_BRACKETS.sub("", text)
    return max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)
