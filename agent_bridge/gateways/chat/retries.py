"""Refusing a client's own retry of a request that has run already, as after its timeout or a proxy's."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from agent_bridge.protocol.errors import BridgeError

# OpenAI's clients number their own tries in this header, from 0.
_TRY_HEADER = "x-stainless-retry-count"
_REMEMBERED = 1000


class Retries:
    """Owns the digests of the requests whose clients have had no reply. Only the server's event loop may call it."""

    def __init__(self) -> None:
        self._under_way = Counter[bytes]()
        self._abandoned: dict[bytes, None] = {}

    def admit(self, agent: str, headers: Mapping[str, str], raw: bytes) -> AbstractContextManager[None]:
        """Return the block in which to answer a request. If that block raises, the client has had no reply."""
        digest = hashlib.sha256(f"{agent} ".encode() + raw).digest()
        if headers.get(_TRY_HEADER, "0") == "0":
            self._abandoned.pop(digest, None)
        elif digest in self._abandoned or self._under_way[digest]:
            cause = "This is the client's own retry of a request that was sent to the agent, so it was not run again."
            raise BridgeError("not_repeated", cause, "Stream it or raise the client's timeout, and send it anew.")
        return self._answering(digest)

    @contextmanager
    def _answering(self, digest: bytes) -> Iterator[None]:
        self._under_way[digest] += 1
        try:
            yield
        except BaseException:
            self._abandoned[digest] = None
            if len(self._abandoned) > _REMEMBERED:
                del self._abandoned[next(iter(self._abandoned))]
            raise
        finally:
            self._under_way -= Counter([digest])
