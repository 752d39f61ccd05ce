"""A bound on the bytes that large requests and replies hold in memory, of which no bridge can take more than a part."""

import asyncio
from collections import Counter
from types import TracebackType
from typing import Self

from agent_bridge.protocol import limits

# What is no larger needs no share.
SMALL_BYTES = 64 * limits.KIB
_ALL_BYTES, _BRIDGE_BYTES = 96 * limits.MIB, 24 * limits.MIB


class Budget:
    def __init__(self) -> None:
        self._used, self._freed = Counter[str](), asyncio.Event()

    async def take(self, bridge: str, size: int) -> None:
        while self._used.total() + size > _ALL_BYTES or self._used[bridge] + size > _BRIDGE_BYTES:
            await self._freed.wait()
        self._used[bridge] += size

    def give_back(self, bridge: str, size: int) -> None:
        self._used -= Counter({bridge: size})
        self._freed.set()
        self._freed = asyncio.Event()


class Share:
    """What one request holds of it."""

    __slots__ = ("_bridge", "_budget", "_size")

    def __init__(self, budget: Budget, bridge: str) -> None:
        self._budget, self._bridge, self._size = budget, bridge, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.keep(0)

    async def take(self, size: int) -> None:
        # First, or two requests could each wait for what the other holds.
        self.keep(0)
        if size > SMALL_BYTES:
            await self._budget.take(self._bridge, size)
            self._size = size

    def keep(self, size: int) -> None:
        if size < self._size:
            self._budget.give_back(self._bridge, self._size - size)
            self._size = size
