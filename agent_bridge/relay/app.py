"""The relay's HTTP face: who may send how much, and how a refusal looks. It is bare ASGI, since each of thousands of
open polls would pay for a framework's objects."""

import asyncio
import json
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from starlette.types import Receive, Scope, Send

from agent_bridge.protocol import limits, wire
from agent_bridge.protocol.encoding import pack
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.request import Credentials, body_digest, transfer_seconds
from agent_bridge.protocol.version import PROTOCOL
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.system.rates import Allowance

from . import replays
from .budget import SMALL_BYTES, Budget, Share
from .lanes import Lanes
from .polls import Poll, Polls
from .service import Relay
from .store import News, Store

log = logging.getLogger(__name__)

OPEN, SIGNED = ("create", "lookup", "join"), ("sync", "send", "append", "poll")
_HEADERS = [(wire.RELAY_HEADER.encode(), str(PROTOCOL).encode()), (b"cache-control", b"no-store")]
_STATUS = {
    **dict.fromkeys(("bad_digest", "malformed"), 400),
    **dict.fromkeys(("clock", "forged", "replayed"), 401),
    "not_allowed": 403,
    **dict.fromkeys(("code_wrong", "unknown_bridge", "unknown_operation", "unknown_peer"), 404),
    "too_slow": 408,
    "too_large": 413,
    **dict.fromkeys(("busy", "quota", "rate_limited"), 429),
    "storage": 503,
}
# What someone without a key or a code can cause.
_FAILED_ATTEMPTS = ("code_wrong", "forged", "malformed", "not_allowed", "unknown_bridge", "unknown_peer")
# For each piece of a request or reply.
_STALL_SECONDS = 60
# For all of one, unless it is so large that the slowest link needs longer.
_TRANSFER_SECONDS = 600
# Version 0.1.0, which names no version. After a lost reply it repeats a request as it was, and it signs afresh only if
# it is told that its clock is wrong.
_REPEATING_CLIENT = "agent-bridge"
_PAGE_BYTES = limits.PAGE_BYTES + limits.REQUEST_BYTES
_SWEEP_SECONDS = 5
_PRUNE_SECONDS = 3600


class _Gone(Exception):
    """The caller has hung up, or has stopped reading."""


class Meter:
    """Is told what happens. The host's own relay keeps no figures."""

    def request(self, operation: str, outcome: str, seconds: float) -> None:
        pass

    def polls(self, change: int) -> None:
        pass


class App:
    def __init__(self, relay: Relay, store: Store, heartbeat: float, meter: Meter | None = None) -> None:
        self._relay, self._store, self._heartbeat, self._meter = relay, store, heartbeat, meter or Meter()
        self.polls, self.lanes, self._budget = Polls(), Lanes(store), Budget()
        # Only failures draw on it. Behind a tunnel all callers share one address, so there is no telling them apart. A
        # request is judged first and only then counted, and so a valid one is never turned away.
        self._allowance = Allowance(30, 1)
        self._pruning: asyncio.Task[None] | None = None

    async def keep_up(self) -> None:
        """To be run for as long as it serves: passes on the store's news, makes up for any that is lost, and prunes."""
        loop, store, known, next_prune = asyncio.get_running_loop(), self._store, dict[str, int | None](), 0.0

        def from_any_thread(news: News) -> None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(self.polls.ring, news)

        store.on_news = from_any_thread if store.threads else self.polls.ring
        while True:
            with suppress(BridgeError):
                polled = self.polls.bridges()
                held = await self.lanes.aside(partial(store.bridges, polled))
                latest = {bridge: held[bridge].last_seq if bridge in held else None for bridge in polled}
                for bridge, seq in latest.items():
                    # One process on SQLite misses only a purge.
                    if seq is None or (store.threads and seq != known.get(bridge)):
                        self.polls.ring(News(bridge, None, presence=True))
                known = latest
                if time.monotonic() >= next_prune:
                    self._pruning = loop.create_task(self._prune(await self.lanes.aside(store.bridges)))
                    next_prune = time.monotonic() + _PRUNE_SECONDS
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _prune(self, bridges: Iterable[str]) -> None:
        for bridge in bridges:
            with suppress(BridgeError):
                while await self.lanes.run(bridge, partial(self._relay.prune, bridge)):
                    await asyncio.sleep(0.01)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        operation, started, outcome, stranger = scope["path"].removeprefix("/v1/"), time.perf_counter(), "ok", True
        try:
            if operation == "health":
                return await answer(send, 200, json.dumps({"protocol": PROTOCOL, "now": self._relay.now()}).encode())
            if scope["method"] != "POST" or operation not in (*OPEN, *SIGNED):
                operation = "other"
                raise Invalid("unknown_operation", "This relay has no such operation.")
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            if operation in OPEN:
                call = Call.decode(await _read(receive, _length(headers, limits.OPEN_REQUEST_BYTES)))
                bridge = await self.lanes.aside(partial(self._relay.bridge_for, operation, call))
                update = await self.lanes.run(bridge, partial(getattr(self._relay, operation), call))
                return await answer(send, 200, update.encode(), wire.MEDIA_TYPE)
            who = Credentials.read(headers)
            if self._relay.knows(who):
                self._relay.authenticate(operation, who)
            else:
                await self.lanes.aside(partial(self._relay.authenticate, operation, who))
            stranger = False
            await self._serve_once(operation, who, headers, receive, send)
        except Invalid as error:
            outcome, message = error.code, error.message
            if stranger and outcome in _FAILED_ATTEMPTS and not self._allowance.spend():
                outcome, message = "rate_limited", "Too many failed attempts."
            await self._refuse(send, outcome, message)
        except BridgeError as error:
            log.error("%s failed: %s", operation, error.message)
            await self._refuse(send, outcome := "storage", "The relay cannot write to its storage.")
        except _Gone:
            outcome = "gone"
        finally:
            self._meter.request(operation, outcome, time.perf_counter() - started)

    async def _serve_once(
        self, operation: str, who: Credentials, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        """Serve an authenticated request. Whether it is served or refused, a copy of it will be refused."""
        length = _length(headers, limits.REQUEST_BYTES)
        upload_bytes = length if operation in ("send", "append") else 0
        try:
            replays.check_time(who, self._relay.now(), upload_bytes)
            await self._serve_peer(operation, who, length, receive, send)
        except Invalid as refusal:
            is_too_old = refusal.code == "clock" and who.time < self._relay.now()
            if refusal.code != "replayed" and not is_too_old:
                # The refusal has undone the transaction that held its nonce.
                with suppress(BridgeError):
                    await self.lanes.run(who.bridge, partial(self._relay.record_refused, operation, who, upload_bytes))
            if refusal.code == "replayed" and operation != "poll" and headers.get("user-agent") == _REPEATING_CLIENT:
                raise Invalid("clock", refusal.message) from None
            raise

    async def _serve_peer(self, operation: str, who: Credentials, length: int, receive: Receive, send: Send) -> None:
        relay, run = self._relay, partial(self.lanes.run, who.bridge)
        with Share(self._budget, who.bridge) as share:
            await share.take(length)
            if body_digest(body := await _read(receive, length)) != who.digest:
                raise Invalid("bad_digest", "The body is not the one that was signed.")
            call = Call.decode(body)
            del body
            if operation == "poll":
                poll, first = await run(partial(relay.open_poll, who, call, SMALL_BYTES))
                opening = [pack([first.encode()])]
                del call, first
                await self._stream(poll, opening, share, receive, send)
                return
            if operation != "sync":
                reply = (await run(partial(getattr(relay, operation), who, call))).encode()
            elif (update := await run(partial(relay.sync, who, call, SMALL_BYTES))).more:
                call = call._replace(acks=(), seen=(), entries=(), envelope=None, wraps={})
                await share.take(_PAGE_BYTES)
                reply = (await run(partial(relay.full_page, who, call))).encode()
            else:
                reply = update.encode()
            del call
            share.keep(len(reply))
            await answer(send, 200, reply, wire.MEDIA_TYPE)

    async def _stream(self, poll: Poll, frames: list[bytes], share: Share, receive: Receive, send: Send) -> None:
        """An update at once, then updates as they happen and heartbeats between them."""
        self.polls.add(poll)
        self._meter.polls(1)
        watcher, deadline = asyncio.ensure_future(receive()), time.monotonic() + limits.POLL_SECONDS
        # With the request read, all that can come is the news that the caller has hung up.
        watcher.add_done_callback(lambda _: poll.end())
        # nginx holds a stream back unless it is told not to.
        headers = [*_HEADERS, (b"content-type", wire.MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]
        try:
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            while True:
                if frames:
                    await _write(send, frames.pop(), more=True)
                share.keep(0)
                if poll.over or time.monotonic() > deadline:
                    break
                # The peer asks again, and is then told what is wrong.
                try:
                    frames += await self._next_frame(poll, share)
                except BridgeError:
                    break
            await send({"type": "http.response.body"})
        finally:
            watcher.cancel()
            self.polls.remove(poll)
            self._meter.polls(-1)
            await self._close(poll)

    async def _close(self, poll: Poll) -> None:
        """Until this has worked, the peer looks as if it were listening. Over an outage, the store sees to that."""
        for pause in (0, 0.2, 1):
            await asyncio.sleep(pause)
            with suppress(BridgeError):
                await self.lanes.run(poll.bridge, partial(self._relay.close_poll, poll), insist=True)
                break

    async def _next_frame(self, poll: Poll, share: Share) -> list[bytes]:
        is_behind = poll.more
        try:
            async with asyncio.timeout(self._heartbeat):
                await (share.take(_PAGE_BYTES) if is_behind else poll.bell.wait())
        except TimeoutError:
            return [wire.HEARTBEAT]
        if poll.over:
            return []
        poll.bell.clear()
        promised, poll.presence_changed = is_behind or poll.presence_changed, False
        advance = partial(self._relay.advance_poll, poll, None if is_behind else SMALL_BYTES, promised=promised)
        update: Update | None = await self.lanes.run(poll.bridge, advance)
        frames = [pack([update.encode()])] if update else []
        share.keep(sum(map(len, frames)))
        # Or a poll that is rung for nothing, again and again, would never get its heartbeat.
        return frames or ([] if poll.more else [wire.HEARTBEAT])

    async def _refuse(self, send: Send, code: str, message: str) -> None:
        error = {"code": code, "message": message, "now": self._relay.now()}
        await answer(send, _STATUS.get(code, 409), json.dumps({"error": error}).encode())


async def answer(send: Send, status: int, body: bytes, media_type: str = "application/json") -> None:
    headers = [*_HEADERS, (b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await _write(send, body, more=False)


async def _write(send: Send, data: bytes, *, more: bool) -> None:
    """In pieces, so that the server buffers little for a slow reader, and one that has stopped is dropped."""
    if len(data) <= SMALL_BYTES:
        return await send({"type": "http.response.body", "body": data, "more_body": more})
    deadline = _transfer_deadline(len(data))
    try:
        for at in range(0, len(data), SMALL_BYTES):
            # A full socket takes no more until about a third of its buffer has drained, which can be a megabyte.
            stall_seconds = _STALL_SECONDS + transfer_seconds(at // 3)
            async with asyncio.timeout(min(stall_seconds, deadline - time.monotonic())):
                piece, is_last = data[at : at + SMALL_BYTES], at + SMALL_BYTES >= len(data)
                await send({"type": "http.response.body", "body": piece, "more_body": more or not is_last})
    except TimeoutError:
        raise _Gone from None


def _transfer_deadline(size: int) -> float:
    return time.monotonic() + max(_TRANSFER_SECONDS, transfer_seconds(size))


def _length(headers: dict[str, str], most: int) -> int:
    """The most that its body may have."""
    declared = headers.get("content-length", str(most))
    if len(declared) > 18 or int(declared) > most:
        raise _too_large(most)
    return int(declared)


def _too_large(most: int) -> Invalid:
    return Invalid("too_large", f"The request is over the limit of {most} bytes.")


async def _read(receive: Receive, most: int) -> bytes:
    pieces, size, deadline = list[bytes](), 0, _transfer_deadline(most)
    try:
        while True:
            async with asyncio.timeout(min(_STALL_SECONDS, deadline - time.monotonic())):
                message = await receive()
            if message["type"] != "http.request":
                raise _Gone
            pieces.append(message.get("body", b""))
            if (size := size + len(pieces[-1])) > most:
                raise _too_large(most)
            if not message.get("more_body"):
                return b"".join(pieces)
    except TimeoutError:
        raise Invalid("too_slow", "The request's body stopped arriving.") from None
