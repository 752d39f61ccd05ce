"""The relay's HTTP interface: who may send how much, and how a refusal looks.

It is bare ASGI, since each of thousands of open polls would pay for a framework's objects.
"""

import asyncio
import json
import logging
import time
from contextlib import suppress
from functools import partial

from starlette.types import Receive, Scope, Send

from agent_bridge.protocol import event_stream, limits, wire
from agent_bridge.protocol.encoding import pack
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.request import Credentials, body_digest
from agent_bridge.protocol.version import PROTOCOL
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.system.backoff import pause_after
from agent_bridge.system.token_bucket import TokenBucket

from . import asgi, blob_requests, link_page, replays
from .blob_requests import BlobRequests
from .budget import SMALL_BYTES, Budget, Share
from .group_commit import GroupCommit
from .poll_term import PollTerm
from .polls import Poll, Polls
from .service import Relay
from .store import Store
from .upkeep import Upkeep

log = logging.getLogger(__name__)

# Anyone may call an open operation. The others need a peer's signature.
_OPEN_OPERATIONS = ("create", "lookup", "join")
_OPERATIONS = (*_OPEN_OPERATIONS, "sync", "send", "append", "poll", *blob_requests.OPERATIONS)
_HTTP_STATUS = {
    "bad_digest": 400,
    "malformed": 400,
    "clock": 401,
    "forged": 401,
    "replayed": 401,
    "not_allowed": 403,
    "code_wrong": 404,
    "unknown_bridge": 404,
    "unknown_operation": 404,
    "unknown_peer": 404,
    "too_slow": 408,
    "too_large": 413,
    "busy": 429,
    "quota": 429,
    "rate_limited": 429,
    "storage": 503,
}
_OTHER_REFUSAL_STATUS = 409
# The refusals that someone without a key or a code can cause.
_FAILED_ATTEMPTS = ("code_wrong", "forged", "malformed", "not_allowed", "unknown_bridge", "unknown_peer")
# The user agent of version 0.1.0, which names no version. After a lost reply that client repeats a request as it was,
# and it signs afresh only if it is told that its clock is wrong.
_REPEATING_CLIENT = "agent-bridge"
_HEADERS_IN_USE = ("accept", "content-length", "user-agent")
# A page of mail may end with the largest envelope.
_FULL_PAGE_BYTES = limits.PAGE_BYTES + limits.REQUEST_BYTES
_CLOSE_ATTEMPTS = 3
# A peer still counts as listening for this long between two polls.
_RENEWAL_SECONDS = 3
# A poll that breaks after this share of the time between heartbeats may have been cut by a proxy.
_CUT_AFTER_HEARTBEATS = 0.75
# A listener that hangs up within this time of its mail has left to hand it over.
_HANDOVER_SECONDS = 6


class Meter:
    """Receives the figures that a relay can report. This base class drops them, as the host's own relay keeps none."""

    def count_request(self, operation: str, outcome: str, seconds: float) -> None:
        """Count a request that has ended. Its outcome is `ok`, `gone` or the code of its refusal."""

    def count_polls(self, change: int) -> None:
        """Add `change` to the number of open polls."""


class App:
    """The ASGI application that serves a `Relay`.

    It owns this process's open polls, its queue of storage operations and its memory budget. Only the event loop's
    thread may call it. Whoever serves it must also keep `upkeep.run()` running, or no poll is woken.
    """

    def __init__(self, relay: Relay, store: Store, heartbeat_seconds: float, meter: Meter | None = None) -> None:
        self.polls = Polls()
        self.group_commit = GroupCommit(store)
        self._blobs = BlobRequests(relay, store, self.group_commit)
        self.upkeep = Upkeep(relay, store, self.polls, self.group_commit, self._blobs)
        self._relay = relay
        self._heartbeat_seconds = heartbeat_seconds
        self._meter = meter or Meter()
        self._budget = Budget()
        # One bucket serves all callers, since behind a tunnel they share one address. A request is judged first and
        # is counted only if it fails, so a valid one is never turned away.
        self._failed_attempts = TokenBucket(burst=30, per_second=1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        operation = scope["path"].removeprefix("/v1/")
        outcome = "ok"
        is_stranger = True
        try:
            if operation == "health":
                health = {"protocol": PROTOCOL, "now": self._relay.now()}
                await asgi.respond(send, 200, json.dumps(health).encode())
                return
            if link_page.is_asked_for(scope):
                operation = "page"
                await link_page.respond(send)
                return
            if scope["method"] != "POST" or operation not in _OPERATIONS:
                # The operation becomes a label of the metrics, so a stranger must not choose it.
                operation = "other"
                raise Invalid("unknown_operation", "This relay has no such operation.")
            headers = asgi.take_headers(scope)
            if operation in _OPEN_OPERATIONS:
                await self._serve_open(operation, headers, receive, send)
                return
            who = Credentials.read(headers)
            # A poll would keep the rest for half an hour.
            headers = {name: headers[name] for name in _HEADERS_IN_USE if name in headers}
            if self._relay.knows(who):
                self._relay.authenticate(operation, who)
            else:
                await self.group_commit.run_unlocked(partial(self._relay.authenticate, operation, who))
            is_stranger = False
            await self._serve_once(operation, who, headers, receive, send)
        except Invalid as refusal:
            outcome = refusal.code
            message = refusal.message
            if is_stranger and outcome in _FAILED_ATTEMPTS and not self._failed_attempts.spend():
                outcome = "rate_limited"
                message = "Too many failed attempts."
            await self._refuse(send, outcome, message)
        except BridgeError as error:
            log.error("%s failed: %s", operation, error.message)
            outcome = "storage"
            await self._refuse(send, outcome, "The relay cannot write to its storage.")
        except asgi.Disconnected:
            outcome = "gone"
        finally:
            self._meter.count_request(operation, outcome, time.perf_counter() - started)

    async def _serve_open(self, operation: str, headers: dict[str, str], receive: Receive, send: Send) -> None:
        """Serve an operation that needs no signature."""
        length = asgi.body_length(headers, limits.OPEN_REQUEST_BYTES)
        call = Call.decode(await asgi.read_body(receive, length))
        bridge = await self.group_commit.run_unlocked(partial(self._relay.bridge_for, operation, call))
        method = getattr(self._relay, operation)
        update = await self.group_commit.run(bridge, partial(method, call))
        await asgi.respond(send, 200, update.encode(), wire.MEDIA_TYPE)

    async def _serve_once(
        self, operation: str, who: Credentials, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        """Serve an authenticated request. Whether it is served or refused, a copy of it will be refused."""
        length = asgi.body_length(headers, limits.REQUEST_BYTES)
        upload_bytes = length if operation in ("send", "append", "blob_put") else 0
        try:
            replays.check_time(who, self._relay.now(), upload_bytes)
            await self._serve_peer(operation, who, headers, length, receive, send)
        except Invalid as refusal:
            is_replay = refusal.code == "replayed"
            is_too_old = refusal.code == "clock" and who.time < self._relay.now()
            if not is_replay and not is_too_old:
                # The refusal has undone the transaction that held the request's nonce.
                record = partial(self._relay.record_refused, operation, who, upload_bytes)
                with suppress(BridgeError):
                    await self.group_commit.run(who.bridge, record)
            if is_replay and operation != "poll" and headers.get("user-agent") == _REPEATING_CLIENT:
                raise Invalid("clock", refusal.message) from None
            raise

    async def _serve_peer(
        self, operation: str, who: Credentials, headers: dict[str, str], length: int, receive: Receive, send: Send
    ) -> None:
        """Read a signed request, carry it out and reply, within the bridge's share of memory.

        Each `del` frees a value that may be large before a wait that may be long, in which the share does not count it.
        """
        run = partial(self.group_commit.run, who.bridge)
        with Share(self._budget, who.bridge) as share:
            await share.take(length)
            body = await asgi.read_body(receive, length)
            if body_digest(body) != who.digest:
                raise Invalid("bad_digest", "The body is not the one that was signed.")
            call = Call.decode(body)
            del body
            if call.acks:
                self.polls.note_acks(who.bridge, who.peer)
            verified = self._relay.verify_early(who, call) if operation == "send" else None
            needs = self._relay.needs_of(operation, who, call, verified)
            if operation == "poll":
                as_events = event_stream.MEDIA_TYPE in headers.get("accept", "").lower()
                is_older_client = not as_events and headers.get("user-agent", "").startswith("agent-bridge")
                poll, update = await run(partial(self._relay.open_poll, who, call, SMALL_BYTES), needs)
                term = PollTerm(call, time.monotonic(), needs_acks=is_older_client)
                frames = _frames(term, update)
                del call, needs, update
                await self._stream(poll, term, frames, share, receive, send, as_events=as_events)
                return
            if operation == "sync":
                # Most replies are small and need no share, so wait for a page's worth only if there is more mail.
                update = await run(partial(self._relay.sync, who, call, SMALL_BYTES), needs)
                if update.more:
                    call = call._replace(acks=(), seen=(), entries=(), envelope=None, wraps={})
                    await share.take(_FULL_PAGE_BYTES)
                    update = await run(partial(self._relay.full_page, who, call))
                update = update._replace(batches=call.batch)
            elif operation == "send":
                update = await run(partial(self._relay.send, who, call, verified), needs)
            elif operation in blob_requests.OPERATIONS:
                update = await self._blobs.serve(operation, who, call, share)
            else:
                update = await run(partial(self._relay.append, who, call))
            reply = update.encode()
            del call, needs, update
            share.shrink_to(len(reply))
            await asgi.respond(send, 200, reply, wire.MEDIA_TYPE)

    async def _stream(
        self,
        poll: Poll,
        term: PollTerm,
        frames: list[bytes],
        share: Share,
        receive: Receive,
        send: Send,
        *,
        as_events: bool,
    ) -> None:
        """Send the poll's first update at once, then updates as they happen, with heartbeats between them.

        `frames` holds at most the one frame that is next. It is a list so that a frame is freed once it has been sent.
        """
        self.polls.add(poll, term)
        self._meter.count_polls(1)
        # The request has been read, so all that `receive` can still report is that the caller has hung up.
        hangup = asyncio.ensure_future(receive())
        hangup.add_done_callback(lambda _: poll.end())
        expects_successor = False
        try:
            await asgi.start_stream(send, as_events=as_events)
            while True:
                if frames:
                    await asgi.write_body(send, frames.pop(), more=True, as_events=as_events)
                share.shrink_to(0)
                if poll.over or time.monotonic() >= term.deadline:
                    break
                try:
                    frames += await self._next_frames(poll, term, share)
                except BridgeError:
                    # A stream cannot carry an error. The peer polls again, and is then told what is wrong.
                    poll.end()
            expects_successor = (as_events and self._may_have_been_cut(term)) if hangup.done() else not poll.over
            await asgi.write_body(send, b"", more=False)
        finally:
            hangup.cancel()
            self.polls.remove(poll)
            self._meter.count_polls(-1)
            try:
                if expects_successor and poll.listener_name:
                    await self.polls.await_successor(poll, _RENEWAL_SECONDS)
            finally:
                await self._close_poll(poll)

    def _may_have_been_cut(self, term: PollTerm) -> bool:
        """Return whether a hangup may be a proxy's, after which the peer polls again at once."""
        now = time.monotonic()
        if term.mail_at is not None and now - term.mail_at < _HANDOVER_SECONDS:
            return False
        return now - term.started_at > _CUT_AFTER_HEARTBEATS * self._heartbeat_seconds

    async def _next_frames(self, poll: Poll, term: PollTerm, share: Share) -> list[bytes]:
        """Wait for the poll's next update or heartbeat, and return a list of that frame or of none."""
        is_behind = poll.more
        seconds = min(self._heartbeat_seconds, term.deadline - time.monotonic())
        try:
            if is_behind:
                async with asyncio.timeout(seconds):
                    await share.take(_FULL_PAGE_BYTES)
            else:
                await poll.wakeup.wait(seconds)
        except TimeoutError:
            if is_behind or not term.ends_with_presence or time.monotonic() < term.deadline:
                return [wire.HEARTBEAT]
            poll.presence_changed = True
        if poll.over:
            return []
        poll.wakeup.clear()
        promised = is_behind or poll.presence_changed
        poll.presence_changed = False
        room = None if is_behind else SMALL_BYTES
        advance = partial(self._relay.advance_poll, poll, room, promised=promised)
        update = await self.group_commit.run(poll.bridge, advance, self._relay.needs_of_poll(poll))
        frames = _frames(term, update) if update else []
        share.shrink_to(sum(map(len, frames)))
        # A poll that is woken for nothing, again and again, never times out above, so it gets its heartbeat here.
        return frames if frames or poll.more else [wire.HEARTBEAT]

    async def _close_poll(self, poll: Poll) -> None:
        """Record that a poll has ended, with retries, since until then its peer looks as if it were listening.

        After a longer outage of the storage, the store itself lets this process's listeners lapse.
        """
        for failures in range(_CLOSE_ATTEMPTS):
            if failures:
                await asyncio.sleep(pause_after(failures, first=0.5, longest=1))
            with suppress(BridgeError):
                await self.group_commit.run(poll.bridge, partial(self._relay.close_poll, poll), even_if_full=True)
                return

    async def _refuse(self, send: Send, code: str, message: str) -> None:
        status = _HTTP_STATUS.get(code, _OTHER_REFUSAL_STATUS)
        error = {"code": code, "message": message, "now": self._relay.now()}
        await asgi.respond(send, status, json.dumps({"error": error}).encode())


def _frames(term: PollTerm, update: Update) -> list[bytes]:
    """Return a list of the frame that a poll sends for an update, or of none."""
    passed = term.pass_on(update, time.monotonic())
    return [pack([passed.encode()])] if passed else []
