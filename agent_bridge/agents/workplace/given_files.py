"""Getting a job's files to its runner: as copies in a folder, or for a runner with no file tools, as text."""

import filecmp
import itertools
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from agent_bridge.agents.authorship import FileSource, Passage
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage import attachments, history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Attachment
from agent_bridge.states import FileState
from agent_bridge.system import files, text

UNAVAILABLE = "file_unavailable"
INLINE_BYTES = 48_000
# Another peer of this folder may store a task's files a little after this one has heard of the task.
_MESSAGE_SECONDS = 5
_LOOK_SECONDS = 0.1
_ON_ITS_WAY = (FileState.ARRIVING, FileState.ON_REQUEST)
_PROBE_BYTES = 4096


class GivenFile(NamedTuple):
    attachment: Attachment
    origin: str
    """Whose it is, in words that follow `Files from`."""


class Gathered(NamedTuple):
    files: list[GivenFile]
    missing: list[str]
    """The origins of the files that a job can do without, and that could not be had."""


def gather(mailbox: Mailbox, sources: Sequence[FileSource], check: Callable[[], None]) -> Gathered:
    """Return the files once they are all on this machine. `check` raises when the run is stopped or out of time."""
    gathered = Gathered([], [])
    for source in sources:
        try:
            arrived = _wait_for(mailbox, source, check)
        except BridgeError as error:
            if source.is_required or error.code != UNAVAILABLE:
                raise
            gathered.missing.append(source.origin)
            continue
        origins = itertools.chain(source.origin_of_each, itertools.repeat(source.origin))
        gathered.files.extend(map(GivenFile, arrived, origins))
    return gathered


def copy_into(folder: Path, given: Sequence[GivenFile]) -> list[Path]:
    """Copy the files, so that a runner can neither change the mail's own nor see any other, and return their paths."""
    for part in (folder.parent, folder):
        # A runner may have put a link here, to have the next files written where it may not write itself.
        if part.is_symlink() or part.is_file():
            files.remove(part)
    files.make_folder(folder, parents=True)
    return [_copy(folder, file.attachment) for file in given]


def as_paths(given: Sequence[GivenFile], paths: Sequence[Path]) -> list[Passage]:
    """Return what a runner that can read files is told of them."""
    passages = []
    for origin, group in itertools.groupby(zip(given, paths, strict=True), key=lambda pair: pair[0].origin):
        passages.append(Passage("\n".join(str(path) for _, path in group), f"Files from {origin}"))
    return passages


def as_text(given: Sequence[GivenFile]) -> list[Passage]:
    """Return the files' own text, as far as it fits, and what was left out. The smallest are served first."""
    shown: dict[int, list[Passage]] = {}
    texts = [number for number, file in enumerate(given) if _is_text(file.attachment.path)]
    room = INLINE_BYTES
    for position, number in enumerate(sorted(texts, key=lambda number: given[number].attachment.size)):
        share = min(given[number].attachment.size, room // (len(texts) - position))
        shown[number] = _text_of(given[number], share)
        room -= share
    passages = [passage for number in texts for passage in shown[number]]
    if others := [file.attachment.name for number, file in enumerate(given) if number not in shown]:
        passages.append(Passage("\n".join(others), "Attached files that are not text, and are left out"))
    return passages


def _wait_for(mailbox: Mailbox, source: FileSource, check: Callable[[], None]) -> tuple[Attachment, ...]:
    holder = _wait_for_holder(mailbox.peer_dir, source, check)
    attached = history.find(holder, source.message).attachments
    if any(file.state == FileState.ON_REQUEST for file in attached):
        from agent_bridge.client.mailbox import large_files  # Most requests have none.

        large_files.ask_for(holder, source.message, ())
        with closing(mailbox.subscribe(Demand.NONE)) as subscription:
            subscription.journal_changed()
    while waiting := [file for file in attached if file.state in _ON_ITS_WAY]:
        try:
            check()
        except BridgeError as error:
            raise _unavailable(waiting[0], "did not arrive in time") if error.code == "run_timeout" else error from None
        time.sleep(_LOOK_SECONDS)
        attached = history.find(holder, source.message).attachments
    for file in attached:
        if file.state != FileState.HERE:
            raise _unavailable(file, plain.FILE_STATE_WORDS[FileState(file.state)])
    return attached


def _wait_for_holder(peer_dir: PeerDir, source: FileSource, check: Callable[[], None]) -> PeerDir:
    """Return the peer of this folder whose journal has the files' message."""
    gives_up_at = time.monotonic() + _MESSAGE_SECONDS
    while time.monotonic() < gives_up_at:
        for holder in _possible_holders(peer_dir, source.sender):
            stored = holder.journal.messages.get(source.message)
            if stored and (stored.sender, stored.type) == (source.sender, source.type) and not stored.retracted:
                return holder
        check()
        time.sleep(_LOOK_SECONDS)
    cause = f"The files from {source.origin} have not reached the machine of {peer_dir.role}."
    raise BridgeError(UNAVAILABLE, cause, f"Make the task again with --to {peer_dir.role}.")


def _possible_holders(peer_dir: PeerDir, sender: str) -> Iterator[PeerDir]:
    """Yield this peer and its neighbours. A task's files go to no agent that is given the task only later."""
    yield peer_dir
    state_dir = peer_dir.state_dir
    neighbours = [sender] if peer_dir.shares_folder_with(sender) else []
    neighbours += [peer for peer in state_dir.peer_ids() if peer in peer_dir.roster().members]
    for peer in neighbours:
        yield PeerDir(state_dir, peer)


def _unavailable(file: Attachment, why: str) -> BridgeError:
    return BridgeError(UNAVAILABLE, f"The file {wording.quote(file.name)} is missing: {why}.", "Send it again.")


def _copy(folder: Path, file: Attachment) -> Path:
    """Copy a file under the first number that no other file of this name has in the conversation."""
    for number in itertools.count(1):
        path = folder / _numbered_name(number, file.name)
        if not (path.exists() or path.is_symlink()):
            files.require_room(folder, file.size)
            with files.writing(path):
                shutil.copyfile(file.path, path)
            break
        if not path.is_symlink() and filecmp.cmp(file.path, path, shallow=False):
            break
    return path


def _numbered_name(number: int, name: str) -> str:
    """Return a safe name with a number in front, as an attachment has, but keep an ending such as `.py`."""
    stored = attachments.stored_name(number, name)
    return stored if name.lower().endswith(".txt") else stored.removesuffix(".txt")


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        start = text.decode(file.read(_PROBE_BYTES), errors="replace")
    return "\0" not in start and start.count("\ufffd") <= 1 + len(start) // 10


def _text_of(given: GivenFile, most_bytes: int) -> list[Passage]:
    """Return a file's text. Of one that is too long, that is its start and its end, since a log has news at both."""
    file = given.attachment
    introduction = f"The file {wording.quote(file.name)} from {given.origin}"
    with file.path.open("rb") as source:
        if file.size <= most_bytes:
            return [Passage(text.decode(source.read(most_bytes), errors="replace"), introduction)]
        # Both pieces are whole units of UTF-32, and so of any encoding.
        half = most_bytes // 2 // text.WIDEST_CHARACTER_BYTES * text.WIDEST_CHARACTER_BYTES
        start = source.read(half)
        source.seek((file.size - half) // text.WIDEST_CHARACTER_BYTES * text.WIDEST_CHARACTER_BYTES)
        end = source.read()
    left_out = wording.size(file.size - 2 * half)
    return [
        Passage(text.decode(start, errors="replace"), f"{introduction} begins"),
        Passage(text.decode(end, errors="replace"), f"{left_out} of it are left out here. It ends"),
    ]
