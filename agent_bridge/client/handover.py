"""One wake of an agent: what it is shown, and what is recorded once it has been."""

from contextlib import suppress
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError

from . import overview, plain, threads
from .folder import Home
from .listener import Listener
from .records import Message

SETTLE_SECONDS = 3.0
# The setting for the thread that the command line's next `send` continues. The API has no such memory.
LAST_THREAD = "last_thread"


class Batch(NamedTuple):
    messages: list[Message]
    more: int
    cycle_ended: bool
    note: str | None
    renderer: plain.Renderer


def take(home: Home, listener: Listener, renderer: plain.Renderer, timeout: float, settle: float) -> Batch:
    messages, more = listener.take_within(timeout, settle, renderer.cost, plain.BATCH_CHARACTERS)
    cycle_ended = not more and threads.is_resting(home.journal, home.roster())
    return Batch(messages, more, cycle_ended, overview.version_note(home, only_news=True), renderer)


def confirm(home: Home, listener: Listener, batch: Batch) -> None:
    # The mail is out, and an error after it would only confuse. If this fails, the mail is shown again.
    with suppress(BridgeError), home.journal.db.transaction():
        listener.confirm_as(batch.messages, batch.renderer.characters)
        overview.mark_versions_noted(home)
        for message in batch.messages:
            if message.thread and message.origin == "peer":
                home.journal.set(LAST_THREAD, message.thread)


def remember_thread(home: Home, thread: str | None, *, forget: bool = False) -> None:
    # A message that has gone must be reported as sent, even if the disk has filled up since.
    if thread or forget:
        with suppress(BridgeError):
            home.journal.set(LAST_THREAD, thread)
