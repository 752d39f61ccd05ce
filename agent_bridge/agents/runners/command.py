"""The runner for any program that reads a request on stdin and writes its answer to stdout."""

import codecs
import io
import json
from collections.abc import Callable

from agent_bridge.system import text

from . import child
from .speech import Speech, without_thinking
from .turn import Reply, Turn


def run(turn: Turn) -> Reply:
    """Run the agent's `command`. Any exit code but 0 is a failure."""
    is_plain = turn.settings.plain
    stdin = turn.text if is_plain else turn.as_one_text(instructions=True)
    speech = Speech(turn.emit)
    decoder = _Decoder(turn.emit if is_plain else speech.add)
    finished = child.run(turn, turn.settings.command, stdin, on_output=decoder.take)
    decoder.take(b"", is_last=True)
    speech.end_message()
    if finished.exit_code:
        raise finished.failure()
    answer = finished.stdout.rstrip("\r\n")
    return Reply(answer if is_plain else without_thinking(answer))


class _Decoder:
    """Decodes output as it comes, in the encoding that its first bytes show."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._start = b""
        self._decoder: io.IncrementalNewlineDecoder | None = None

    def take(self, written: bytes, *, is_last: bool = False) -> None:
        if self._decoder is None:
            written = self._start = self._start + written
            is_plainly_utf_8 = len(written) > 1 and written.isascii() and b"\0" not in written
            if len(written) < text.WIDEST_CHARACTER_BYTES and not (is_plainly_utf_8 or is_last):
                return
            characters = codecs.getincrementaldecoder(json.detect_encoding(written))(errors="replace")
            self._decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        if decoded := self._decoder.decode(written, is_last):
            self._on_text(decoded)
