"""What an envelope holds: a JSON object of fields, the body, then the files."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import limits, names, nesting
from .blobs import Blob
from .encoding import MESSAGE_ID, PEER_ID, Fields, dump, pack, unpack
from .errors import Invalid, malformed, needs_upgrade
from .version import __version__


class File(NamedTuple):
    """One attachment."""

    name: str
    data: bytes


class Content(NamedTuple):
    """A message as its sender wrote it, before sealing or after opening."""

    type: str
    body: str
    sent_at: int
    thread: str | None = None
    reply_to: str | None = None
    files: tuple[File, ...] = ()
    wake: tuple[str, ...] | None = None
    """The addressees that it wakes. None is all of them."""
    hidden: bool = False
    """Whether it is only for programs, so that no listener shows it."""
    expires_at: int | None = None
    hops: int = 0
    seen: tuple[str, ...] | None = None
    """The latest message in this thread that the sender had read from each addressee."""
    version: str | None = __version__
    received_fields: bytes | None = None
    """The fields as they arrived, those that this version does not know included."""
    options: Mapping[str, object] | None = None
    """Settings for the program that serves a request or awaits its reply. A reader finds them in the stored fields."""
    blobs: tuple[Blob, ...] = ()
    """The large files. Each takes the place of one of `files`, which tells of it to a peer that cannot fetch it."""
    last: bool = False
    """Its sender has no more to send for now, so a listener need not wait for the rest of a batch."""

    def fields(self) -> bytes:
        """Return the JSON of everything but the body and the files' data."""
        return self.received_fields or dump(
            {
                "type": self.type,
                "sent_at": self.sent_at,
                "thread": self.thread,
                "reply_to": self.reply_to,
                "files": [file.name for file in self.files] or None,
                "wake": self.wake,
                "hidden": self.hidden or None,
                "expires_at": self.expires_at,
                "hops": self.hops or None,
                "seen": self.seen,
                "version": self.version,
                "options": self.options or None,
                "blobs": [blob.fields() for blob in self.blobs] or None,
                "last": self.last or None,
            }
        )

    def encode(self) -> bytes:
        return pack([self.fields(), self.body.encode(), *(file.data for file in self.files)])

    def wakes(self, peer_id: str) -> bool:
        """Return whether this message should wake an addressee's agent."""
        return not self.hidden and self.type != "ack" and (self.wake is None or peer_id in self.wake)


def decode(plaintext: bytes) -> Content:
    """Read and check the plaintext of an envelope."""
    meta, *rest = unpack(plaintext)
    if len(meta) > limits.META_BYTES:
        raise malformed("a message's fields are too large")
    fields = Fields.parse(meta)
    if fields.texts("needs"):
        raise needs_upgrade("A message")
    file_names = fields.texts("files", names.FILE_NAME)
    if len(rest) <= len(file_names) or len(rest[0]) > limits.BODY_BYTES:
        raise malformed("a message lacks a part, or its body is over the limit")
    files = tuple(map(File, file_names, rest[1:]))
    check_attachments([len(file.data) for file in files])
    try:
        body = rest[0].decode()
    except UnicodeDecodeError:
        raise malformed("a body that is not UTF-8") from None
    version = fields.optional_text("version")
    return Content(
        type=fields.text("type", names.SLUG),
        body=body,
        sent_at=fields.integer("sent_at", limits.LATEST_MS),
        thread=fields.optional_text("thread", names.SLUG),
        reply_to=fields.optional_text("reply_to", MESSAGE_ID),
        files=files,
        wake=fields.texts("wake", PEER_ID) if "wake" in fields else None,
        hidden=fields.flag("hidden"),
        expires_at=fields.optional_integer("expires_at", limits.LATEST_MS),
        hops=fields.optional_integer("hops") or 0,
        seen=fields.texts("seen", MESSAGE_ID) if "seen" in fields else None,
        version=version if version and names.VERSION.fullmatch(version) else None,
        # The fields are stored and parsed again, so a depth that only some Pythons can parse stops here.
        received_fields=nesting.prune(meta.decode(), limits.FIELDS_DEPTH).encode(),
        blobs=blobs_in(fields),
        last=fields.flag("last"),
    )


def blobs_in(fields: Fields) -> tuple[Blob, ...]:
    """Read and check the large files that a message's fields list."""
    found = tuple(Blob.read(blob, len(fields.texts("files"))) for blob in fields.objects("blobs"))
    if len({blob.file for blob in found}) < len(found):
        raise malformed("two blobs in the place of one file")
    return found


def check_attachments(sizes: Sequence[int]) -> None:
    """Refuse files that are too many or too large for one message."""
    if len(sizes) > limits.ATTACHMENT_COUNT:
        raise Invalid(
            "too_many_files",
            f"{len(sizes)} files are over the limit of {limits.ATTACHMENT_COUNT} for one message.",
            "Attach fewer, or their folder.",
        )
    if sum(sizes) > limits.ATTACHMENT_BYTES:
        raise Invalid(
            "files_too_large",
            f"The files have {sum(sizes):,} bytes, over the limit of"
            f" {limits.ATTACHMENT_BYTES // limits.MIB} MiB for one message.",
            "Cut them to the part that matters, compress them, or send several messages.",
        )
