"""What callers do about large files: see that the relay takes them, wait for them to move, and ask for one."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.storage import history, large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import Phase, StoredTransfer
from agent_bridge.client.sync.blobs.runner import Runner
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.presentation import wording
from agent_bridge.protocol import message, names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, TimedOut, Unreachable
from agent_bridge.protocol.wire import Call
from agent_bridge.records import Attachment
from agent_bridge.states import Direction, Ending, FileState, Way
from agent_bridge.system import channel, files, sandbox
from agent_bridge.system.scheduling import SYSTEM_CLOCK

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
    elif is_held or not _move(engine, uploads, STALL_SECONDS):
        text = f"The files are not all uploaded. They go on while the daemon or `{peer_dir.command('wait')}` runs."
        yield Caution(CautionKind.UPLOADING, text)
    for upload in peer_dir.journal.transfers.of_message(message_id):
        if upload.has_failed:
            peer_dir.journal.messages.withdraw_notice(f"file_failed {upload.key}")
            yield Caution(CautionKind.UNDELIVERED, f"{wording.quote(upload.blob.name)} was not sent: {upload.problem}.")


def fetch(engine: SyncEngine, prefix: str, numbers: Sequence[int], stall_seconds: float) -> list[Attachment]:
    """Get a message's files, or those with some numbers, and return them once they are here."""
    peer_dir = engine.peer_dir
    engine.try_sync()
    message_id = history.find(peer_dir, prefix).id
    downloads = ask_for(peer_dir, message_id, numbers)
    _move(engine, downloads, stall_seconds)
    attached = history.find(peer_dir, message_id).attachments
    chosen = {number: attached[number - 1] for number in numbers or range(1, len(attached) + 1)}
    for number, file in chosen.items():
        if file.state != FileState.HERE:
            raise _not_here(peer_dir, message_id, number, file)
    return list(chosen.values())


def require_none_moving(peer_dir: PeerDir) -> None:
    """Raise if leaving the bridge now would lose a file that is on its way."""
    moving = [one for one in peer_dir.journal.transfers.unfinished() if one.phase is Phase.MOVING]
    if moving and not peer_dir.ended:
        cause = f"A file of {names.short(moving[0].message)} is still being {moving[0].way}ed, and would be lost."
        fix = (
            f"Let it finish (see `{peer_dir.command('status')}`), or go without it: {peer_dir.command('close --force')}"
        )
        raise BridgeError("files_moving", cause, fix)


def closing_warnings(peer_dir: PeerDir) -> list[str]:
    """Return what the host that has closed its bridge should know of the files that are still on the relay."""
    if peer_dir.ended is not Ending.CLOSED or peer_dir.relay_has_stopped():
        return []
    waiting = [one for one in peer_dir.journal.transfers.unfinished() if one.phase in (Phase.ON_REQUEST, Phase.RELAYED)]
    ids = ", ".join(dict.fromkeys(names.short(transfer.message) for transfer in waiting))
    return [f"Large files of {ids} are not known to be fetched. `fetch` works for 15 minutes more."] if ids else []


def ask_for(peer_dir: PeerDir, message_id: str, numbers: Sequence[int]) -> list[StoredTransfer]:
    """Mark the downloads as wanted, and return them."""
    journal = peer_dir.journal
    with journal.transaction():
        stored = journal.messages.get(message_id)
        assert stored
        if not stored.files or not all(1 <= number <= len(stored.files) for number in numbers):
            cause = f"{names.short(message_id)} has {len(stored.files)} file{'' if len(stored.files) == 1 else 's'}."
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


def _move(engine: SyncEngine, transfers: Sequence[StoredTransfer], stall_seconds: float) -> bool:
    """Move transfers, or watch whoever does, until they are through. Return False if they stall first."""
    peer_dir = engine.peer_dir
    can_move = not sandbox.blocks_network(peer_dir.context.env)
    progress = None
    stalls_at = 0.0
    with ExitStack() as stack:
        runners = {
            one.key: stack.enter_context(
                closing(Runner(peer_dir, engine.relay, one, SYSTEM_CLOCK, _LONGEST_PAUSE_SECONDS))
            )
            for one in transfers
        }
        while True:
            current = filter(None, (peer_dir.journal.transfers.get(*key) for key in runners))
            unfinished = [one for one in current if _is_unfinished(one, runners[one.key], can_move=can_move)]
            if not unfinished:
                return True
            now = time.monotonic()
            if progress != (latest := [(one.phase, one.done) for one in unfinished]):
                progress = latest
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
        return BridgeError("file_failed", f"{subject} has not arrived: {reason}.", "Ask its sender to send it again.")
    so_far = f"{subject} has stopped at {wording.size(transfer.done)} of {wording.size(file.size)}."
    cause = transfer.problem or "The relay has no more of it yet: its sender's machine may be offline."
    return TimedOut("file_stalled", f"{so_far} {cause}", "Run this again later, and it goes on from there.")
