"""The listening end of the channel: where only this user can call, and checking each caller's password."""

import hmac
import logging
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import channel, files
from .context import Context

log = logging.getLogger(__name__)

_FOLDER_PREFIX = "agent-bridge-daemon-"
_SOCKET_NAME = "channel"
# A socket's path may have about 100 bytes, which is why it is not in the state folder.
_LONGEST_TEMP_FOLDER = 60
_BACKLOG = 128
_PASSWORD_SECONDS = 5.0
_AFTER_ERROR_SECONDS = 0.1


class ChannelServer:
    """Owns the listening socket and its address file. Each caller that proves itself is served in a new thread.

    Only the thread that made it may call it. `serve` has to close the connection that it is given.
    """

    def __init__(self, state_folder: Path, context: Context, serve: Callable[[channel.Connection], None]) -> None:
        self._state_folder = state_folder
        self._context = context
        self._serve = serve
        self._address_file = Path(channel.address_file(state_folder))
        self._callers_password = _new_password()
        self._daemons_password = _new_password()
        self._listener: socket.socket | None = None
        self._socket_path: Path | None = None
        self._content = b""
        self._is_missing = False

    def open(self) -> None:
        remove_leftovers(self._state_folder)
        listener, address = self._listen()
        self._listener = listener
        identity = channel.identity_of(self._state_folder)
        fields = [channel.VERSION.encode(), identity.encode(), address, self._callers_password, self._daemons_password]
        self._content = b"\0".join(fields)
        if sys.platform == "win32":
            # Whoever can read the password can have commands run outside any sandbox.
            files.make_folder(self._address_file.parent, parents=True, hidden_from_sandbox=True)
        files.write(self._address_file, self._content, durable=False)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def keep_open(self) -> None:
        """Listen anew if the socket or its address has been deleted, as cleaners of temporary files do."""
        was_missing = self._is_missing
        self._is_missing = not all(path.exists() for path in (self._address_file, self._socket_path) if path)
        # It takes two looks, since a file that is made while its folder is being deleted would make the deletion fail.
        if was_missing and self._is_missing:
            self.close()
            self.open()

    def close(self) -> None:
        listener = self._listener
        self._listener = None
        if listener:
            # Closing alone would not end an `accept` that is under way.
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        with suppress(OSError):
            # The folder may have been replaced by one with a daemon of its own.
            if self._address_file.read_bytes() == self._content:
                files.remove(self._address_file)
        if self._socket_path:
            _remove_socket(self._socket_path)

    def _listen(self) -> tuple[socket.socket, bytes]:
        if sys.platform == "win32" or channel.USES_PORT:
            listener = socket.create_server((channel.LOOPBACK, 0), backlog=_BACKLOG)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener, str(listener.getsockname()[1]).encode()
        temp_dir = self._context.temp_dir
        parent = temp_dir if len(os.fsencode(temp_dir)) <= _LONGEST_TEMP_FOLDER else Path("/tmp")
        # Only its owner can enter the folder that `mkdtemp` makes.
        self._socket_path = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=parent), _SOCKET_NAME)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self._socket_path))
        listener.listen(_BACKLOG)
        return listener, os.fsencode(self._socket_path)

    def _accept(self, listener: socket.socket) -> None:
        while self._listener is listener:
            try:
                accepted, _ = listener.accept()
                threading.Thread(target=self._admit, args=(channel.Connection(accepted),), daemon=True).start()
            except (OSError, RuntimeError):
                # The listener has been closed, or the process is out of descriptors or threads for now.
                time.sleep(_AFTER_ERROR_SECONDS)

    def _admit(self, connection: channel.Connection) -> None:
        try:
            given = connection.receive_bytes(channel.PASSWORD_CHARACTERS, _PASSWORD_SECONDS)
            if not hmac.compare_digest(given, self._callers_password):
                raise PermissionError
            connection.send_bytes(self._daemons_password)
            self._serve(connection)
        except OSError:
            connection.close()
        except Exception:
            log.exception("a call failed")
            connection.close()


def remove_leftovers(state_folder: Path) -> None:
    """Delete the socket and the address of a daemon that was killed."""
    address_file = Path(channel.address_file(state_folder))
    with suppress(OSError, ValueError, IndexError):
        _remove_socket(Path(os.fsdecode(address_file.read_bytes().split(b"\0")[2])))
        files.remove(address_file)


def _new_password() -> bytes:
    return os.urandom(channel.PASSWORD_CHARACTERS // 2).hex().encode()


def _remove_socket(path: Path) -> None:
    if path.name == _SOCKET_NAME and path.parent.name.startswith(_FOLDER_PREFIX):
        with suppress(OSError):
            path.unlink(missing_ok=True)
            path.parent.rmdir()
