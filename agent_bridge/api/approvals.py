"""Questions for a peer's own user, and the answers."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from agent_bridge.client.guards import approvals, payload
from agent_bridge.client.guards.approvals import Approval, Channel, Decision
from agent_bridge.client.guards.grants import Kind
from agent_bridge.client.mailbox import approval_requests
from agent_bridge.client.mailbox.mailbox import Mailbox

__all__ = ["Approval", "Approvals", "Channel", "Decision", "Kind", "Subject"]


class Subject(NamedTuple):
    """What a yes would let an agent send, and to whom."""

    body: object = ""
    files: Iterable[str | os.PathLike[str]] = ()
    to: Sequence[str] = ()
    everyone: bool = False
    """Every peer may have it, later ones too."""
    redact: bool = False
    """A yes covers the files, and none of the secrets in them."""


_NOTHING = Subject()


class Approvals:
    """One peer's approvals. They stay in its journal, and never cross the relay. Any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir

    def request(
        self,
        title: str,
        details: str | None = None,
        asked_for: str | None = None,
        subject: Subject = _NOTHING,
        kind: Kind | None = None,
    ) -> Approval:
        """Record a question. `asked_for` is what led to it: the id of a peer's message, or else text.

        If a grant covers it, it comes back approved. For an action, that takes its `kind` and the peer's message.
        """
        named = payload.read(self._peer_dir, subject.body, subject.files)
        question = approval_requests.Question(
            title, details, asked_for, named, subject.to, redact=subject.redact, everyone=subject.everyone, kind=kind
        )
        try:
            return approval_requests.request(self._mailbox.engine, question)
        finally:
            named.origins.discard_copies()

    def get(self, prefix: str) -> Approval:
        return approvals.find(self._peer_dir, prefix)

    def everything(self) -> list[Approval]:
        return approvals.everything(self._peer_dir)

    def pending(self) -> list[Approval]:
        return approvals.pending(self._peer_dir)

    def last_decided(self) -> Approval | None:
        """Return the one that the user decided last, leaving out those that a grant settled."""
        return approvals.last_decided(self._peer_dir)

    def of_message(self, message_id: str) -> list[Approval]:
        return approvals.of_message(self._peer_dir, message_id)

    def wait(self, prefix: str, timeout: float, check: Callable[[], None] = lambda: None) -> Approval:
        """Block until an approval is decided. `check` is called meanwhile, and may raise to give up."""
        return approvals.wait(self._peer_dir, prefix, timeout, check)

    def resolve(self, prefix: str, decision: Decision, via: Channel, *, shown: str | None = None) -> Approval:
        """Record the user's decision. The first one stands.

        For a yes that an agent passes on from the chat, `shown` has to be the text of what the approval covers.
        """
        if decision is Decision.APPROVED and via is Channel.CHAT:
            approvals.require_shown(self._peer_dir, self.get(prefix), shown)
        return approvals.resolve(self._peer_dir, prefix, decision, via)

    def approve_line(self, approval: Approval) -> str:
        """Return the command that records a yes."""
        return approvals.approve_line(self._peer_dir, approval)
