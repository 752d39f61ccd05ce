"""The awaited form of the public API, and what cancelling it does."""

import asyncio
import inspect
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

import agent_bridge
from agent_bridge import AsyncAgents, AsyncBridge, TimedOut
from agent_bridge.api.awaitable import AwaitableForm
from agent_bridge.client.mailbox import replies
from agent_bridge.client.mailbox.listener import Listener
from tests.agents.conftest import fleet  # noqa: F401
from tests.support.projects import until

ENDLESS = """
print("first words", flush=True)
time.sleep(600 if last == "hold" else 0)
"""


async def eventually(condition):
    return await asyncio.to_thread(until, condition)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("name", ["Bridge", "Hub", "Tasks", "Agents", "Listener"])
def test_every_method_has_an_awaited_form_with_the_same_parameters(name):
    blocking = getattr(agent_bridge, name)
    awaited = getattr(agent_bridge, f"Async{name}")
    for member in dir(blocking):
        if member.startswith("_"):
            continue
        method = getattr(blocking, member)
        if inspect.isroutine(method) and callable(method):
            form = getattr(awaited, member)
            assert inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form), member
            assert inspect.signature(form).parameters == inspect.signature(method).parameters, member


def test_a_new_method_appears_by_itself_and_does_not_run_on_the_loop():
    class Counter:
        def thread(self):
            return threading.current_thread()

        def count(self, to) -> Iterator[int]:
            return iter(range(to))

    class AsyncCounter(AwaitableForm[Counter], of=Counter):
        pass

    async def run():
        counter = AsyncCounter(Counter)
        assert await counter.thread() is not threading.current_thread()
        assert [n async for n in counter.count(to=3)] == [0, 1, 2]

    asyncio.run(run())


def test_cancelling_an_ask_or_timing_it_out_ends_the_run(fleet):  # noqa: F811
    fleet.add("writer", ENDLESS)

    async def run():
        agents = AsyncAgents(fleet.project.state)
        async with await AsyncBridge.open(fleet.project.state) as bridge:
            began = asyncio.Event()
            asking = asyncio.create_task(bridge.hub.ask("writer", "hold", on_output=lambda _: began.set()))
            await began.wait()
            following = agents.follow((await agents.runs("writer"))[0].id)
            assert await anext(following) == "first words\n"
            await cancel(asking)
            assert [piece async for piece in following] == []

            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as limit:

                    async def run_out(_):
                        limit.reschedule(0)

                    await agents.run("writer", "hold", on_output=run_out)
            assert (await bridge.hub.ask("writer", "go")).answer == "first words"
            assert [message for message in await bridge.inbox() if message.origin == "peer"] == []

    asyncio.run(run())
    assert fleet.statuses("writer") == ["cancelled", "cancelled", "done"]


def test_cancelling_the_run_of_a_stopped_agent_leaves_it_stopped(fleet):  # noqa: F811
    fleet.add("writer", ENDLESS, start=False)

    async def run():
        running = asyncio.create_task(AsyncAgents(fleet.project.state).run("writer", "hold"))
        await eventually(lambda: fleet.statuses("writer") == ["running"])
        await cancel(running)

    asyncio.run(run())
    assert (fleet.statuses("writer"), fleet.agents.get("writer").state) == (["cancelled"], "stopped")


def test_a_cancelled_wait_consumes_no_mail(backend, mobile, monkeypatch):
    async def run():
        bridge = await AsyncBridge.open(mobile.state)
        waiting = asyncio.create_task(bridge.wait())
        await eventually(mobile.is_heard)
        await cancel(waiting)
        backend.api().send("question", "kept")

        # This time the cancellation comes just after the mail has been marked read.
        loop = asyncio.get_running_loop()
        confirm = Listener.confirm

        def confirm_and_cancel(listener, messages):
            confirm(listener, messages)
            loop.call_soon_threadsafe(waiting.cancel)

        with monkeypatch.context() as patch:
            patch.setattr(Listener, "confirm", confirm_and_cancel)
            waiting = asyncio.create_task(bridge.wait())
            await asyncio.wait([waiting])
        assert waiting.cancelled()

        async with await bridge.listen() as listener:
            messages = await listener.take(30)
            await listener.confirm(messages)
        assert [message.text for message in messages] == ["kept"]
        with pytest.raises(TimedOut):
            await bridge.wait(0)

    asyncio.run(run())


@pytest.mark.slow
def test_two_hundred_asks_are_under_way_at_once_beside_a_pool_of_one(backend, mobile):
    async def run():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        bridge = await AsyncBridge.open(backend.state)
        asked = await AsyncBridge.open(mobile.state)
        asks = [asyncio.create_task(bridge.hub.ask("mobile", str(n))) for n in range(200)]
        questions = {}
        while len(questions) < len(asks):
            questions |= {one.text: one for one in await asked.wait(120, settle=1) if one.type == "question"}
        await asked.send("answer", "the last", reply_to=questions["199"].id)
        assert (await asks.pop()).answer == "the last"
        await asyncio.gather(*map(cancel, asks))
        assert replies.live_claims(backend.mailbox.peer_dir) == []

    asyncio.run(run())
