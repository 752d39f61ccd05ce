"""One transfer's requests to the relay, each as large as the link takes in about a second."""

from enum import Enum, auto

from agent_bridge.client.storage.tables.transfers import StoredTransfer
from agent_bridge.client.sync.relay_client import RelayClient
from agent_bridge.protocol import limits, request
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.wire import BlobCall, BlobStatus, Call
from agent_bridge.system.scheduling import Clock

_SILENCE_SECONDS = 60
_QUICK_SECONDS = 1.0


class Step(Enum):
    """What one request has done for a transfer."""

    MOVED = auto()
    WAITING = auto()
    """The other end has to act first."""


class Failed(Exception):
    """A transfer cannot be finished. The message is the reason, as the end of a sentence."""


class Channel:
    """Makes one transfer's requests, and learns how many chunks to put in each. One thread may call it."""

    def __init__(self, relay: RelayClient, transfer: StoredTransfer, clock: Clock) -> None:
        self._relay = relay
        self._clock = clock
        self.call = BlobCall(transfer.owner, transfer.blob.id)
        self.chunk_count = 1
        self._most_chunks = limits.CHUNKS_PER_REQUEST

    def request(self, operation: str, call: BlobCall) -> BlobStatus:
        timeout = _SILENCE_SECONDS + request.transfer_seconds(sum(map(len, call.chunks)))
        started = self._clock.monotonic()
        try:
            status = self._relay.request(operation, Call(blob=call, unattended=True), timeout).blob
        except Unreachable as error:
            self._adapt_to_failure(error, call)
            raise
        if status is None:
            raise self._relay.keeps_refusing("a file")
        if call.chunks or status.chunks:
            is_quick = self._clock.monotonic() - started < _QUICK_SECONDS
            self.chunk_count = min(2 * self.chunk_count, self._most_chunks) if is_quick else 1
        return status

    def _adapt_to_failure(self, error: Unreachable, call: BlobCall) -> None:
        self.chunk_count = 1
        if error.code == "unknown_operation":
            raise Failed("the relay is of a version that takes no file over 5 MiB") from error
        if error.code == "too_large":
            raise Failed("it is larger than the relay's operator allows") from error
        if error.code == "proxy_limit" and len(call.chunks) > 1:
            self._most_chunks = len(call.chunks) // 2
        elif error.code == "proxy_limit":
            raise Failed("a proxy in front of the relay refuses 1 MiB (in nginx, client_max_body_size)") from error
        elif error.code == "not_allowed":
            raise Failed("the relay does not let this peer have it") from error
