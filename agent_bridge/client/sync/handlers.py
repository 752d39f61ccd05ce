"""How the layers above act on mail as it arrives, in the transaction that stores it."""

from typing import NamedTuple

from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Member


class Arrival(NamedTuple):
    """A message from another peer that has just been stored, for the first time."""

    id: str
    sender: str
    to: tuple[str, ...]
    content: Content
    is_addressed: bool
    """It is for this peer, and is not an observer's copy."""


class Handler:
    """Override what you need. Each method is called with the journal locked, from whichever thread is syncing.

    A failure of storage, such as a full disk, undoes the whole update, which the relay then hands over again.
    Any other exception undoes only this handler's work, and never stops mail.
    """

    def before_message(self, arrival: Arrival) -> None:
        """Queue what has to go out ahead of any handler's answer to a message."""

    def on_message(self, arrival: Arrival) -> None:
        """Act on one message. If this fails, the message is set aside, and the agent is told."""

    def on_join(self, member: Member) -> None:
        """Act on another peer's joining."""

    def after_update(self) -> None:
        """Catch up with the journal. This may be called at any time, so a handler keeps its own place there."""
