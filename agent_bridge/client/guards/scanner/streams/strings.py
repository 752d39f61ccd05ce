"""The stretches of a binary file in which a secret could stand. Video and compressed data have next to none."""

from collections.abc import Iterable, Iterator

import ahocorasick_rs

SHORTEST_STRING = 12
# A length, a quote or a letter of another script may stand between a name and its value.
_CONTEXT_BYTES = 96
_PRINTABLE = 1
_OTHER = 2
_CLASSES = bytes(_PRINTABLE if 32 <= byte < 127 or byte in b"\t\n\r" else byte and _OTHER for byte in range(256))
# The second is text in UTF-16, of either byte order. An automaton with a single pattern uses vector instructions,
# which `bytes.find` does not.
_STRINGS = [ahocorasick_rs.BytesAhoCorasick([pattern]) for pattern in (b"\1" * SHORTEST_STRING, b"\1\0" * 6)]
# Skipping this far ahead after each hit keeps the search quick where most of the bytes are text.
_STEP_BYTES = 256


def stretches(data: bytes, also: Iterable[tuple[int, int]] = ()) -> list[range]:
    """Return where the data has text, with its context and the spans in `also`, in order and apart."""
    classes = data.translate(_CLASSES)
    spans = [span for automaton in _STRINGS for span in _spans(classes, automaton)]
    merged: list[range] = []
    for start, end in sorted([*spans, *also]):
        wide = range(max(0, start - _CONTEXT_BYTES), min(len(data), end + _CONTEXT_BYTES))
        if merged and wide.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, wide.stop))
        else:
            merged.append(wide)
    return merged


def _spans(classes: bytes, automaton: ahocorasick_rs.BytesAhoCorasick) -> Iterator[tuple[int, int]]:
    reached = 0
    for _, start, end in automaton.find_matches_as_indexes(classes):
        if end > reached:
            reached = start + _STEP_BYTES
            yield start, end + _STEP_BYTES
