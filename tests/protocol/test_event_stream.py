"""The stream of frames as server-sent events."""

import random

from agent_bridge.protocol import event_stream


def test_a_reader_sees_progress_long_before_a_piece_has_arrived():
    piece = random.Random(1).randbytes(event_stream.PIECE_BYTES)
    events = event_stream.encode(piece)
    assert b"".join(event_stream.decode([events])) == piece
    start = b"".join(event_stream.decode([events[:5000]]))
    assert start and piece.startswith(start)
