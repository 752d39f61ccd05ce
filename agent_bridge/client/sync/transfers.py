"""How far a large download or upload has got, for any of the peer's processes to see."""

import time
from collections.abc import Iterator
from contextlib import suppress

from agent_bridge.client.storage.large_files import lock_file, reason_to_end, work_file
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import Phase, StoredTransfer
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Transfer
from agent_bridge.states import Direction, Way
from agent_bridge.system import clock, files, locks

# No proxy balks at a request that is smaller than this, and no link takes long over it.
LARGE_BYTES = 64 * limits.KIB
# A transfer that takes longer than this is one that a small command does not wait for.
SLOW_SECONDS = 0.5
_PUBLISH_SECONDS = 0.25
_PROBE_SECONDS = 0.02


class Meter:
    """Publishes one connection's large transfers. One thread at a time may call it, and any may read `is_active`.

    A lock says that a transfer is under way, so one that was killed is not shown.
    """

    def __init__(self, peer_dir: PeerDir, way: Way) -> None:
        self._way = way
        self._file = peer_dir.path / f"{way}.json"
        self._lock = locks.Lock(self._file.with_suffix(".lock"))
        self._started_at = 0
        self._next_publication = 0.0
        self.is_active = False

    def note(self, done: int, size: int) -> None:
        """Record that `done` bytes of `size` have passed."""
        if size < LARGE_BYTES or (done >= size and self._way is Way.DOWNLOAD):
            self.close()
            return
        # Progress is only shown, so a full disk must not break the transfer.
        with suppress(BridgeError):
            if not self.is_active:
                self.is_active = True
                self._started_at = clock.now_ms()
                self._lock.acquire(_PROBE_SECONDS)
            is_due = done >= size or time.monotonic() >= self._next_publication
            if is_due and self._lock.inode() is not None:
                self._next_publication = time.monotonic() + _PUBLISH_SECONDS
                files.write_json(self._file, {"size": size, "done": done, "since": self._started_at}, durable=False)

    def close(self) -> None:
        if self._lock.inode() is not None:
            with suppress(OSError):
                self._file.unlink()
        self._lock.release()
        self._next_publication = 0.0
        self.is_active = False


def slow(peer_dir: PeerDir) -> Iterator[Transfer]:
    """Yield the transfers that have gone on for long enough to be worth showing, whichever process makes them."""
    for way in Way:
        if not locks.is_held(peer_dir.path / f"{way}.lock"):
            continue
        stored = files.read_json(peer_dir.path / f"{way}.json")
        with suppress(KeyError, TypeError, ValueError):
            if clock.now_ms() - stored["since"] > SLOW_SECONDS * 1000:
                yield Transfer(direction=way, size=int(stored["size"]), done=int(stored["done"]))


def large_files(peer_dir: PeerDir) -> Iterator[Transfer]:
    """Yield the large files that are on their way, or that wait on the relay to be fetched."""
    now = clock.now_ms()
    for one in peer_dir.journal.transfers.unfinished():
        if _is_shown(peer_dir, one) and not reason_to_end(peer_dir, one, now):
            yield Transfer(
                direction=one.way.value,
                size=one.blob.size,
                done=_done(peer_dir, one),
                message_id=one.message,
                number=one.blob.file + 1,
                name=one.blob.name,
                phase=one.phase.value,
                problem=hold_up(peer_dir, one),
            )


def hold_up(peer_dir: PeerDir, transfer: StoredTransfer) -> str | None:
    """Return what keeps a transfer from moving, if that is known."""
    if transfer.phase is not Phase.MOVING:
        return transfer.problem
    if peer_dir.has_courier() or peer_dir.is_listening() or locks.is_held(lock_file(peer_dir, transfer)):
        return transfer.problem
    idle = f"No daemon or listener runs here to move it. Run: {peer_dir.command('up')}"
    return f"{transfer.problem} {idle}" if transfer.problem else idle


def _is_shown(peer_dir: PeerDir, transfer: StoredTransfer) -> bool:
    """The relay keeps no file for a silent copy, so nothing says that one is still there to be fetched."""
    if transfer.phase is not Phase.ON_REQUEST:
        return transfer.phase is not Phase.RELEASING
    message = peer_dir.journal.messages.get(transfer.message)
    return message is not None and message.direction is Direction.IN


def _done(peer_dir: PeerDir, transfer: StoredTransfer) -> int:
    if transfer.phase is Phase.RELAYED:
        return transfer.blob.size
    if transfer.way is Way.DOWNLOAD:
        with suppress(OSError):
            return work_file(peer_dir, transfer).stat().st_size
    return transfer.done


def has_slow_download(peer_dir: PeerDir) -> bool:
    return any(transfer.direction == Way.DOWNLOAD for transfer in slow(peer_dir))
