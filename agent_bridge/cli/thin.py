"""A command's own process, while the daemon runs it: passing on its line, and writing out what comes back.

Like `system.channel`, this imports nothing that takes time. It does not parse the line either. It only finds the
command's name, and the daemon's parser does the rest.
"""

import os
import stat
import sys
import time

from agent_bridge.protocol.version import __version__
from agent_bridge.system import channel, sandbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    # What was printed: each piece with the descriptor that it is for.
    Printed = list[tuple[int, bytes]]

COMMANDS = ("send", "wait", "hook", "inbox", "status")
_FOLDER_NAME = ".agent-bridge"
# Each of these prints its mail on this descriptor.
_LISTENERS = {"wait": 1, "hook": 2}
_CONNECT_SECONDS = 2.0
# A daemon that has answered none of this many heartbeats is suspended or hung.
_UNANSWERED_BEATS = 10
# A process that has not run for this long was suspended, and the daemon may be about to give its listener up.
_GAP_SECONDS = channel.SILENCE_SECONDS - channel.BEAT_SECONDS
_SUCCESSOR_SECONDS = 15.0
_SUCCESSOR_STEP_SECONDS = 0.05
# A listener starts no more daemons after this many in a row have died soon after taking it.
_SHORT_LIVES = 10
_SHORT_SECONDS = 5.0


class _Again(Exception):
    """The command has to be handed over anew."""


class ThinCommand:
    """One command line, and all that has to last from one try at running it to the next. One thread may call it."""

    def __init__(self, arguments: list[str], env: "Mapping[str, str]") -> None:
        self.arguments = arguments
        self.name = command_in(arguments)
        self.key = os.urandom(16).hex()
        self.stdin: bytes | None = None
        """What has been read from stdin."""
        self.shown: tuple[str, str, list[str], int] | None = None
        """Mail that was printed and not yet confirmed: its state folder, its peer, its ids, and the exit code."""
        self.notes: dict[str, object] = {}
        self.was_offered = False
        """Some daemon has been sent the command."""
        self.may_start_daemon = True
        self.met_silent_daemon = False
        self._env = env
        self._is_thin = self.name in COMMANDS and "--help" not in arguments and "-h" not in arguments
        self._started = time.monotonic()
        self._successor_due = 0.0
        self._short_lives = 0
        self._last_daemon = 0

    @property
    def waited(self) -> float:
        """The seconds since the command began."""
        return time.monotonic() - self._started

    def may_try(self, daemon_pid: int) -> bool:
        """Tell whether to offer the command to a daemon. That is true once for each, since one may decline it."""
        is_new = daemon_pid != self._last_daemon
        self._last_daemon = daemon_pid
        if not (is_new and self._is_possible()):
            return False
        self.may_start_daemon = True
        return True

    def hand_over(self) -> int | None:
        """Have the daemon run the command and return its exit code, or None if this process has to finish it."""
        if not self._is_thin:
            return None
        started = time.monotonic()
        try:
            folder = next(self._state_folders(), None)
            if folder is None and self.name == "hook":
                # The hook runs after every turn of every conversation, and most are in no bridge.
                return 0
            if folder is None or not self._is_possible():
                return None
            return self._try_until_settled(folder)
        except TimeoutError:
            self.met_silent_daemon = True
        except ConnectionResetError:
            is_short = time.monotonic() - started < _SHORT_SECONDS
            self._short_lives = self._short_lives + 1 if is_short else 0
            self.may_start_daemon = self._short_lives < _SHORT_LIVES
        except (OSError, ValueError):
            pass
        return None

    def _is_possible(self) -> bool:
        if not self._is_thin or None in (sys.stdin, sys.stdout, sys.stderr):
            return False
        # An older Windows console takes colours only from the process that it belongs to.
        is_windows_console = sys.platform == "win32" and (sys.stdout.isatty() or sys.stderr.isatty())
        return not is_windows_console and sandbox.allows_daemon(self._env)

    def _try_until_settled(self, folder: str) -> int | None:
        while True:
            connection = self._connect(folder)
            try:
                connection.send(channel.COMMAND, self._request())
                return self._follow(connection)
            except _Again:
                if self.shown:
                    return None
            finally:
                connection.close()

    def _connect(self, folder: str) -> channel.Connection:
        while True:
            try:
                return channel.connect(folder, _CONNECT_SECONDS)
            except OSError:
                if time.monotonic() >= self._successor_due:
                    raise
            time.sleep(_SUCCESSOR_STEP_SECONDS)

    def _request(self) -> dict[str, object]:
        self.was_offered = True
        return {
            "version": __version__,
            "arguments": self.arguments,
            "cwd": os.getcwd(),
            "view": channel.view_from(os.getcwd()),
            "env": dict(self._env),
            "file_encoding": sys.getfilesystemencoding(),
            "pid": os.getpid(),
            "key": self.key,
            "waited": self.waited,
            "notes": self.notes,
            "stdin": self.stdin,
            "terminals": {
                descriptor: os.get_terminal_size(descriptor)[0]
                for descriptor in (1, 2)
                if os.isatty(descriptor) and not is_null_device(descriptor)
            },
            "terminal_encoding": sys.stdout.encoding,
            "is_discarded": is_null_device(1),
        }

    def _follow(self, connection: channel.Connection) -> int | None:
        """Act on the daemon's frames until it has finished with the command."""
        for kind, *details in self._frames(connection):
            if kind == channel.NOTE:
                self.notes[details[0]] = details[1]
            elif kind == channel.PROGRESS:
                _write([(2, details[0])])
            elif kind == channel.MAIL:
                printed, folder, peer_id, message_ids, code = details
                _lock_until_exit(os.path.join(folder, "peers", peer_id, channel.PRINTING_LOCK))
                _send_if_open(connection, channel.WRITING)
                if not _write(printed):
                    return 1
                self.shown = (folder, peer_id, message_ids, code)
                connection.send(channel.WRITTEN)
            elif kind == channel.DONE:
                printed, code = details
                return int(code) if _write(printed) else 1
            elif kind == channel.NEEDS_STDIN:
                # The file gate has to know which file stdin is, and only this process can find that out.
                if os.isatty(0) or stat.S_ISREG(os.fstat(0).st_mode):
                    return None
                self.stdin = sys.stdin.buffer.read(details[0])
                raise _Again
            elif kind == channel.STOPPING and details[0]:
                self._successor_due = time.monotonic() + _SUCCESSOR_SECONDS
                raise _Again
            elif kind == channel.AGAIN:
                raise _Again
            elif kind != channel.ALIVE:
                self.may_start_daemon = kind != channel.STOPPING
                return None
        _write_error("nobody is reading it")
        return 1

    def _frames(self, connection: channel.Connection) -> "Iterator[channel.Frame]":
        """Yield the daemon's frames, and send heartbeats meanwhile. It ends if a listener's output loses its reader."""
        output = _LISTENERS.get(self.name or "")
        last_beat = time.monotonic()
        unanswered = 0
        while unanswered < _UNANSWERED_BEATS:
            try:
                frame = connection.receive(max(0.001, last_beat + channel.BEAT_SECONDS - time.monotonic()))
            except TimeoutError:
                frame = None
            since_beat = time.monotonic() - last_beat
            # Mail that came during a suspension may have been handed to another listener since.
            is_note = frame is not None and frame[0] == channel.NOTE
            if output and since_beat > _GAP_SECONDS and not (self.shown or is_note):
                raise _Again
            if frame:
                unanswered = 0
                yield frame
            elif output and not self.shown and _has_lost_reader(output):
                return
            else:
                unanswered += 1
                last_beat = time.monotonic()
                _send_if_open(connection, channel.ALIVE)
        raise TimeoutError

    def _state_folders(self) -> "Iterator[str]":
        """Yield the state folders that the command may mean. `StateDir.find` has the last word on that."""
        places = self._hook_places() if self.name == "hook" else []
        if named := self._env.get("AGENT_BRIDGE_DIR"):
            yield os.path.expanduser(named)
            return
        for place in (*places, os.getcwd()):
            here = os.path.abspath(place)
            while True:
                if os.path.isdir(os.path.join(here, _FOLDER_NAME)):
                    yield os.path.join(here, _FOLDER_NAME)
                if os.path.dirname(here) == here:
                    break
                here = os.path.dirname(here)

    def _hook_places(self) -> list[str]:
        """Read the hook's event, and return the folders that it and Claude Code's variable name."""
        # `json` takes half as long to import as Python does to start, and this is the part of it that reads a string.
        from _json import scanstring

        if self.stdin is None:
            self.stdin = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
        after_keys = [text.lstrip(": \t\r\n") for text in self.stdin.decode().split('"cwd"')[1:]]
        places = [scanstring(text, 1)[0] for text in after_keys if text.startswith('"')]
        return [*places, self._env.get("CLAUDE_PROJECT_DIR", "")]


def command_in(arguments: list[str]) -> str | None:
    """Return the first word that is neither one of the program's own options nor the value of one."""
    words = iter(arguments)
    for word in words:
        if word == "--as":
            next(words, None)
        elif word not in ("--json", "--confirm") and not word.startswith("--as="):
            return word
    return None


def _send_if_open(connection: channel.Connection, kind: str) -> None:
    try:
        connection.send(kind)
    except OSError:
        # The daemon's last frames may still be there to read.
        return


def _lock_until_exit(path: str) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    try:
        # It does not wait, since nothing may hold up mail that the daemon has handed over.
        fcntl.flock(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        # At worst, a listener that starts now shows the same mail.
        return


def _has_lost_reader(descriptor: int) -> bool:
    if sys.platform == "win32":
        # There, a pipe shows that it is broken only when it is written to, which also consumes no mail.
        return False
    import select

    watcher = select.poll()
    watcher.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watcher.poll(0))


def _write(printed: "Printed") -> bool:
    """Write out what a command printed, and return whether its result could be. Warnings may go unread."""
    for number, (descriptor, data) in enumerate(printed, 1):
        try:
            write_all(descriptor, data)
        except OSError as error:
            if descriptor == 1 or number == len(printed):
                _write_error(error.strerror or "it is closed")
                return False
    return True


def is_null_device(descriptor: int) -> bool:
    """Tell whether what is written to a descriptor is thrown away."""
    if sys.platform != "win32":
        return os.path.samestat(os.fstat(descriptor), os.stat(os.devnull))
    # NUL passes for a terminal, but only a console has a size.
    try:
        os.get_terminal_size(descriptor)
    except (OSError, ValueError):
        return os.isatty(descriptor)
    return False


def write_all(descriptor: int, data: bytes) -> None:
    """Write straight to a descriptor, so that what cannot be written is not left in a buffer to fail at exit."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            import select

            # Some parents hand down a pipe that does not block.
            select.select([], [descriptor], [])


def _write_error(reason: str) -> None:
    try:
        write_all(2, f"error: Cannot write the output: {reason}.\nRun it again with its output open.\n".encode())
    except OSError:
        return
