"""Noticing that an HTTP client has gone, so that the work which it asked for is cancelled."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from starlette.types import Message, Receive, Send


async def unless_hung_up(receive: Receive, send: Send, answer: Callable[[Send], Coroutine[Any, Any, None]]) -> None:
    """Answer a request whose body has been read, and cancel that if the client hangs up before the reply's end."""

    async def send_and_watch(message: Message) -> None:
        if message["type"] == "http.response.body" and not message.get("more_body"):
            # The server reports the end of a reply as a disconnection too.
            watching.cancel()
        await send(message)

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        answering.cancel()

    async with asyncio.TaskGroup() as group:
        answering = group.create_task(answer(send_and_watch))
        watching = group.create_task(watch())
        answering.add_done_callback(lambda _: watching.cancel())
