"""What an approval covers. The program writes it when the user is asked, and holds each send to it."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent_bridge.protocol import crypto, names
from agent_bridge.protocol.roster import Roster

from . import wording
from .guards.file_gate import Source
from .guards.scanner import Finding


class Coverage(NamedTuple):
    text: str
    """All of the rest in one sentence, which is what the user is shown."""
    files: dict[str, str]
    """The SHA-256 of each file, by its real path."""
    kinds: list[str]
    secrets: list[str]
    """A digest of each secret."""
    recipients: list[str]
    """The ids of everyone who can read the message, observers included."""

    def has_file(self, source: Source) -> bool:
        return str(source.path) in self.files and self.files[str(source.path)] == source.sha256()

    def has_secret(self, finding: Finding) -> bool:
        return _digest(finding) in self.secrets

    def has_readers(self, readers: Iterable[str]) -> bool:
        return set(readers) <= set(self.recipients)

    def public_fields(self) -> dict[str, object]:
        """Return the JSON form. It leaves out the digests, against which a short secret could be guessed."""
        return {"text": self.text, "files": list(self.files), "secrets": self.kinds, "recipients": self.recipients}

    def stored(self) -> str:
        return json.dumps(self._asdict())


def from_stored(text: str) -> Coverage:
    return Coverage(**json.loads(text))


def describe(roster: Roster, readers: Sequence[str], sources: Sequence[Source], found: Sequence[Finding]) -> Coverage:
    """Return the coverage of sending these files and secrets to these peers."""
    distinct = {_digest(finding): finding for finding in found}
    kinds = Counter(finding.kind for finding in distinct.values())
    # Each path is quoted, so that a file's name cannot pass for the rest of the sentence.
    paths = ", ".join(wording.quote(str(source.path)) for source in sources)
    peers = ", ".join(f"{roster.members[peer].role} ({names.short(peer)})" for peer in readers)
    counted = [kind if count == 1 else f"{kind} (x{count})" for kind, count in kinds.items()]
    secrets = f"SECRETS INCLUDED: {', '.join(counted)}." if counted else "No secret that the guard finds may go."
    return Coverage(
        text=f"Send {paths or 'a message'} to {peers}. {secrets}",
        files={str(source.path): source.sha256() for source in sources},
        kinds=list(kinds),
        secrets=list(distinct),
        recipients=list(readers),
    )


def _digest(finding: Finding) -> str:
    return crypto.digest("approved-secret", finding.value.encode(errors="backslashreplace")).hex()
