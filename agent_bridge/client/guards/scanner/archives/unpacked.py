"""What every archive format is unpacked into, and the limits on unpacking."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from agent_bridge.protocol.limits import MIB

UNPACKED_BYTES = 64 * MIB
MOST_MEMBERS = 20_000
DAMAGED = "it is damaged"


class Unsearchable(Exception):
    """An archive cannot be searched. The message is the reason."""


class Member(NamedTuple):
    name: str
    data: bytes


class Unpacked(NamedTuple):
    members: list[Member]
    leftovers: list[bytes]
    """What the archive holds besides: comments, extra fields, and bytes between or after the members."""
    pack: Callable[[Sequence[Member]], bytes]
    """Builds the archive again from the changed members, in their order, and without the leftovers."""


class Budget:
    """One limit for all the archives of a send, nested ones included."""

    def __init__(self, most_bytes: int = UNPACKED_BYTES, most_members: int = MOST_MEMBERS) -> None:
        self._most_bytes = most_bytes
        self._most_members = most_members
        self.bytes_left = most_bytes
        self._members_left = most_members

    def spend(self, size: int) -> None:
        if size > self.bytes_left:
            self.bytes_left = 0
            raise Unsearchable(f"the archives unpack to more than {self._most_bytes // MIB:,} MiB")
        self.bytes_left -= size

    def count_member(self) -> None:
        self._members_left -= 1
        if self._members_left < 0:
            raise Unsearchable(f"the archives have more than {self._most_members:,} members")


def worth_searching(leftovers: Sequence[bytes]) -> list[bytes]:
    """Leave out padding and repeats."""
    return [leftover for leftover in dict.fromkeys(leftovers) if len(leftover.strip(b"\0")) > 4]
