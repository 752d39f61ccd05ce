"""Deriving a class whose methods are awaited from one whose methods block."""

import asyncio
import functools
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, get_origin

from agent_bridge.system import threaded

Blocking = TypeVar("Blocking")
P = ParamSpec("P")
R = TypeVar("R")

_END: Any = object()


class AwaitableForm(Generic[Blocking]):
    """The base of a class that has each public method of the class `of`, to be awaited.

    A subclass names a method with `awaited` or `iterated` only so that type checkers know its signature.
    """

    def __init_subclass__(cls, *, of: type | None = None) -> None:
        super().__init_subclass__()
        for name, method in inspect.getmembers_static(of, inspect.isfunction) if of else ():
            if not name.startswith("_") and not hasattr(cls, name):
                setattr(cls, name, iterated(method) if _yields(method) else awaited(method))

    def __init__(self, make: Callable[[], Blocking]) -> None:
        """`make` returns the blocking object. It may block, so the first call's thread runs it."""
        self._make = make
        self._made: Blocking | None = None
        self._lock = threading.Lock()

    def _blocking(self) -> Blocking:
        with self._lock:
            if self._made is None:
                self._made = self._make()
            return self._made

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


def awaited(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """Return the form of a method that is awaited, and that stops waiting when it is cancelled."""

    @functools.wraps(method)
    async def call(self: AwaitableForm[Any], /, *arguments: P.args, **keywords: P.kwargs) -> R:
        result: R = await threaded.in_thread(_bound(self, method.__name__, arguments, keywords))
        return result

    return call


def iterated(method: Callable[Concatenate[Any, P], Iterator[R]]) -> Callable[Concatenate[Any, P], AsyncIterator[R]]:
    """Return the form for `async for` of a method that returns an iterator."""

    @functools.wraps(method)
    async def iterate(self: AwaitableForm[Any], /, *arguments: P.args, **keywords: P.kwargs) -> AsyncIterator[R]:
        items = await threaded.in_thread(_bound(self, method.__name__, arguments, keywords))
        while (item := await threaded.in_thread(functools.partial(next, items, _END))) is not _END:
            yield item

    return iterate


def opened(
    opener: Callable[P, Blocking], wrap: Callable[[Blocking], R], close: Callable[[Blocking], object]
) -> Callable[P, Coroutine[Any, Any, R]]:
    """Return the awaited form of a function that opens a handle. One that its caller no longer wants is closed."""

    @functools.wraps(opener)
    async def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        def open_and_wrap() -> tuple[Blocking, R]:
            handle = opener(*arguments, **keywords)
            return handle, wrap(handle)

        _, wrapped = await threaded.in_thread(open_and_wrap, undo=lambda both: close(both[0]))
        return wrapped

    return call


def _bound(form: AwaitableForm[Any], name: str, arguments: Any, keywords: dict[str, Any]) -> Callable[[], Any]:
    """Return a call of the blocking method, in which callbacks such as `on_output` run on the caller's loop."""
    loop = asyncio.get_running_loop()
    for keyword, value in keywords.items():
        if keyword.startswith("on_") and callable(value):
            keywords[keyword] = functools.partial(_call_on_loop, loop, value)
    return lambda: getattr(form._blocking(), name)(*arguments, **keywords)


def _call_on_loop(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *arguments: object) -> None:
    async def call() -> None:
        result = callback(*arguments)
        if isinstance(result, Awaitable):
            await result

    threaded.on_loop(loop, call())


def _yields(method: Callable[..., object]) -> bool:
    returned = get_origin(method.__annotations__.get("return"))
    return inspect.isgeneratorfunction(method) or returned in (Iterator, Generator)
