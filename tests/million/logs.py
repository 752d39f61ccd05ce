"""The workers' own record of what was sent and read, in each peer's project folder.

Every entry is one `os.write` to a file that is open for appending, so a SIGKILL loses none that was written.
"""

import os
from enum import StrEnum
from typing import NamedTuple

SENT = "sent.log"
HANDED = "handed.log"


class Result(StrEnum):
    RELAYED = "relayed"
    SAVED = "saved"
    """The relay could not be reached, and the product has promised that the message will go by itself."""
    REFUSED = "refused"


class Send(NamedTuple):
    """A send that has returned."""

    number: int
    result: Result
    milliseconds: float
    cpu_milliseconds: float


class Appender:
    def __init__(self, path):
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def add_send(self, send):
        self._add(f"{send.number} {send.result} {send.milliseconds:.2f} {send.cpu_milliseconds:.2f}")

    def add_body(self, body):
        self._add(body)

    def _add(self, line):
        os.write(self._descriptor, f"{line}\n".encode())


class SendLog:
    """Reads one sender's log, a part at a time if it is still growing."""

    def __init__(self, folder):
        self._path = folder / SENT
        self._offset = 0

    def new_sends(self):
        """Yield the sends that no earlier call has."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                number, result, milliseconds, cpu_milliseconds = line.decode().split()
                yield Send(int(number), Result(result), float(milliseconds), float(cpu_milliseconds))


def handed_bodies(folder):
    """Return what a peer's reader was handed, in order."""
    return (folder / HANDED).read_text().splitlines()
