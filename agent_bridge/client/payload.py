"""A body and its files, read from where the caller named them. Every such file passes the gate here."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.message import File

from . import inputs
from .folder import Home
from .guards import file_gate, secrets
from .guards.file_gate import Source
from .guards.scanner import Scan


class Redirected(NamedTuple):
    """Text that came on stdin from a file, as in `--body-file - < notes.txt`."""

    text: str
    path: Path


class Origins(NamedTuple):
    """The files on this machine that a message was read from."""

    body: Source | None = None
    files: tuple[Source, ...] = ()


class Payload(NamedTuple):
    body: str = ""
    files: tuple[File, ...] = ()
    origins: Origins = Origins()

    @property
    def sources(self) -> list[Source]:
        return [*filter(None, [self.origins.body]), *self.origins.files]

    def search(self, home: Home) -> Scan:
        """Search it for secrets. Some are known by their file's name, so a link is tried under both of its names."""
        body_source = self.origins.body
        scan = secrets.search(home, self.body, body_source.given_name if body_source else "", self.files)
        if all(source.given_name == source.path.name for source in self.sources):
            return scan
        renamed = [File(inputs.file_name(source.path), file.data) for file, source in self._attached()]
        by_real_names = secrets.search(home, self.body, body_source.path.name if body_source else "", renamed)
        return max(scan, by_real_names, key=lambda one: len(one.findings))

    def by_source(self) -> Iterator[tuple[Source, "Payload"]]:
        """Yield each file that it was read from, with the part that came from there."""
        if self.origins.body:
            yield self.origins.body, Payload(self.body, origins=Origins(body=self.origins.body))
        for file, source in self._attached():
            yield source, Payload(files=(file,), origins=Origins(files=(source,)))

    def _attached(self) -> Iterator[tuple[File, Source]]:
        return zip(self.files, self.origins.files, strict=True)


def read(home: Home, body: object = "", paths: Iterable[str | os.PathLike[str]] = ()) -> Payload:
    """`body` is text, a value to write as JSON, the `Path` of a file to read, or `Redirected` text."""
    attached = [Path(path) for path in paths]
    file_sources = tuple(file_gate.admit(home, path) for path in attached)
    body_source: Source | None
    if isinstance(body, Redirected):
        body_source = file_gate.admit(home, body.path)
        text = body.text
    else:
        body_source = file_gate.admit(home, body) if isinstance(body, Path) else None
        text = inputs.body_text(body)
    files = inputs.attachments(attached)
    origins = Origins(
        body_source and body_source._replace(content=text.encode(errors="surrogatepass")),
        tuple(source._replace(content=file.data) for source, file in zip(file_sources, files, strict=True)),
    )
    return Payload(text, files, origins)
