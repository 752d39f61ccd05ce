"""Taking one transfer from its first request to its end, through outages and beside other processes."""

from agent_bridge.client.storage import large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import RETRACTED, Phase, StoredTransfer
from agent_bridge.client.sync.relay_client import RelayClient
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import MessageState, Way
from agent_bridge.system import backoff, files, locks
from agent_bridge.system.scheduling import Clock

from .channel import Channel, Failed, Step
from .download import Download
from .upload import Upload

_PROGRESS_SECONDS = 1.0
_FIRST_PAUSE_SECONDS = 0.04
# An upload that the relay has whole only waits to hear that it was fetched.
_FIRST_RELAYED_PAUSE_SECONDS = 2.0
_LONGEST_RELAYED_PAUSE_SECONDS = 3600.0
_LOCKED_SECONDS = 1.0
# These hold a transfer up until a person acts.
_NEEDS_A_PERSON = ("quota", "disk_full", "storage")
# After this many empty answers in a row, which take some seconds, a download is no longer just behind its upload.
_STARVED_WAITS = 8
NOT_UPLOADED_YET = "The relay has no more of it yet: its sender's machine may be offline."


class Runner:
    """Owns one transfer's lock, requests and pauses in this process. One thread may call it.

    It holds the lock only while chunks move, so whichever process is at hand goes on with a transfer that waits.
    """

    def __init__(
        self, peer_dir: PeerDir, relay: RelayClient, transfer: StoredTransfer, clock: Clock, longest_pause: float
    ) -> None:
        self._peer_dir = peer_dir
        self._transfers = peer_dir.journal.transfers
        self._clock = clock
        self._longest_pause = longest_pause
        self._key = transfer.key
        self._work_file = large_files.work_file(peer_dir, transfer)
        self._lock = locks.Lock(large_files.lock_file(peer_dir, transfer))
        self._channel = Channel(relay, transfer, clock)
        is_upload = transfer.way is Way.UPLOAD
        self._worker = (
            Upload(peer_dir, self._channel) if is_upload else Download(peer_dir, self._channel, transfer.blob)
        )
        self._waits = 0
        self._recorded_at = 0.0
        self.due_at = 0.0
        self.phase = transfer.phase
        """As it was after the last step."""
        self.is_moving = False
        """The last step was this process's, and got somewhere."""
        self.error: BridgeError | None = None
        """What held up the last step."""

    def close(self) -> None:
        self._worker.close()
        self._lock.release()

    def retry_now(self) -> None:
        self._waits = 0
        self.due_at = 0.0

    def step(self) -> None:
        """Make one request, unless another process has the transfer, and set when the next is due."""
        self.is_moving = False
        files.make_folder(self._lock.path.parent)
        if self._lock.inode() is None and not self._lock.acquire():
            self.due_at = self._clock.monotonic() + _LOCKED_SECONDS
            return
        transfer = self._transfers.get(*self._key)
        assert transfer
        self.error = None
        try:
            step = self._advance(transfer)
        except Failed as failure:
            self._fail(transfer, str(failure))
            step = Step.MOVED
        except BridgeError as error:
            self.error = error
            step = Step.WAITING
        self.is_moving = step is Step.MOVED
        self._record(transfer, step)

    def _advance(self, transfer: StoredTransfer) -> Step:
        message = self._peer_dir.journal.messages.get(transfer.message)
        if transfer.phase is Phase.OVER:
            return Step.MOVED
        if reason := large_files.reason_to_end(self._peer_dir, transfer, self._clock.now_ms()):
            raise Failed(reason)
        if transfer.phase is Phase.RELEASING:
            self._channel.request("blob_release", self._channel.call)
            self._transfers.set_phase(transfer, Phase.OVER, transfer.problem)
            return Step.MOVED
        if message is None or message.retracted or message.state is MessageState.WITHHELD:
            self._transfers.set_phase(transfer, Phase.RELEASING, RETRACTED)
            return Step.MOVED
        return Step.WAITING if transfer.phase is Phase.ON_REQUEST else self._worker.step(transfer)

    def _fail(self, transfer: StoredTransfer, reason: str) -> None:
        if transfer.phase is Phase.RELEASING:
            self._transfers.set_phase(transfer, Phase.OVER, transfer.problem)
            return
        # A failed upload is taken back, which tells its recipients. A failed download may be asked for again.
        phase = Phase.RELEASING if transfer.way is Way.UPLOAD else Phase.OVER
        with self._peer_dir.journal.transaction():
            self._transfers.set_phase(transfer, phase, reason)
            if transfer.phase is Phase.MOVING:
                verb = "was not sent" if transfer.way is Way.UPLOAD else "has not arrived"
                self._tell_agent(transfer, "file_failed", f"{verb}: {reason}.")

    def _record(self, before: StoredTransfer, step: Step) -> None:
        transfer = self._transfers.get(*self._key) or before
        now = self._clock.monotonic()
        self.phase = transfer.phase
        is_starved = transfer.way is Way.DOWNLOAD and step is Step.WAITING and self._waits >= _STARVED_WAITS
        problem = self.error.message if self.error else NOT_UPLOADED_YET if is_starved else None
        done = transfer.done if self.error else self._worker.done
        is_due = step is Step.WAITING or now - self._recorded_at >= _PROGRESS_SECONDS
        if transfer.phase is Phase.MOVING and (problem != transfer.problem or (is_due and done != transfer.done)):
            self._recorded_at = now
            self._transfers.set_progress(transfer, done, problem)
        if self.error and self.error.code in _NEEDS_A_PERSON and transfer.phase is Phase.MOVING:
            self._tell_agent(transfer, "file_held_up", f"is held up, and goes on once this is mended: {self.error}")
        if transfer.phase in (Phase.RELEASING, Phase.OVER):
            self._worker.close()
            files.remove(self._work_file)
        if transfer.phase is Phase.OVER:
            self.close()
            files.remove(self._lock.path)
        if step is Step.MOVED:
            # The pause shrinks slowly, so that a download behind a slow upload asks about once for each chunk.
            self._waits = max(0, self._waits - 2)
            self.due_at = now
            return
        self.close()
        self._waits += 1
        self.due_at = now + self._pause(transfer)

    def _pause(self, transfer: StoredTransfer) -> float:
        if transfer.phase is Phase.RELAYED:
            first = _FIRST_RELAYED_PAUSE_SECONDS
            return backoff.pause_after(self._waits, first=first, longest=_LONGEST_RELAYED_PAUSE_SECONDS)
        return backoff.pause_after(self._waits, first=_FIRST_PAUSE_SECONDS, longest=self._longest_pause)

    def _tell_agent(self, transfer: StoredTransfer, kind: str, ending: str) -> None:
        # The file is named by its number, since its name may be a peer's text.
        subject = (
            f"File {transfer.blob.file + 1} of {names.short(transfer.message)} ({wording.size(transfer.blob.size)})"
        )
        event = f"{kind} {transfer.key}"
        self._peer_dir.journal.messages.add_notice(
            event, kind, f"{subject} {ending}", wakes=True, about=transfer.message
        )
