"""Turning the fuzzer's bytes into a test case.

The first byte picks one of a target's modes, such as "sign this payload". The rest may hold repeats, because a fuzzer
would otherwise never build the deep or long inputs on which parsers differ or slow down.
"""

import re

_REPEAT = re.compile(rb"\xfe(.)([^\xfe]{1,24})\xfe", re.DOTALL)
_MOST_BYTES = 64 * 1024


def case(mode, payload):
    """Return the input that `split` takes apart into this mode and payload."""
    return bytes([mode]) + payload


def repeat(piece, power):
    """Return the bytes that stand for `piece`, 2 ** `power` times."""
    return b"\xfe" + bytes([power]) + piece + b"\xfe"


def split(data, modes):
    """Return the mode, below `modes`, and the payload with its repeats written out."""
    room = _MOST_BYTES

    def written_out(found):
        nonlocal room
        count = min(2 ** (found[1][0] % 16), room // len(found[2]))
        room -= count * len(found[2])
        return found[2] * count

    mode = data[0] % modes if data else 0
    return mode, _REPEAT.sub(written_out, data[1:])


def variants(payload):
    """Return a JSON object, and copies of it with the values on which Pythons are known to differ."""
    extras = [
        *(repeat(b"[", power) + repeat(b"]", power) for power in (5, 6, 10, 11)),
        repeat(b'{"a":', 9) + b"0" + repeat(b"}", 9),
        repeat(b"9", 12),
        b'[NaN,-Infinity,1e999,-0,1.5,true,null,"\\ud800\\u00e9\\n"]',
    ]
    return [payload, *(payload[:-1] + b',"extra":' + extra + b"}" for extra in extras)]
