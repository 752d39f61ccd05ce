"""The guards, in the order in which every outgoing message passes them.

The outbox takes only a `Cleared`, and only `screen` makes one. A message that the program writes for
itself is searched only in the parts that it names as `written`, and a test lists the modules that may write one.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from agent_bridge.client import message_types
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.staging import Staged
from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import PEER_ID
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content

from . import consent, own_agents, secrets
from .payload import Origins, Payload
from .scanner import Finding, Scan


class Outgoing(NamedTuple):
    """A message that someone wants queued."""

    content: Content
    to: Sequence[str]
    """With nobody here, it is held for the first peer that joins."""
    claim: str | None = None
    origins: Origins = Origins()
    redact: bool = False
    approval_id: str | None = None
    written: Sequence[str] | None = None
    """For a body that this program has put together: the texts in it that a person or a model wrote on this machine.

    Only those are searched for secrets, since the rest may be a signature or another peer's words. They can be neither
    masked nor approved. With None, the body and the files are searched.
    """
    gives_work_to: Sequence[str] = ()
    """For a hidden message, such as a task's: the peers that it sets to work."""
    searched: Collection[str] = ()
    """The SHA-256 of files in which a search has just left no secret. If it has only those, they pass."""


class Cleared(NamedTuple):
    """A message that may be queued, as it will go."""

    content: Content
    to: Sequence[str]
    claim: str | None = None
    approved_readers: Sequence[str] | None = None
    """If it goes on an approval: the only peers that may get it, however long it waits to be sent."""
    large: Mapping[int, Staged] = {}
    """The large files, by their places among the content's, where each has only its name."""


class Screening(NamedTuple):
    """What the guards made of a message."""

    outcome: Cleared | BridgeError
    scan: Scan | None = None
    is_masked: bool = False

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.scan.findings if self.scan else ()

    def cleared(self) -> Cleared:
        """Return the message as it may go, or raise its refusal."""
        if isinstance(self.outcome, BridgeError):
            raise self.outcome
        return self.outcome


def program_message(content: Content, to: Sequence[str], claim: str | None = None) -> Outgoing:
    """Return a message that holds nothing that a person or a model wrote here, such as a probe."""
    return Outgoing(content, to, claim, written=())


def screen(peer_dir: PeerDir, outgoing: Outgoing, *, dry_run: bool = False) -> Screening:
    """Judge a message. A secret that could be masked or approved is refused in the result, and the rest is raised."""
    content = outgoing.content
    own_agents.refuse_request(peer_dir, _set_to_work(outgoing))
    if outgoing.written is not None:
        _refuse_secrets(peer_dir, outgoing.written)
        return Screening(Cleared(content, outgoing.to, outgoing.claim))
    body.check(content.body)
    secrets.refuse_in_labels(peer_dir, [content.type, content.thread])
    if content.options:
        # Each value is searched alone. After the name `key`, or an id that ends in `pw`, it would look like a secret.
        _refuse_secrets(peer_dir, [_as_searched(value) for value in content.options.values()])
    if _has_only_searched_files(outgoing):
        text_alone = outgoing._replace(content=content._replace(files=()), origins=Origins(outgoing.origins.body))
        return _with_files_of(outgoing, screen(peer_dir, text_alone, dry_run=dry_run))
    verdict = consent.judge(
        peer_dir,
        Payload(content.body, content.files, outgoing.origins),
        outgoing.to,
        redact=outgoing.redact,
        approval_id=outgoing.approval_id,
        dry_run=dry_run,
    )
    if verdict.refusal:
        return Screening(verdict.refusal, verdict.scan)
    allowed = content._replace(body=verdict.payload.body, files=verdict.payload.files)
    cleared = Cleared(allowed, outgoing.to, outgoing.claim, verdict.approved_readers, verdict.scan.large)
    return Screening(cleared, verdict.scan, verdict.is_masked)


def _as_searched(option: object) -> str:
    """Return an option's text. In a list of peers, an id that ends in `pw` would make a password of the next."""
    items = option if isinstance(option, list | tuple) else [option]
    others = [item for item in items if not (isinstance(item, str) and PEER_ID.fullmatch(item))]
    return json.dumps(others if items is option else option, ensure_ascii=False)


def _has_only_searched_files(outgoing: Outgoing) -> bool:
    sources = outgoing.origins.files
    if not (outgoing.searched and sources) or len(sources) != len(outgoing.content.files):
        return False
    return all(source.sha256 in outgoing.searched and not source.needs_approval for source in sources)


def _with_files_of(outgoing: Outgoing, screening: Screening) -> Screening:
    if isinstance(screening.outcome, BridgeError):
        return screening
    content = screening.outcome.content._replace(files=outgoing.content.files)
    return screening._replace(outcome=screening.outcome._replace(content=content, large=outgoing.origins.large))


def _set_to_work(outgoing: Outgoing) -> Sequence[str]:
    if outgoing.content.hidden:
        return outgoing.gives_work_to
    return outgoing.to if message_types.named(outgoing.content.type).is_request else ()


def _refuse_secrets(peer_dir: PeerDir, texts: Sequence[str]) -> None:
    for text in texts:
        body.check(text)
        secrets.refuse_any(secrets.search(peer_dir, text), "Leave it out. Use `send` for what one peer needs.")
