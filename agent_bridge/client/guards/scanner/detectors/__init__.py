"""Where the secrets are in one text. Each module knows one family of forms.

Two rules hold for all of them. A pattern is compiled only after a plain word has been seen, so that an ordinary message
costs little. A pattern either has bounded repeats or consumes what it reads, so that the search takes linear time.
"""

from collections.abc import Iterator

from ..findings import Span
from ..views import View
from . import assignments, examples, extents, headers, logins, nearby, private_keys, token_list, tokens
from .pairing_codes import PairingCodes

__all__ = ["PairingCodes", "find"]


def find(view: View) -> Iterator[Span]:
    """Yield the secrets that are known by their form. Of two equal spans, the first names the kind."""
    for detector in (private_keys, tokens, headers, token_list, logins, assignments, nearby):
        # Following each of many secrets through the same long stretch would take quadratic time.
        followed = range(0)
        for span in detector.find(view):
            if examples.is_example(view, span):
                continue
            yield span
            for more in extents.remainder(view, span) if span.end not in followed else ():
                followed = range(span.end, more.end)
                yield more
