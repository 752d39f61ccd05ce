"""A .env file, in which everything but the names is masked: comments and continued lines hold secrets too."""

import re
from collections.abc import Iterator

from ..findings import MASK, Span
from . import names, values
from .names import Meaning

# A line that ends with its `=` has a name only if that is in capitals. Otherwise it may be the end of some base64.
_LINE = (
    rb"(?m)^(?:\xef\xbb\xbf)?(?:[# \t]*+(?:export )?"
    rb"(?:[A-Z][A-Z_]{0,59}=(?=\r?$)|(?P<name>[\w.]{1,60})[ \t]*+=(?!=|[ \t\r]*+$)))?(?P<value>[^\r\n]*+)"
)


def is_env_file(name: str) -> bool:
    base = name.replace("\\", "/").rpartition("/")[2].lower()
    is_template = base.endswith((".example", ".sample", ".template", ".dist"))
    return not is_template and (base.startswith(".env.") or base.endswith((".env", ".envrc")))


def find(data: bytes) -> Iterator[Span]:
    for found in re.finditer(_LINE, data):
        value = found["value"]
        if value.strip(b" \t*") and value != MASK.encode():
            yield Span(*found.span("value"), "a .env file", copies=_telling_parts(found["name"] or b"", value))


def _telling_parts(name: bytes, value: bytes) -> tuple[bytes, ...]:
    """Return what is worth masking elsewhere. A port, a host or `production` is not."""
    quoted = re.match(rb"\s*+([\"'])(.*?)\1", value)
    bare = quoted[2] if quoted else value.partition(b" #")[0].strip()
    meaning = names.meaning(name)
    is_password = meaning in (Meaning.SECRET, Meaning.PASSWORD) and not values.is_placeholder(bare)
    is_named_secret = (is_password and not values.is_reference(bare)) or (meaning and values.is_chosen(bare))
    if is_named_secret or (b" " not in bare and values.is_generated(bare, 10)):
        return (bare,)
    return tuple(word for word in re.findall(rb"[\w+=-]{16,}", value) if values.is_generated(word, 16))
