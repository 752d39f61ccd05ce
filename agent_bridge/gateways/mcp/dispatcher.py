"""Answering the SDK's requests, so that mail counts as read only once the client has it.

Each call runs in a thread of its own. One that sets `Call.on_delivery` has a second step, its delivery, which the same
thread does after the result has been handed to the SDK. A cancellation before then prevents the delivery, and one that
crosses the result undoes it.
"""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any, NamedTuple

from mcp import types

from .call import Call
from .toolbox import Result, Toolbox

# The SDK gets this long to write a result before the result counts as delivered.
_WRITE_SECONDS = 0.1
_HANDOVER_SECONDS = 5


class _RequestKey(NamedTuple):
    """What names a request. Over HTTP, each session numbers its own."""

    session: str | None
    request_id: object


class _Delivery(NamedTuple):
    request: _RequestKey
    call: Call
    thread: threading.Thread


class Dispatcher:
    """Owns the threads that run calls, and the latest delivery. Only the server's event loop may call it."""

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._last_delivery: _Delivery | None = None
        self._recording: threading.Thread | None = None
        """The thread that last marked mail read or unread, or is about to."""

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
            for tool in self._toolbox.tools.values()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if self._recording:
            # Otherwise this call could see mail as unread that the client has just been given.
            await asyncio.to_thread(self._recording.join)
        call = self._toolbox.new_call(params.name, params.arguments or {})
        outcome = Future[Result]()
        # A running future cannot be cancelled, so the thread can always set its result.
        outcome.set_running_or_notify_cancel()
        handed_over = threading.Event()
        # The thread is no daemon: if the client hangs up, it still records a delivery, or takes a request back.
        thread = threading.Thread(target=self._run, args=(params.name, call, outcome, handed_over))
        thread.start()
        try:
            result = await asyncio.wrap_future(outcome)
        except BaseException:
            call.cancelled.set()
            raise
        finally:
            handed_over.set()
        if call.on_delivery:
            self._last_delivery = _Delivery(_key_of(context, context.request_id), call, thread)
            self._recording = thread
        content = types.TextContent(type="text", text=result.text)
        return types.CallToolResult(content=[content], is_error=result.is_error)

    async def cancel(self, context: Any, params: types.CancelledNotificationParams) -> None:
        """Undo the latest delivery if that is what was cancelled. The client ignores a result that was on its way."""
        delivery = self._last_delivery
        if delivery is None or delivery.request != _key_of(context, params.request_id):
            return
        self._last_delivery = None
        delivery.call.cancelled.set()
        self._recording = threading.Thread(target=_recall, args=(delivery,))
        self._recording.start()

    def _run(self, name: str, call: Call, outcome: Future[Result], handed_over: threading.Event) -> None:
        """Run a call and its delivery, in the call's own thread."""
        with call.cleanup:
            outcome.set_result(self._toolbox.run(name, call))
            if call.on_delivery is None or not handed_over.wait(_HANDOVER_SECONDS):
                return
            is_cancelled = call.cancelled.wait(_WRITE_SECONDS)
            if not is_cancelled:
                call.on_delivery()


def _recall(delivery: _Delivery) -> None:
    delivery.thread.join()
    if delivery.call.on_recall:
        delivery.call.on_recall()


def _key_of(context: Any, request_id: object) -> _RequestKey:
    session = context.request.headers.get("mcp-session-id") if context.request else None
    return _RequestKey(session, request_id)
