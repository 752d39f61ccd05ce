"""The records that the scanner's modules pass to each other and to its callers."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

MASK = "[REDACTED]"


class OwnSecrets(NamedTuple):
    """The bridge's own secrets, which no approval lets go."""

    keys: Callable[[], Sequence[tuple[str, str]]] = tuple
    """Returns each key or token of the state folder with its kind. It reads files, so it is called only if needed."""
    locators: Collection[str] = ()
    """The locator of every pairing code that this bridge has issued."""
    open_locators: Collection[str] = ()
    """Those whose codes could still admit a peer."""


class Finding(NamedTuple):
    place: str
    """Such as `trace.zip/trace.network, line 3`. It may hold a file's name, so it is escaped before it is shown."""
    kind: str
    """Such as `an AWS access key`."""
    value: str
    never: bool = False
    """No approval lets it go."""
    maskable: bool = True


class Span(NamedTuple):
    """Where a detector found a secret, in the bytes that it was given."""

    start: int
    end: int
    kind: str
    never: bool = False
    """No approval lets it go."""
    copies: tuple[bytes, ...] | None = None
    """What to mask in the rest of the send, if that is not simply the span's own text."""
