"""Noticing that an HTTP client has gone, so that the work which it asked for is cancelled."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from starlette.types import Receive


async def unless_hung_up(receive: Receive, work: Coroutine[Any, Any, None]) -> None:
    """Await the answering of a request whose body has been read, and cancel it if the client hangs up first."""
    async with asyncio.TaskGroup() as group:
        working = group.create_task(work)
        watching = group.create_task(_hang_up(receive))
        working.add_done_callback(lambda _: watching.cancel())
        watching.add_done_callback(lambda _: working.cancel())


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
