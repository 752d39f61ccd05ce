"""Making each signed request good for one use.

A request's nonce is stored in the transaction that serves it, so every process that shares the storage refuses a copy,
after a restart too. The record is kept until the request would be refused for its age.
"""

from agent_bridge.protocol import limits, request
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.request import Credentials

from .store import Store

# From the last moment at which a request's headers are accepted, its body and its turn may take this long.
_GRACE_MS = 4 * limits.MINUTE_MS
# How long a record outlives its date. The last minute is for relay machines whose clocks differ.
RECORD_LIFE_MS = limits.CLOCK_SKEW_MS + _GRACE_MS + limits.MINUTE_MS
# A clock that is set to the wrong time zone is less far ahead than this.
_FURTHEST_AHEAD_MS = 27 * 60 * limits.MINUTE_MS
_SWEEP_MS = limits.CLOCK_SKEW_MS


def check_time(who: Credentials, now: int, upload_bytes: int = 0) -> None:
    """Refuse a request that is too old or too new. A proxy may hold an upload's headers until it has the whole body."""
    if who.time > now + limits.CLOCK_SKEW_MS or _arrival(who, upload_bytes) < now - limits.CLOCK_SKEW_MS:
        raise _wrong_time()


def nonce_key(operation: str, who: Credentials) -> str:
    """Return the key under which a request is recorded."""
    # A poll is known by its nonce alone. The other keys start with the time, so that a commit touches one page.
    return who.nonce if operation == "poll" else f"{who.time}.{who.nonce}.{who.digest[:16]}"


class ReplayGuard:
    """Owns the used nonces. Any thread may call it, inside the transaction of the request's bridge."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._next_sweep: dict[str, int] = {}

    def admit(self, operation: str, who: Credentials, now: int, upload_bytes: int = 0) -> None:
        """Record a request, or refuse it if it has been seen or its record may have gone."""
        if now > _arrival(who, upload_bytes) + limits.CLOCK_SKEW_MS + _GRACE_MS:
            raise _wrong_time()
        if not self.record(operation, who, now, upload_bytes):
            raise Invalid("replayed", "That request has been made before.")

    def record(self, operation: str, who: Credentials, now: int, upload_bytes: int = 0) -> bool:
        """Store a request's nonce, and return whether the request is new."""
        if now >= self._next_sweep.get(who.bridge, 0):
            self._store.forget_nonces(who.bridge, now - RECORD_LIFE_MS)
            self._next_sweep[who.bridge] = now + _SWEEP_MS
        date = min(_arrival(who, upload_bytes), now + _FURTHEST_AHEAD_MS)
        return self._store.use_nonce(who.bridge, nonce_key(operation, who), date)

    def forget(self, bridge: str) -> None:
        """Drop what is kept in memory for a bridge that has been purged."""
        self._next_sweep.pop(bridge, None)


def _arrival(who: Credentials, upload_bytes: int) -> int:
    """Return when the request would arrive over the slowest link, by its signer's clock."""
    return who.time + int(1000 * request.transfer_seconds(upload_bytes))


def _wrong_time() -> Invalid:
    return Invalid("clock", "The request's time is more than 5 minutes from the relay's.")
