"""What callers do about large files: see that the relay takes them, wait for them to move, and ask for one."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.storage import history, large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import RETRACTED, Phase, StoredTransfer
from agent_bridge.client.sync import transfers as progress
from agent_bridge.client.sync.blobs.runner import NOT_UPLOADED_YET, Runner
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.presentation import wording
from agent_bridge.protocol import message, names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, TimedOut, Unreachable
from agent_bridge.protocol.wire import Call
from agent_bridge.records import Attachment
from agent_bridge.states import Direction, FileState, Way
from agent_bridge.system import cancellation, channel, files, sandbox
from agent_bridge.system.scheduling import SYSTEM_CLOCK

from .sending import UploadInterrupted

STALL_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 5.0
_LOOK_SECONDS = 0.1
_FREE_TUNNEL_DOMAINS = (".ngrok-free.app", ".ngrok-free.dev")


def require_relay_support(engine: SyncEngine) -> None:
    """Raise if the relay is too old for large files. One that cannot be asked is found out by the upload."""
    try:
        engine.relay.request("blob_offer", Call())
    except Unreachable as error:
        if error.code == "unknown_operation":
            cause = "The files are over 5 MiB, and this bridge's relay is of a version that takes no more."
            fix = "Have its host or operator upgrade agent-bridge and restart it, or send less."
            raise BridgeError("files_too_large", cause, fix) from None


def tunnel_cautions(peer_dir: PeerDir, size: int) -> Iterator[Caution]:
    """Warn a sender whose large files may use up a free tunnel's traffic."""
    # The host's relay process publishes its tunnel here. The host itself reaches it on loopback.
    own_tunnel = files.read_json(peer_dir.state_dir.path / "relay" / "actual.json").get("tunnel_url")
    addresses = [peer_dir.address.host, str(own_tunnel) if peer_dir.is_host else ""]
    if any(address.endswith(_FREE_TUNNEL_DOMAINS) for address in addresses):
        text = (
            f"{wording.size(size)} may cross a free ngrok tunnel, once for each peer beyond it. It allows 1 GB a month,"
            " and then stops mail too. Tell your user; `retract` stops the transfer."
        )
        yield Caution(CautionKind.TUNNEL_QUOTA, text)


def start_uploads(engine: SyncEngine, message_id: str) -> Iterator[Caution]:
    """Have a saved message's large files uploaded: by the daemon if there is one, and else now."""
    peer_dir = engine.peer_dir
    uploads = [one for one in peer_dir.journal.transfers.of_message(message_id) if one.phase is Phase.MOVING]
    if not uploads:
        return
    size = wording.size(sum(upload.blob.size for upload in uploads))
    is_held = not peer_dir.journal.outbox.deliveries(message_id)
    if peer_dir.has_courier():
        channel.poke(peer_dir.state_dir.path)
        yield Caution(CautionKind.UPLOADING, f"{size} of files go in the background. See: {peer_dir.command('status')}")
    elif is_held or not _upload(engine, uploads):
        text = f"The files are not all uploaded. They go on while the daemon or `{peer_dir.command('wait')}` runs."
        yield Caution(CautionKind.UPLOADING, text)
    for upload in peer_dir.journal.transfers.of_message(message_id):
        if upload.has_failed:
            peer_dir.journal.messages.withdraw_notice(f"file_failed {upload.key}")
            yield Caution(CautionKind.UNDELIVERED, f"{wording.quote(upload.blob.name)} was not sent: {upload.problem}.")


def release(engine: SyncEngine, message_id: str) -> None:
    """Try once to have the relay delete a retracted message's files. A daemon or listener tries again if that fails."""
    peer_dir = engine.peer_dir
    stopped = [one for one in peer_dir.journal.transfers.of_message(message_id) if one.phase is Phase.RELEASING]
    for transfer in () if sandbox.blocks_network(peer_dir.context.env) else stopped:
        with closing(Runner(peer_dir, engine.relay, transfer, SYSTEM_CLOCK, _LONGEST_PAUSE_SECONDS)) as runner:
            runner.step()


def fetch(engine: SyncEngine, prefix: str, numbers: Sequence[int], stall_seconds: float) -> list[Attachment]:
    """Get a message's files, or those with some numbers, and return them once they are here."""
    peer_dir = engine.peer_dir
    engine.try_sync()
    if prefix.strip().lower().startswith("task_"):
        fix = f"Its files' message is named by: {peer_dir.command('task show ID')}"
        raise BridgeError("unknown_message", "That is a task's id, and `fetch` takes a message's.", fix)
    message_id = history.find(peer_dir, prefix).id
    downloads = ask_for(peer_dir, message_id, numbers)
    _move(engine, downloads, stall_seconds)
    attached = history.find(peer_dir, message_id).attachments
    chosen = {number: attached[number - 1] for number in numbers or range(1, len(attached) + 1)}
    for number, file in chosen.items():
        if file.state != FileState.HERE:
            raise _not_here(peer_dir, message_id, number, file)
    return list(chosen.values())


def require_none_lost(peer_dir: PeerDir) -> None:
    """Raise if leaving the bridge now would lose a file that is on its way, or that a guest has yet to fetch."""
    without = f"or go without it: {peer_dir.command('close --force')}"
    for transfer in () if peer_dir.ended else progress.large_files(peer_dir):
        short = names.short(transfer.message_id or "")
        if transfer.phase == Phase.MOVING:
            cause = f"A file of {short} is still being {transfer.direction}ed, and would be lost."
            held_up = f" It is held up: {wording.escape(transfer.problem)}" if transfer.problem else ""
            fix = f"Let it finish (see `{peer_dir.command('status')}`), {without}"
            raise BridgeError("files_moving", cause + held_up, fix)
        if transfer.phase == Phase.ON_REQUEST and not peer_dir.is_host:
            cause = f"A file of {short} ({wording.size(transfer.size)}) is not downloaded, and would be lost."
            raise BridgeError("files_moving", cause, f"Run `{peer_dir.command(f'fetch {short}')}`, {without}")


def closing_warnings(peer_dir: PeerDir, *, stops_relay: bool) -> list[str]:
    """Return what a peer of a closed bridge should know of the files that are still on the relay."""
    has_others = len(peer_dir.roster().present) > 1
    waiting = [
        names.short(transfer.message_id or "")
        for transfer in progress.large_files(peer_dir)
        if transfer.direction == Way.DOWNLOAD or has_others
    ]
    if not waiting:
        return []
    outlook = "They go with the relay" if stops_relay else "`fetch` works only if the relay is still up, 15 min at most"
    return [f"Large files of {', '.join(dict.fromkeys(waiting))} are not known to be fetched. {outlook}."]


def ask_for(peer_dir: PeerDir, message_id: str, numbers: Sequence[int]) -> list[StoredTransfer]:
    """Mark the downloads as wanted, and return them."""
    journal = peer_dir.journal
    with journal.transaction():
        stored = journal.messages.get(message_id)
        assert stored
        if not stored.files or not all(1 <= number <= len(stored.files) for number in numbers):
            listed = {0: "no files", 1: "only file 1"}.get(len(stored.files), f"only files 1 to {len(stored.files)}")
            cause = f"{names.short(message_id)} has {listed}."
            raise BridgeError("unknown_file", cause, f"See them: {peer_dir.command('log')}")
        if stored.direction is not Direction.OUT and not journal.transfers.of_message(message_id):
            # Version 0.1.0 has stored the message with only a note in each large file's place.
            large_files.register(peer_dir, message_id, message.blobs_in(Fields.parse(stored.fields)))
        wanted = [
            transfer
            for transfer in journal.transfers.of_message(message_id)
            if transfer.way is Way.DOWNLOAD and (not numbers or transfer.blob.file + 1 in numbers)
        ]
        for transfer in wanted:
            if transfer.phase is Phase.ON_REQUEST or transfer.has_failed:
                journal.transfers.set_phase(transfer, Phase.MOVING)
    channel.poke(peer_dir.state_dir.path)
    return wanted


def _upload(engine: SyncEngine, uploads: Sequence[StoredTransfer]) -> bool:
    try:
        return _move(engine, uploads, STALL_SECONDS)
    except KeyboardInterrupt as cause:
        interrupt = UploadInterrupted(uploads[0].message)
        short = names.short(uploads[0].message)
        command = engine.peer_dir.command
        interrupt.add_note(
            f"{short} has gone; do not send it again. Its files go on while the daemon or `{command('wait')}` runs."
            f" To stop them: {command(f'retract {short}')}"
        )
        raise interrupt from cause


def _move(engine: SyncEngine, transfers: Sequence[StoredTransfer], stall_seconds: float) -> bool:
    """Move transfers, or watch whoever does, until they are through. Return False if they stall first."""
    peer_dir = engine.peer_dir
    can_move = not sandbox.blocks_network(peer_dir.context.env)
    reached = None
    stalls_at = 0.0
    with ExitStack() as stack:
        runners = {
            one.key: stack.enter_context(
                closing(Runner(peer_dir, engine.relay, one, SYSTEM_CLOCK, _LONGEST_PAUSE_SECONDS))
            )
            for one in transfers
        }
        while True:
            cancellation.check()
            current = filter(None, (peer_dir.journal.transfers.get(*key) for key in runners))
            unfinished = [one for one in current if _is_unfinished(one, runners[one.key], can_move=can_move)]
            if not unfinished:
                return True
            now = time.monotonic()
            if reached != (latest := [(one.phase, one.done) for one in unfinished]):
                reached = latest
                stalls_at = now + stall_seconds
            due = [runners[one.key] for one in unfinished if can_move and runners[one.key].due_at <= now]
            for runner in due:
                runner.step()
            if now > stalls_at and not any(runner.is_moving for runner in due):
                return False
            if not due:
                next_due = min(runners[one.key].due_at for one in unfinished) - now
                time.sleep(min(_LOOK_SECONDS, next_due) if can_move else _LOOK_SECONDS)


def _is_unfinished(transfer: StoredTransfer, runner: Runner, *, can_move: bool) -> bool:
    """Telling the relay of the end is worth one try. After that it is left to the background."""
    return transfer.phase is Phase.MOVING or (transfer.phase is Phase.RELEASING and can_move and runner.is_moving)


def _not_here(peer_dir: PeerDir, message_id: str, number: int, file: Attachment) -> BridgeError:
    subject = f"File {number} of {names.short(message_id)}"
    transfer = peer_dir.journal.transfers.get(message_id, number - 1)
    if transfer is None or file.state == FileState.REMOVED:
        return BridgeError("file_removed", f"{subject} has been deleted from this machine.", "Have it sent again.")
    if file.state == FileState.FAILED:
        peer_dir.journal.messages.withdraw_notice(f"file_failed {transfer.key}")
        reason = transfer.problem or "the relay no longer has it"
        fix = "It has to come another way." if peer_dir.ended else "Ask its sender to send it again."
        fix = "Go on without it." if reason == RETRACTED else fix
        return BridgeError("file_failed", f"{subject} has not arrived: {reason}.", fix)
    so_far = f"{subject} has stopped at {wording.size(transfer.done)} of {wording.size(file.size)}."
    cause = transfer.problem or NOT_UPLOADED_YET
    fix = "Run this again later, and it goes on from there."
    if peer_dir.ended:
        fix = "The bridge is closed, so its relay may have stopped for good. Then the file has to come another way."
    return TimedOut("file_stalled", f"{so_far} {cause}", fix)
