"""A run's output on its way to its caller, as hidden messages that reply to the request.

A request's option `stream` says when its caller wants them: all along, or only just before it stops waiting. Each piece
says where in the output it starts, so a piece that was lost ends the stream and leaves no gap in it.
"""

from collections.abc import Callable

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from .requests import options_of

OUTPUT = "run_output"
# A caller that does not watch gets the output this long before its timeout.
_LAST_MS = 3000
# Each piece costs a tunnel two requests, so the gaps between them grow with the run's age.
_GAP_FOR_AGE = 1 / 30
_MOST_GAP_MS = 10_000


def window(timeout: float, *, is_watched: bool) -> tuple[int, int]:
    """Return from when until when a caller wants the output, in milliseconds after the request has arrived."""
    until = clock.bounded(round(timeout * 1000))
    return (0 if is_watched else max(1, until - _LAST_MS), until)


def is_watched(stream: tuple[int, int] | None) -> bool:
    """Tell whether a request's caller shows the output as it comes. Only such a one wants it from the very start."""
    return stream is not None and stream[0] == 0


class OutputSender:
    """Owns how much of one run's output its caller has been sent. One thread at a time may call it."""

    def __init__(self, mailbox: Mailbox, request: StoredMessage, on_queued: Callable[[], None]) -> None:
        self._mailbox = mailbox
        self._request = request
        self._on_queued = on_queued
        start, until = options_of(request).stream or (0, 0)
        self._starts_at = request.stored_at + start
        self._ends_at = request.stored_at + until
        self._due_at = self._starts_at
        self._sent = ""

    def __call__(self, output: str, is_last: bool) -> None:
        """Queue what is new in the output, if that is wanted and due."""
        now = clock.now_ms()
        # A run that ends before its first piece needs none, since its reply says it all.
        is_due = bool(self._sent) if is_last else now >= self._due_at
        if not is_due or now >= self._ends_at or output == self._sent or not output.startswith(self._sent):
            return
        request = self._request
        options = {"offset": len(self._sent)}
        piece = Content(OUTPUT, output[len(self._sent) :], now, reply_to=request.id, hidden=True, options=options)
        # The piece was masked with all of the output around it, which tells the guard more than the piece alone.
        self._mailbox.queue(program_message(piece, [str(request.sender)]))
        self._sent = output
        self._due_at = now + min(_MOST_GAP_MS, round((now - self._starts_at) * _GAP_FOR_AGE))
        self._on_queued()


class OutputReceiver:
    """Owns the output that each peer has sent for one request. One thread calls it."""

    def __init__(self) -> None:
        self._outputs: dict[str, str] = {}

    def add(self, piece: StoredMessage) -> str:
        """Take in a piece, and return its text, or nothing if it does not continue the output."""
        peer = str(piece.sender)
        so_far = self._outputs.get(peer, "")
        if options_of(piece).offset != len(so_far):
            return ""
        self._outputs[peer] = so_far + piece.body
        return piece.body

    def of(self, peer: str) -> str | None:
        return self._outputs.get(peer)
