"""The attachments in an exported folder. After `prune`, the folder may hold the last copy of one."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from agent_bridge.client.guards import secrets
from agent_bridge.client.storage import history
from agent_bridge.client.storage.staging import Staging
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File
from agent_bridge.records import Attachment
from agent_bridge.states import FileState
from agent_bridge.system import files

from .places import Place
from .source import Source

_UNMASKABLE = "left out, since it holds a secret that cannot be masked"
_MASKED = "has the credentials that were found masked, so its digest differs"


class Evidence:
    """Owns the `evidence/` of one export, for one thread of the program.

    Each file is replaced in one step. One is deleted only if its source is still there, or its message was retracted.
    """

    def __init__(self, source: Source, folder: Path) -> None:
        self._source = source
        self._peer_dir = source.peer_dir
        self._folder = folder
        self._places: dict[str, Place] = {}
        self.warnings: list[str] = []

    def gather(self) -> None:
        """Make the folder, and put the files of the report's messages in it."""
        self._refuse_links()
        files.make_folder(self._folder)
        for message in self._source.messages:
            for file in () if message.retracted else message.attachments:
                self._places[_in_folder(file)] = self._add(file, message.id)

    def place_of(self, file: Attachment) -> Place:
        return self._places[_in_folder(file)]

    def tidy(self) -> None:
        """Deal with what an earlier export has left, and this report does not list."""
        for draft in list(self._folder.rglob(".*.tmp")):
            files.remove(draft)
        for copy in sorted(self._folder.glob("evidence/*/*")):
            place = copy.relative_to(self._folder).as_posix()
            if place not in self._places and copy.is_file():
                self._tidy_unlisted(copy, place)
        for subfolder in list(self._folder.glob("evidence/*")):
            # Only an empty one can be removed.
            with suppress(OSError):
                subfolder.rmdir()

    def _refuse_links(self) -> None:
        """A link would let the export read, write or delete outside the state folder."""
        for path in (self._folder, _withheld(self._folder), *self._folder.rglob("*")):
            if path.is_symlink():
                raise BridgeError("cannot_write", f"{wording.escape(str(path))} is a link.", "Remove it.")

    def _add(self, file: Attachment, message_id: str) -> Place:
        place = _in_folder(file)
        target = self._folder / place
        is_last_copy = not os.access(file.path, os.R_OK) and target.is_file()
        if file.state != FileState.HERE and not is_last_copy:
            absence = plain.FILE_STATE_WORDS[FileState(file.state)]
            can_fetch = file.state in (FileState.ON_REQUEST, FileState.ARRIVING)
            fetch = self._peer_dir.command(f"fetch {names.short(message_id)}")
            self._warn(place, f"is missing: {absence}" + (f". Run `{fetch}`, and report again" if can_fetch else ""))
            return Place(place, file.state, absence)
        try:
            digest = self._copy(target if is_last_copy else file.path, file.name, target)
        except OSError as error:
            absence = f"it cannot be read here ({error.strerror})"
            self._warn(place, f"is missing, since {absence}")
            return Place(place, FileState.FAILED.value, absence)
        if digest is None:
            self._leave_out(place, is_last_copy=is_last_copy)
            return Place(place, "left_out", _UNMASKABLE)
        if digest != file.sha256:
            self._warn(place, "is an earlier export's copy, and its digest differs" if is_last_copy else _MASKED)
        return Place(place, FileState.HERE.value, None)

    def _tidy_unlisted(self, copy: Path, place: str) -> None:
        original = self._peer_dir.state_dir.path / "attachments" / copy.parent.name / copy.name
        with files.writing(copy):
            if files.exists(original) or self._is_retracted(copy.parent.name):
                copy.unlink()
            elif self._copy(copy, copy.name, copy) is None:
                self._leave_out(place, is_last_copy=True)
            else:
                self._warn(place, "is no part of this report, and is kept because its source is gone")

    def _is_retracted(self, id_prefix: str) -> bool:
        holders = (self._peer_dir, *history.earlier_peers(self._peer_dir))
        found = [one for holder in holders for one in holder.journal.messages.with_id_prefix(id_prefix, most=2)]
        return bool(found) and all(message.retracted for message in found)

    def _leave_out(self, place: str, *, is_last_copy: bool) -> None:
        """Take a file that cannot be masked out of the folder, where an unmasked export may have put it."""
        target = self._folder / place
        if is_last_copy:
            refuge = _withheld(self._folder) / f"{target.parent.name}-{target.name}"
            files.make_folder(refuge.parent)
            files.move(target, refuge)
            shown = wording.escape(self._peer_dir.context.shown(refuge))
            self._warn(place, f"is {_UNMASKABLE}. Its last copy is now {shown}")
        else:
            with files.writing(target):
                target.unlink(missing_ok=True)
            self._warn(place, f"is {_UNMASKABLE}")

    def _copy(self, origin: Path, name: str, target: Path) -> str | None:
        """Copy a file, perhaps onto itself, and return the copy's SHA-256. If it cannot be masked, return None."""
        files.make_folder(target.parent, parents=True)
        size = origin.stat().st_size
        if size > limits.ATTACHMENT_BYTES:
            return self._copy_large(origin, name, size, target)
        data = origin.read_bytes()
        if self._source.masker:
            scan = secrets.search(self._peer_dir, "", attached=[File(name, data)], known=self._known())
            if not secrets.can_mask(scan):
                return None
            data = scan.files[0].data
            # A picture or an archive has NUL bytes, and a log may have bytes of any other kind.
            if b"\0" not in data:
                data = self._masked(data)
        files.write(target, data)
        return hashlib.sha256(data).hexdigest()

    def _copy_large(self, origin: Path, name: str, size: int, target: Path) -> str | None:
        with closing(Staging(self._peer_dir.staging_folder)) as staging:
            with origin.open("rb") as opened:
                copy = staging.copy(opened.read, size)
            if self._source.masker:
                named = [File(name, b"")]
                scan = secrets.search(self._peer_dir, "", "", named, self._known(), large={0: copy}, mask_large=True)
                if not secrets.can_mask(scan):
                    return None
                copy = scan.large[0]
                if not any(b"\0" in piece for piece in _pieces(copy.path)):
                    masked = map(self._masked, _pieces(copy.path))
                    copy = staging.write(lambda file: file.writelines(masked))
            files.move(copy.path, target)
            return copy.sha256

    def _masked(self, text: bytes) -> bytes:
        """Mask what the guard leaves: a password that is a plain word, and a PIN after its name."""
        return self._source.masked(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _known(self) -> list[str]:
        """Return the cycle's credentials for the guard, which would mask a plain word or number inside longer ones."""
        values = self._source.masker.distinctive if self._source.masker else []
        return [value for value in values if not (value.isalpha() or value.isdigit())]

    def _warn(self, place: str, what: str) -> None:
        self.warnings.append(f"{wording.escape(place)} {what}.")


def _pieces(path: Path) -> Iterator[bytes]:
    """Yield a large file in pieces that end where no credential goes on: at a line's end, or else at a comma."""
    rest = b""
    with path.open("rb") as file:
        while more := file.read(limits.MIB):
            piece = rest + more
            end = piece.rfind(b"\n") + 1 or piece.rfind(b",") + 1 or len(piece)
            yield piece[:end]
            rest = piece[end:]
    yield rest


def _withheld(folder: Path) -> Path:
    """Return where a last copy goes if it may not stay in the folder."""
    return folder.with_name(f"{folder.name}.withheld")


def _in_folder(file: Attachment) -> str:
    """The stored name is kept, because it is one that no tool runs."""
    return f"evidence/{file.path.parent.name}/{file.path.name}"
