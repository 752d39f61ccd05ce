"""The files of a request, from where its caller named them to the message that carries them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.guards import file_gate, payload
from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.errors import BridgeError

FilePaths = Iterable[str | os.PathLike[str]]
# The other cautions are about a message as a part of a conversation, which a request is not.
_CAUTIONS = (
    *(CautionKind.MASKED, CautionKind.UNDELIVERED, CautionKind.UNTRUSTED_FILES),
    *(CautionKind.TUNNEL_QUOTA, CautionKind.ALTERED_FILES),
)


class RequestFile(NamedTuple):
    """A file or folder on this machine that goes with a request."""

    path: Path
    name: str = ""
    """For a file that a peer sent, which is saved under a name of ours: the name that it came with."""
    writer: str = ""
    """The id of that peer."""


def named(paths: FilePaths) -> tuple[RequestFile, ...]:
    """Return the caller's own files. A bare path is one file."""
    typed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return tuple(RequestFile(file_gate.typed_path(path)) for path in typed)


def attach(peer_dir: PeerDir, draft: Draft, files: Sequence[RequestFile]) -> Draft:
    """Read the files through the file gate, and return the draft with them."""
    if not files:
        return draft
    read = payload.read(peer_dir, paths=[file.path for file in files])
    renamed = [one._replace(name=file.name or one.name) for file, one in zip(files, read.files, strict=True)]
    return draft._replace(files=tuple(renamed), origins=read.origins)


def warnings(cautions: Iterable[Caution]) -> list[str]:
    """Return what a caller should know of the files that it has sent."""
    return [caution.text for caution in cautions if caution.kind in _CAUTIONS]


def reword(refusal: BridgeError) -> None:
    """Give the refusal of a secret a fix that a hub verb can follow, since none of them takes an approval."""
    if refusal.code == "secret":
        refusal.fix = "Add --redact to mask what can be, or leave it out. Use `send` for a secret that one peer needs."
