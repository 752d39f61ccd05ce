"""The private local channel to a state folder's daemon: its frames, its address file, and the caller's end of it.

Every thin command loads this module, so it imports nothing that Python's start-up has not, apart from small parts
that are written in C. `pathlib`, `socket` or `typing` would each add half to such a command's time.

The channel is a Unix socket in a folder that only this user can enter, and on Windows a port on loopback. On both,
the caller first sends a password from the address file, and the daemon answers with a second one. So a stranger can
neither call the daemon nor, by taking over the port of one that has died, be given a command's environment.
"""

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    FilePath = str | os.PathLike[str]
    Frame = tuple[Any, ...]

# A caller and a daemon of different versions of the program work together as long as this is the same.
VERSION = "1"
PASSWORD_CHARACTERS = 32
LOOPBACK = "127.0.0.1"
USES_PORT = sys.platform == "win32"

# A frame is a tuple that starts with its kind. These are a caller's, with what follows the kind.
COMMAND = "command"  # a dict with the fields of `cli.remote.Request`
POKE = "poke"  # nothing
REVIEW = "review"  # nothing. The answer is DONE, once the daemon has acted on what is in the folder.
STOP = "stop"  # the Python of the daemon that is to replace it, or None
WRITING = "writing"  # nothing. It has taken the mail, and may now be silent for as long as its reader is slow.
WRITTEN = "written"  # nothing
# Each side sends this once a second while a command runs.
ALIVE = "alive"
# These are the daemon's.
NOTE = "note"  # a name and a value, for any later try at the command
PROGRESS = "progress"  # bytes for stderr
MAIL = "mail"  # the output so far, the state folder, the peer's id, the ids of the messages, and the exit code
DONE = "done"  # the rest of the output, and the exit code
NEEDS_STDIN = "needs stdin"  # the most bytes to read
AGAIN = "again"  # nothing. The caller fell silent, so its command was given up.
DECLINED = "declined"  # nothing. The command has to run in the caller's process.
STOPPING = "stopping"  # whether another daemon is about to take its place

# A listener locks this file in its peer's folder from when it starts to print, which its daemon may not outlive.
PRINTING_LOCK = "printing.lock"

BEAT_SECONDS = 1.0
# A caller that has been silent for this long is taken to be suspended.
SILENCE_SECONDS = 3.0

_LENGTH_BYTES = 4
_READ_BYTES = 1 << 16
_MARSHAL_VERSION = 4
_SEND_SECONDS = 10.0
_POKE_SECONDS = 0.5


class Connection:
    """One end of the channel. One thread may send while another receives. Every failure is an `OSError`."""

    def __init__(self, socket: _socket.socket) -> None:
        self._socket = socket
        self._pending = bytearray()

    def close(self) -> None:
        self._socket.close()

    def send(self, *frame: object) -> None:
        data = marshal.dumps(frame, _MARSHAL_VERSION)  # type: ignore[arg-type]
        self.send_bytes(len(data).to_bytes(_LENGTH_BYTES, "big") + data)

    def send_bytes(self, data: bytes) -> None:
        self._socket.settimeout(_SEND_SECONDS)
        self._socket.sendall(data)

    def receive(self, timeout: float) -> "Frame":
        """Return the next frame. After a `TimeoutError`, the call can be repeated and nothing is lost."""
        self._fill(_LENGTH_BYTES, timeout)
        length = int.from_bytes(self._pending[:_LENGTH_BYTES], "big")
        data = self.receive_bytes(_LENGTH_BYTES + length, timeout)
        frame: Frame = marshal.loads(data[_LENGTH_BYTES:])
        return frame

    def receive_bytes(self, count: int, timeout: float) -> bytes:
        self._fill(count, timeout)
        data = bytes(self._pending[:count])
        del self._pending[:count]
        return data

    def _fill(self, count: int, timeout: float) -> None:
        while len(self._pending) < count:
            self._socket.settimeout(timeout)
            piece = self._socket.recv(_READ_BYTES)
            if not piece:
                raise ConnectionResetError("the other end has closed the channel")
            self._pending += piece


def identity_of(state_folder: "FilePath") -> str:
    """Return what tells a state folder from its copies. No repository or archive can bring that along."""
    status = os.stat(state_folder)
    return f"{status.st_dev}-{status.st_ino}"


def view_from(folder: "FilePath") -> list[str]:
    """Return what differs between two processes to which the same paths or process ids may mean different things."""
    namespaces = [f"/proc/self/ns/{kind}" for kind in ("mnt", "pid", "net")]
    user = ""
    if sys.platform != "win32":
        user = str(os.geteuid())
    return [identity_of(folder), user, *(os.readlink(link) for link in namespaces if os.path.lexists(link))]


def address_file(state_folder: "FilePath") -> str:
    """Return the file with a daemon's address. On Windows, a state folder is only as private as its project."""
    if sys.platform == "win32":
        # An MCP client may start its server with only a few variables.
        local_data = os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")
        return os.path.join(local_data, "agent-bridge", "channels", identity_of(state_folder))
    return os.path.join(state_folder, "daemon", "channel")


def connect(state_folder: "FilePath", timeout: float) -> Connection:
    """Return a connection to the folder's daemon, once each end has proved itself."""
    with open(address_file(state_folder), "rb") as file:
        fields = file.read(_READ_BYTES).split(b"\0")
    if len(fields) != 5 or fields[:2] != [VERSION.encode(), identity_of(state_folder).encode()]:
        raise ConnectionRefusedError("the address file is another folder's or another version's")
    address, callers_password, daemons_password = fields[2:]
    connection = Connection(_connected_socket(address, timeout))
    try:
        connection.send_bytes(callers_password[:PASSWORD_CHARACTERS])
        if connection.receive_bytes(PASSWORD_CHARACTERS, timeout) != daemons_password:
            raise ConnectionRefusedError("something else answered")
    except BaseException:
        connection.close()
        raise
    return connection


def poke(state_folder: "FilePath") -> None:
    """Have the folder's daemon, if it has one, look at once for what it would notice within seconds anyway."""
    try:
        connection = connect(state_folder, _POKE_SECONDS)
        try:
            connection.send(POKE)
        finally:
            connection.close()
    except OSError:
        return


def _connected_socket(address: bytes, timeout: float) -> _socket.socket:
    target: bytes | tuple[str, int]
    if sys.platform == "win32" or USES_PORT:
        if not address.isdigit():
            raise ConnectionRefusedError("the address is no port")
        socket = _socket.socket(_socket.AF_INET)
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        target = (LOOPBACK, int(address))
    else:
        if os.stat(address).st_uid != os.geteuid():
            raise ConnectionRefusedError("the socket is another user's")
        socket = _socket.socket(_socket.AF_UNIX)
        target = address
    try:
        socket.settimeout(timeout)
        socket.connect(target)
    except BaseException:
        socket.close()
        raise
    return socket
