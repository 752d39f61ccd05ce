"""Searching and masking a long stream that is no archive."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING

from .. import embedded, views
from ..findings import MASK, Finding
from ..parts import Excerpt, Opener, Replacement, Text, is_opened_whole
from ..views import View
from . import strings
from .windows import BLANK_IN_LINE, LINE_BYTES, Read, Window, windows

if TYPE_CHECKING:
    from .walk import Pass

Write = Callable[[bytes], object]

# No secret runs on from one stretch of a binary file into the next.
_SEPARATOR = b"\0\n\0"


def search(current: "Pass", name: str, place: str, read: Read, write: Write | None) -> None:
    """Add what the stream holds to the pass, and write it without that."""
    is_binary = False
    line = 1
    written_to = 0
    for window in windows(read):
        data = window.data
        core = window.core
        if _cuts_encoded_file(window):
            current.note_unsearchable(place, "it stands in base64, and is too large to be opened there")
        is_binary = is_binary or b"\0" in data
        found: list[Finding] = []
        opener = current.opener()
        if is_binary:
            replacements = _in_strings(current, opener, window, name, place, found)
        else:
            excerpt = Excerpt(core, line - data.count(b"\n", 0, core.start))
            replacements = Text(opener, name, data, excerpt=excerpt).replacements(place, current.copies, found)
            line += data.count(b"\n", core.start, core.stop)
        current.note(found, opener.values)
        if write:
            written_to = window.offset + _write(window, replacements, written_to - window.offset, write, is_binary)


def _cuts_encoded_file(window: Window) -> bool:
    """Tell whether the window ends inside the base64 of a file that starts in its core and can only be opened whole."""
    run_on_to = len(window.data) - LINE_BYTES
    # No spelling of base64 has a blank inside a line, which spares most windows a second reading.
    if window.is_last or re.compile(BLANK_IN_LINE).search(window.data, window.core.stop, run_on_to):
        return False
    view = views.without_any_escapes(window.data)
    for start, end in embedded.base64_spans(view):
        first, last = view.source(start, end)
        if first in window.core and last >= run_on_to:
            return is_opened_whole(embedded.decoded_start(view, start, end))
    return False


def _in_strings(
    current: "Pass", opener: Opener, window: Window, name: str, place: str, found: list[Finding]
) -> list[Replacement]:
    """Search the window's stretches of text as one, and return the replacements at their places in the window."""
    data = window.data
    copies = current.copies.find(View(data))[0] if current.copies else []
    stretches = strings.stretches(data, [(span.start, span.end) for span in copies])
    if not stretches:
        return []
    starts = list(accumulate((len(stretch) + len(_SEPARATOR) for stretch in stretches), initial=0))

    def in_joined(at: int) -> int:
        number = max(0, bisect_right(stretches, at, key=lambda stretch: stretch.start) - 1)
        return starts[number] + min(max(0, at - stretches[number].start), len(stretches[number]))

    joined = _SEPARATOR.join(data[stretch.start : stretch.stop] for stretch in stretches)
    core = range(in_joined(window.core.start), in_joined(window.core.stop))
    text = Text(opener, name, joined, same_length=True, excerpt=Excerpt(core))
    unplaced: list[Finding] = []
    replacements = []
    for start, end, replacement in text.replacements("", current.copies, unplaced):
        for number in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
            first = max(start, starts[number])
            last = min(end, starts[number] + len(stretches[number]))
            shift = stretches[number].start - starts[number]
            if first < last:
                replacements.append(Replacement(first + shift, last + shift, replacement[first - start : last - start]))
    near = window.offset + (replacements[0].start if replacements else window.core.start)
    found += [finding._replace(place=f"{place}, from byte {near:,}") for finding in unplaced]
    return replacements


def _write(window: Window, replacements: list[Replacement], at: int, write: Write, same_length: bool) -> int:
    """Write the window from `at` to the end of its core or of its last replacement, and return how far that was."""
    for start, end, replacement in replacements:
        if start >= at:
            write(window.data[at:start])
            write(replacement)
        elif end > at:
            # An earlier window has written its start, so only a mask is sure to fit the rest.
            write(b"*" * (end - at) if same_length else MASK.encode())
        at = max(at, end)
    write(window.data[at : window.core.stop])
    return max(at, window.core.stop)
