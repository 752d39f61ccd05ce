"""A body and its files, read from where the caller named them. Every such file passes the gate here."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.staging import Staged
from agent_bridge.config import input_files
from agent_bridge.protocol.message import File

from . import attached, file_gate, secrets
from .file_gate import Source
from .scanner import Scan


class Redirected(NamedTuple):
    """Text that came on stdin from a file, as in `--body-file - < notes.txt`."""

    text: str
    path: Path


class Origins(NamedTuple):
    """The files on this machine that a message was read from."""

    body: Source | None = None
    files: tuple[Source, ...] = ()

    @property
    def large(self) -> dict[int, Staged]:
        """The copies of the large files, by their places among the attachments."""
        return {number: source.staged for number, source in enumerate(self.files) if source.staged}

    def discard_copies(self) -> None:
        for staged in self.large.values():
            staged.staging.close()


class Payload(NamedTuple):
    """What the guards judge of a message: its body and files, and where each was read from."""

    body: str = ""
    files: tuple[File, ...] = ()
    origins: Origins = Origins()

    @property
    def sources(self) -> list[Source]:
        return [*filter(None, [self.origins.body]), *self.origins.files]

    def search(self, peer_dir: PeerDir, *, mask_large: bool = False) -> Scan:
        """Search it for secrets. Some are known by their file's name, so a link is tried under both of its names."""
        body_source = self.origins.body
        search = partial(secrets.search, peer_dir, self.body, large=self.origins.large, mask_large=mask_large)
        scan = search(body_source.given_name if body_source else "", self.files)
        if all(source.given_name == source.path.name for source in self.sources):
            return scan
        renamed = [File(input_files.file_name(source.path), file.data) for file, source in self._attached()]
        by_real_names = search(body_source.path.name if body_source else "", renamed)
        return max(scan, by_real_names, key=lambda one: len(one.findings))

    def by_source(self) -> Iterator[tuple[Source, "Payload"]]:
        """Yield each file that it was read from, with the part that came from there."""
        if self.origins.body:
            yield self.origins.body, Payload(self.body, origins=Origins(body=self.origins.body))
        for file, source in self._attached():
            yield source, Payload(files=(file,), origins=Origins(files=(source,)))

    def _attached(self) -> Iterator[tuple[File, Source]]:
        return zip(self.files, self.origins.files, strict=True)


def read(peer_dir: PeerDir, body: object = "", paths: Iterable[str | os.PathLike[str]] = ()) -> Payload:
    """Read a payload. `body` is text, a value to write as JSON, the `Path` of a file, or `Redirected` text."""
    # A bare path is one file, and not one for each character.
    typed = [paths] if isinstance(paths, str | os.PathLike) else paths
    chosen = [file_gate.typed_path(path) for path in typed]
    body_source: Source | None
    if isinstance(body, Redirected):
        body_source = file_gate.admit(peer_dir, body.path)
        text = body.text
    else:
        body_source = file_gate.admit(peer_dir, body) if isinstance(body, Path) else None
        text = input_files.body_text(peer_dir.context, body)
    files, file_sources = attached.read(peer_dir, chosen)
    if body_source:
        body_source = body_source._replace(content=text.encode(errors="surrogatepass"))
    return Payload(text, files, Origins(body_source, file_sources))
