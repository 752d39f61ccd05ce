"""A bound on the bytes that large requests and replies hold in memory, of which no bridge can take more than a part."""

import asyncio
from collections import Counter
from types import TracebackType
from typing import Self

from agent_bridge.protocol import limits

# A request or reply of at most this size needs no share.
SMALL_BYTES = 64 * limits.KIB
_ALL_BYTES = 96 * limits.MIB
_BRIDGE_BYTES = 24 * limits.MIB


class Budget:
    """Owns the count of bytes that each bridge holds. Only the event loop's thread may call it."""

    def __init__(self) -> None:
        self._used = Counter[str]()
        self._freed = asyncio.Event()

    async def take(self, bridge: str, size: int) -> None:
        """Wait until both the relay and the bridge have room for `size` bytes, and take them."""
        while self._used.total() + size > _ALL_BYTES or self._used[bridge] + size > _BRIDGE_BYTES:
            await self._freed.wait()
        self._used[bridge] += size

    def give_back(self, bridge: str, size: int) -> None:
        """Free `size` bytes, and wake every request that waits for room."""
        # Subtracting a Counter also drops a bridge whose count reaches zero.
        self._used -= Counter({bridge: size})
        self._freed.set()
        self._freed = asyncio.Event()


class Share:
    """The part of the budget that one request holds. Leaving the `with` block gives it back."""

    __slots__ = ("_bridge", "_budget", "_size")

    def __init__(self, budget: Budget, bridge: str) -> None:
        self._budget = budget
        self._bridge = bridge
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.shrink_to(0)

    async def take(self, size: int) -> None:
        """Replace the share by one of `size` bytes, waiting for room if need be."""
        # Give back the old share first, or two requests could each wait for what the other holds.
        self.shrink_to(0)
        if size > SMALL_BYTES:
            await self._budget.take(self._bridge, size)
            self._size = size

    def shrink_to(self, size: int) -> None:
        """Give back whatever the share holds beyond `size` bytes."""
        if size < self._size:
            self._budget.give_back(self._bridge, self._size - size)
            self._size = size
