"""The public API for asyncio. Each class has every method of its blocking namesake, which is where they are written.

A call runs in a thread of its own, so it never blocks the loop and never waits for another call.
"""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Self

from agent_bridge.agents.hub.hub import Hub
from agent_bridge.agents.manager import Agents
from agent_bridge.client.mailbox.listener import DEFAULT_TIMEOUT, Listener
from agent_bridge.records import Message, Setup
from agent_bridge.system import threaded
from agent_bridge.tasks.board import Tasks

from .awaitable import AwaitableForm, awaited, iterated, opened
from .bridge import Bridge


class AsyncHub(AwaitableForm[Hub], of=Hub):
    """`Hub`, awaited. Get one from `AsyncBridge.hub`. Cancelling a verb takes its request back, which ends the run."""

    discover = awaited(Hub.discover)
    ask = awaited(Hub.ask)
    call = awaited(Hub.call)
    delegate = awaited(Hub.delegate)
    pipeline = awaited(Hub.pipeline)
    fanout = awaited(Hub.fanout)
    query = awaited(Hub.query)
    broadcast = awaited(Hub.broadcast)


class AsyncTasks(AwaitableForm[Tasks], of=Tasks):
    """`Tasks`, awaited. Get one from `AsyncBridge.tasks`. Cancelling `wait` leaves the task as it is."""

    create = awaited(Tasks.create)
    ack = awaited(Tasks.ack)
    start = awaited(Tasks.start)
    complete = awaited(Tasks.complete)
    close = awaited(Tasks.close)
    block = awaited(Tasks.block)
    unblock = awaited(Tasks.unblock)
    cancel = awaited(Tasks.cancel)
    archive = awaited(Tasks.archive)
    comment = awaited(Tasks.comment)
    assign = awaited(Tasks.assign)
    update = awaited(Tasks.update)
    link = awaited(Tasks.link)
    get = awaited(Tasks.get)
    list = awaited(Tasks.list)
    boards = awaited(Tasks.boards)
    stats = awaited(Tasks.stats)
    wait = awaited(Tasks.wait)
    watch = awaited(Tasks.watch)
    cautions = awaited(Tasks.cautions)


class AsyncAgents(AwaitableForm[Agents], of=Agents):
    """`Agents`, awaited. Cancelling `run` or `replay` takes the request back, which ends the run."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, peer: str | None = None) -> None:
        super().__init__(partial(Agents, folder, peer=peer))

    # To mypy, `**settings` could hold a second `self`.
    create = awaited(Agents.create)  # type: ignore[arg-type]
    update = awaited(Agents.update)  # type: ignore[arg-type]
    cautions = awaited(Agents.cautions)
    delete = awaited(Agents.delete)
    get = awaited(Agents.get)
    list = awaited(Agents.list)
    prompt = awaited(Agents.prompt)
    start = awaited(Agents.start)
    stop = awaited(Agents.stop)
    kill = awaited(Agents.kill)
    run = awaited(Agents.run)
    replay = awaited(Agents.replay)
    runs = awaited(Agents.runs)
    find_run = awaited(Agents.find_run)
    follow = iterated(Agents.follow)
    run_stats = awaited(Agents.run_stats)
    sessions = awaited(Agents.sessions)
    find_session = awaited(Agents.find_session)
    delete_session = awaited(Agents.delete_session)
    session_stats = awaited(Agents.session_stats)
    remember = awaited(Agents.remember)
    recall = awaited(Agents.recall)
    forget = awaited(Agents.forget)
    search_memory = awaited(Agents.search_memory)
    memory_cautions = awaited(Agents.memory_cautions)
    index_memory = awaited(Agents.index_memory)
    move_memory = awaited(Agents.move_memory)


class AsyncListener(AwaitableForm[Listener], of=Listener):
    """`Listener`, awaited. Get one from `AsyncBridge.listen`, and use it from one task at a time."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    take = awaited(Listener.take)
    confirm = awaited(Listener.confirm)
    close = awaited(Listener.close)


def _wrap(bridge: Bridge) -> "AsyncBridge":
    wrapped = AsyncBridge(lambda: bridge)
    # The role is in the journal, which must not be read on the loop.
    wrapped.role = bridge.role
    return wrapped


class AsyncBridge(AwaitableForm[Bridge], of=Bridge):
    """`Bridge`, awaited. Get one by awaiting `host`, `connect` or `open`. Any task of any loop may call it."""

    def __init__(self, make: Callable[[], Bridge]) -> None:
        super().__init__(make)
        self.hub = AsyncHub(lambda: self._blocking().hub)
        self.tasks = AsyncTasks(lambda: self._blocking().tasks)

    @property
    def peer_id(self) -> str:
        return self._blocking().peer_id

    @cached_property
    def role(self) -> str:
        return self._blocking().role

    @property
    def setup(self) -> Setup:
        return self._blocking().setup

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.disconnect()

    open = staticmethod(opened(Bridge.open, _wrap, Bridge.disconnect))
    host = staticmethod(opened(Bridge.host, _wrap, Bridge.disconnect))
    connect = staticmethod(opened(Bridge.connect, _wrap, Bridge.disconnect))

    invite = awaited(Bridge.invite)
    open_codes = awaited(Bridge.open_codes)
    revoke_code = awaited(Bridge.revoke_code)
    kick = awaited(Bridge.kick)
    resume = awaited(Bridge.resume)
    disconnect = awaited(Bridge.disconnect)
    leave = awaited(Bridge.leave)
    end = awaited(Bridge.end)
    close = awaited(Bridge.close)
    send = awaited(Bridge.send)
    fetch = awaited(Bridge.fetch)
    retract = awaited(Bridge.retract)
    resume_thread = awaited(Bridge.resume_thread)
    inbox = awaited(Bridge.inbox)
    log = awaited(Bridge.log)
    status = awaited(Bridge.status)
    health = awaited(Bridge.health)

    async def listen(self, *, takeover: bool = False) -> AsyncListener:
        """Become this peer's listener, until the result is closed."""
        listener = await threaded.in_thread(lambda: self._blocking().listen(takeover=takeover), undo=Listener.close)
        return AsyncListener(lambda: listener)

    async def wait(self, timeout: float = DEFAULT_TIMEOUT, *, settle: float = 0) -> list[Message]:
        """Wait until there is mail, and mark it read. If this is cancelled, all mail stays unread."""
        return await threaded.in_thread(
            lambda: self._blocking().wait(timeout, settle=settle), undo=lambda late: self._blocking()._give_back(late)
        )
