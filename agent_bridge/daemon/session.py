"""The daemon's link to one command's own process, for as long as it runs that command."""

import threading
from collections.abc import Callable
from contextlib import suppress

from agent_bridge.system import channel

_WRITING_CHECK_SECONDS = 0.25


class Abandoned(BaseException):
    """The command is given up in the daemon, and its caller is sent `frame`.

    It is no `Exception`, so that it passes the handlers that would print it as the command's error.
    """

    def __init__(self, *frame: object) -> None:
        self.frame = frame


class Session:
    """Owns the connection, and the thread that hears the caller's heartbeats. Any thread may call it."""

    def __init__(self, connection: channel.Connection, on_caller_gone: Callable[[], None]) -> None:
        """`on_caller_gone` wakes the command, so that it calls `require_caller` soon."""
        self._connection = connection
        self._on_caller_gone = on_caller_gone
        self._send_lock = threading.Lock()
        self._changed = threading.Condition()
        self._is_caller_there = True
        self._is_closed = False
        self._is_writing = False
        self._is_written = False
        self._is_finished = False
        self._stopping: Abandoned | None = None
        threading.Thread(target=self._hear, daemon=True).start()

    def send(self, *frame: object) -> None:
        """Send a frame. If the caller has gone, `require_caller` says so."""
        with self._send_lock, suppress(OSError):
            self._connection.send(*frame)

    def finish(self, *frame: object) -> None:
        """Send the last frame. The connection stays open until the caller has had time to read it."""
        self.send(*frame)
        self._is_finished = True

    def require_caller(self) -> None:
        """Raise `Abandoned` if the caller has ended or is suspended, or the daemon is stopping."""
        if self._stopping:
            raise self._stopping
        if not self._is_caller_there:
            raise Abandoned(channel.AGAIN)

    def deliver(self, frame: tuple[object, ...], is_given_up: Callable[[], bool]) -> None:
        """Send a frame, and return once the caller has written out what it holds.

        A caller whose reader is slow cannot send heartbeats, so it is waited for until `is_given_up`.
        """
        self.require_caller()
        self.send(*frame)
        with self._changed:
            while not self._is_written:
                is_there = self._is_caller_there or (self._is_writing and not self._is_closed)
                if not is_there:
                    raise Abandoned(channel.AGAIN)
                has_news = self._changed.wait(_WRITING_CHECK_SECONDS)
                # A caller that has not begun to write would still do so if it came back within its time of silence.
                if not has_news and self._is_writing and is_given_up():
                    raise Abandoned(channel.AGAIN)

    def interrupt(self, *, is_replaced: bool) -> None:
        """Give the command back to its caller at its next `require_caller`, because the daemon is stopping."""
        self._stopping = Abandoned(channel.STOPPING, is_replaced)

    def _hear(self) -> None:
        while True:
            try:
                kind, *_ = self._connection.receive(channel.SILENCE_SECONDS)
            except TimeoutError:
                if self._is_finished:
                    break
                self._note_caller(is_there=False)
            except OSError:
                break
            else:
                self._is_writing |= kind == channel.WRITING
                self._is_written |= kind == channel.WRITTEN
                self._note_caller(is_there=True)
                if kind == channel.ALIVE:
                    self.send(channel.ALIVE)
        self._is_closed = True
        self._note_caller(is_there=False)
        with self._send_lock:
            self._connection.close()

    def _note_caller(self, *, is_there: bool) -> None:
        with self._changed:
            self._is_caller_there = is_there
            self._changed.notify_all()
        if not is_there and not self._is_finished:
            self._on_caller_gone()
