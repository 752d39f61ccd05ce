"""What an approval covers. The program writes it when the user is asked, and holds each send to it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.presentation import wording
from agent_bridge.protocol import crypto, names
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import text

from .file_gate import Source
from .scanner import Finding


class Coverage(NamedTuple):
    """The files, secrets and readers that the user was asked about."""

    text: str
    """The other fields in one sentence, which is what the user is shown."""
    files: dict[str, list[str]]
    """By its real path, the SHA-256 of each file as an attachment and as a body."""
    kinds: list[str]
    secrets: list[str]
    """A digest of each secret."""
    recipients: list[str]
    """The ids of everyone who can read the message, observers included."""
    everyone: bool
    """Peers that join later may read it too, as they can a task."""

    def has_file(self, source: Source) -> bool:
        return source.sha256 in self.files.get(str(source.path), ())

    def has_secret(self, finding: Finding) -> bool:
        return _digest(finding) in self.secrets

    def has_readers(self, readers: Iterable[str] | None) -> bool:
        """Tell whether it names all of these readers. None stands for readers who are not all known yet."""
        return self.everyone or (readers is not None and set(readers) <= set(self.recipients))

    def has_any_reader(self, readers: Iterable[str] | None) -> bool:
        return self.everyone or readers is None or not set(readers).isdisjoint(self.recipients)

    def public_fields(self) -> dict[str, object]:
        """Return the JSON form. It leaves out the digests, against which a short secret could be guessed."""
        return {
            "text": self.text,
            "files": list(self.files),
            "secrets": self.kinds,
            "recipients": self.recipients,
            "everyone": self.everyone,
        }

    def stored(self) -> str:
        return json.dumps(self._asdict())


def from_stored(stored: str) -> Coverage:
    return Coverage(**json.loads(stored))


def describe(
    roster: Roster, readers: Sequence[str], sources: Sequence[Source], found: Sequence[Finding], *, everyone: bool
) -> Coverage:
    """Return the coverage of sending these files and secrets to these peers."""
    distinct = {_digest(finding): finding for finding in found}
    kinds = Counter(finding.kind for finding in distinct.values())
    # Each path is quoted, so that a file's name cannot pass for the rest of the sentence.
    paths = ", ".join(wording.quote(str(source.path)) for source in sources)
    peers = ", ".join(f"{roster.members[peer].role} ({names.short(peer)})" for peer in readers)
    if everyone:
        peers = f"EVERY peer, also those that join later (now: {peers or 'none'})"
    counted = [kind if count == 1 else f"{kind} (x{count})" for kind, count in kinds.items()]
    secrets = f"SECRETS INCLUDED: {', '.join(counted)}." if counted else "No secret that the guard finds may go."
    return Coverage(
        text=f"Send {paths or 'a message'} to {peers}. {secrets}",
        files={str(source.path): _digests(source) for source in sources},
        kinds=list(kinds),
        secrets=list(distinct),
        recipients=list(readers),
        everyone=everyone,
    )


def for_any_shell(sentence: str) -> str:
    """Return a coverage's text with nothing in it that a shell changes between double quotes.

    PowerShell 5.1 drops the double quotes inside an argument, so each path is put in single ones.
    """
    with_slashes = sentence.replace("\\\\", "/")
    escaped = re.sub(r"""\\"|['$`%!\u2018-\u201e]""", lambda found: f"\\u{ord(found[0][-1]):04x}", with_slashes)
    return escaped.replace('"', "'")


def _digests(source: Source) -> list[str]:
    digests = [source.sha256]
    if not source.staged:
        with suppress(UnicodeDecodeError):
            digests.append(hashlib.sha256(text.decode(source.content).encode()).hexdigest())
    return digests


def _digest(finding: Finding) -> str:
    return crypto.digest("approved-secret", finding.value.encode(errors="backslashreplace")).hex()
