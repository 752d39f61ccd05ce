"""Finding the secrets in one send, and masking them. It reads no file of the user's and decides nothing.

A send is opened into a tree of `parts`. The `detectors` read each text with its escapes undone (`views`). What they
find is masked there, and wherever else it stands (`copies`). The result is then searched again, so that "masked" rests
on a search that found nothing.

Everything works on bytes, so no result depends on the Unicode tables of one Python.

A group that a pattern repeats possessively has to be atomic: `(?>ab)*+`, never `(?:ab)*+`. Before Python 3.11.5, which
is newer than Debian 12's, the second form keeps part of a failed repetition, so its match ends in the wrong place.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from agent_bridge.client.storage.staging import Staged
from agent_bridge.protocol.message import File

from .findings import MASK, Finding, OwnSecrets
from .parts import Opener, Text, decoded, masked_name

__all__ = ["MASK", "Finding", "OwnSecrets", "Scan", "scan", "scan_with_large"]

_MOST_ROUNDS = 4


class Scan(NamedTuple):
    """What was found, and the body and files with all of it masked."""

    body: str
    files: tuple[File, ...]
    findings: tuple[Finding, ...]
    large: Mapping[int, Staged] = {}
    """The large files, by their places among `files`. They are masked only if that was asked for, and can be done."""


def scan(message: str, body_name: str, attached: Sequence[File], own: OwnSecrets, known: Iterable[str] = ()) -> Scan:
    """Search everything that one send holds. `body_name` is that of the file that the body came from, if any.

    Copies of the `known` values are masked too.
    """
    return _mask_until_settled(Scan(message, tuple(attached), ()), body_name, own, _encoded(known))


def scan_with_large(
    message: str,
    body_name: str,
    attached: Sequence[File],
    large: Mapping[int, Staged],
    own: OwnSecrets,
    known: Iterable[str] = (),
    *,
    mask: bool,
) -> Scan:
    """Like `scan`, where some of the files are empty and stand for `large` ones. Masking those takes long."""
    from .large_files import LargeFiles  # Most sends have none.

    values = _encoded(known)
    result = _mask_until_settled(Scan(message, tuple(attached), ()), body_name, own, values)
    large_files = LargeFiles(large, own, values)
    names = [file.name for file in attached]
    for _ in range(_MOST_ROUNDS):
        places = [file.name for file in result.files]
        dirty = large_files.search(names, places)
        result = _mask_until_settled(result, body_name, own, values)
        findings = tuple(dict.fromkeys((*result.findings, *large_files.findings)))
        result = result._replace(findings=findings, large=large_files.staged)
        if large_files.is_clean or not (mask and all(finding.maskable for finding in findings)):
            return result
        for number in dirty:
            large_files.mask(number, names[number], places[number])
    return _unmaskable(result)


def _encoded(known: Iterable[str]) -> set[bytes]:
    return {value.encode(errors="surrogatepass") for value in known}


def _unmaskable(result: Scan) -> Scan:
    return result._replace(findings=tuple(finding._replace(maskable=False) for finding in result.findings))


def _mask_until_settled(result: Scan, body_name: str, own: OwnSecrets, values: set[bytes]) -> Scan:
    for _ in range(_MOST_ROUNDS):
        latest = _mask_once(result.body, body_name, result.files, own, values)
        is_settled = (latest.body, latest.files) == (result.body, result.files)
        result = latest._replace(findings=tuple(dict.fromkeys(result.findings + latest.findings)))
        if is_settled:
            return result
    return _unmaskable(result)


def _mask_once(message: str, body_name: str, attached: Sequence[File], own: OwnSecrets, values: set[bytes]) -> Scan:
    """Mask what the detectors find, and all copies of that and of `values`, to which it is added."""
    opener = Opener(own)
    body = Text(opener, body_name, message.encode(errors="surrogatepass"))
    names = [opener.name(file.name) for file in attached]
    contents = [opener.file(file.name, file.data) for file in attached]
    values |= opener.values
    copies = None
    if values:
        from .copies import Copies

        copies = Copies(values)
    findings: list[Finding] = []
    masked_body = decoded(body.masked("the body", copies, findings))
    files = []
    for name_part, content in zip(names, contents, strict=True):
        name = masked_name(name_part, "the name of a file", copies, findings)
        files.append(File(name, content.masked(name, copies, findings)))
    return Scan(masked_body, tuple(files), tuple(findings))
