"""Sending and receiving as a coding agent does it: in a remembered thread, and in batches of limited size."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, Self

from agent_bridge.client import message_types
from agent_bridge.client.guards import secrets
from agent_bridge.client.guards.payload import Redirected
from agent_bridge.client.guards.scanner import Finding
from agent_bridge.client.mailbox import batches, bursts, cycles, drafts, open_requests, own_presence
from agent_bridge.client.mailbox.batches import SETTLE_SECONDS, Batch
from agent_bridge.client.mailbox.listener import DEFAULT_TIMEOUT, Listener
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.preview import Preview
from agent_bridge.client.mailbox.sending import Outcome
from agent_bridge.client.mailbox.watcher import MailWatcher
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.transport import GLANCE_SECONDS
from agent_bridge.config import input_files
from agent_bridge.presentation.plain import Renderer
from agent_bridge.protocol.errors import BridgeError, SavedForLater
from agent_bridge.records import OpenRequest
from agent_bridge.states import Direction
from agent_bridge.system import clock

from . import id_warnings

__all__ = [
    "DEFAULT_TIMEOUT",
    "SETTLE_SECONDS",
    "Batch",
    "BatchListener",
    "Conversation",
    "MailWatcher",
    "Outcome",
    "Preview",
    "Redirected",
    "SendRequest",
    "describe",
]

_LISTENING_ADVICE_MS = 30 * 60_000


class SendRequest(NamedTuple):
    """The arguments of `Bridge.send`. With neither `thread` nor `reply_to`, the remembered thread goes on."""

    type: str
    body: object = ""
    to: str | Sequence[str] | None = None
    thread: str | None = None
    """The empty one is no thread."""
    reply_to: str | None = None
    files: Iterable[str | os.PathLike[str]] = ()
    expires: timedelta | None = None
    redact: bool = False
    allow_secret: str | None = None
    forget_thread: bool = False
    """If this message has no thread, the next has none either."""
    junit: Sequence[Path] = ()
    """Files and folders of JUnit XML, whose results are added to the body."""
    last: bool = False
    """The agent listens next, so the recipients need not wait for more from it."""


def describe(finding: Finding) -> str:
    """Return what kind of secret was found, and where."""
    return secrets.listed([finding])


class BatchListener:
    """The peer's listener, for a front end that shows mail to an agent. Use it from one thread at a time."""

    def __init__(self, peer_dir: PeerDir, listener: Listener) -> None:
        self._peer_dir = peer_dir
        self._listener = listener

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    def take(self, renderer: Renderer, timeout: float, settle: float = SETTLE_SECONDS) -> Batch:
        """Block until there is mail that wakes, and return as much of it as an agent should read at once."""
        return batches.take(self._peer_dir, self._listener, renderer, timeout, settle)

    def confirm(self, batch: Batch) -> None:
        """Record that the agent has been shown a batch."""
        batches.confirm(self._peer_dir, batch)


class Conversation:
    """One peer's side of the talk. All its state is in the journal, so any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir

    def send(self, request: SendRequest) -> Outcome:
        """Send a message, and remember its thread. The warnings come typed, for the front end to word."""
        try:
            # The earlier try comes first, since the files that it read may have gone by now.
            outcome = self._mailbox.finish_earlier_try() or self._mailbox.send(self._draft(request))
        except SavedForLater as saved:
            batches.remember_thread(self._peer_dir, saved.thread, forget=request.forget_thread)
            raise
        batches.remember_thread(self._peer_dir, outcome.sent.thread, forget=request.forget_thread)
        return id_warnings.added_to(self._peer_dir, outcome)

    def preview(self, request: SendRequest) -> Preview:
        """Return what `send` would do, and write the masked copies."""
        return self._mailbox.preview(self._draft(request))

    def listen(
        self,
        check: Callable[[MailWatcher], None],
        *,
        takeover: bool = False,
        expendable: bool = False,
        ends_burst: bool = False,
    ) -> BatchListener:
        """Become the peer's listener. `check` is called at every tick, and raises to give up.

        An `expendable` listener is a process with no other job, which a takeover may end if it hangs. With `ends_burst`
        the agent itself has asked for mail, so if none is waiting, it has finished sending.
        """
        listener = self._mailbox.listen(takeover=takeover, expendable=expendable, check=check, ends_burst=ends_burst)
        return BatchListener(self._peer_dir, listener)

    def finish_sending(self) -> None:
        """Tell the peers that have just been sent mail that no more is coming, unless the agent has mail to read."""
        if not self._peer_dir.journal.inbox.backlog().messages:
            bursts.finish(self._mailbox.outbox)

    def confirm_shown(self, message_ids: Sequence[str]) -> None:
        """Record that the agent was shown these messages by a listener that could not confirm them, and say so."""
        batches.confirm_shown(self._peer_dir, message_ids)
        self._mailbox.engine.report(GLANCE_SECONDS)

    def note_queued(self, batch: Batch) -> None:
        """Keep a batch from being handed over again while the agent's client has it queued. It stays unread."""
        state = self._peer_dir.journal.wake_state
        with self._peer_dir.journal.transaction():
            state.handed = " ".join([*state.handed.split(), *(message.id for message in batch.messages)])
            own_presence.note_heard(self._peer_dir, set())

    def confirm_queued(self, is_shown: Callable[[str], bool], at: int) -> None:
        """Record that at a time, the client showed the model those queued messages whose ids `is_shown` accepts."""
        state = self._peer_dir.journal.wake_state
        if not any(map(is_shown, state.handed.split())):
            return
        with self._peer_dir.journal.transaction():
            queued = state.handed.split()
            batches.confirm_shown(self._peer_dir, [one for one in queued if is_shown(one)])
            state.handed = " ".join(one for one in queued if not is_shown(one))
            state.heard_at = at

    def recall(self, batch: Batch) -> None:
        """Make a confirmed batch unread again, because the agent turns out not to have seen it."""
        self._peer_dir.journal.inbox.mark_unread(message.id for message in batch.messages)

    def has_said_hello(self) -> bool:
        return self._peer_dir.journal.history.has_sent("hello")

    def is_time_to_advise_listening(self) -> bool:
        """Tell whether a missing listener is news. It is not to an agent that has just waited, or been told."""
        state = self._peer_dir.journal.wake_state
        now = clock.now_ms()
        if now - state.knew_to_listen_at < _LISTENING_ADVICE_MS:
            return False
        with suppress(BridgeError):
            state.knew_to_listen_at = now
        return True

    def is_resting(self) -> bool:
        """Tell whether a test cycle has ended, and this peer has sent nothing since."""
        return cycles.is_resting(self._peer_dir.journal)

    def expect_mail(self) -> None:
        """End that rest, as after hosting or resuming."""
        cycles.end_rest(self._peer_dir.journal)

    def recent_threads(self, most: int) -> list[str]:
        """Return the threads that have had mail lately, the latest first."""
        return self._peer_dir.journal.history.recent_threads(most)

    def types_that_answer(self, request_type: str) -> tuple[str, ...]:
        return message_types.named(request_type).answered_by

    def open_requests(self, direction: Direction) -> tuple[OpenRequest, ...]:
        """Return the replies that this peer owes, or those that it awaits."""
        return open_requests.listed(self._peer_dir, direction)

    def paused_threads(self) -> list[str]:
        """Return the threads that the loop guard has paused. Unthreaded mail is the empty one."""
        return self._peer_dir.journal.loops.paused()

    def _draft(self, request: SendRequest) -> drafts.Draft:
        draft = drafts.compose(
            self._peer_dir,
            request.type,
            request.body,
            to=request.to,
            thread=request.thread,
            reply_to=request.reply_to,
            files=request.files,
            expires=request.expires,
            redact=request.redact,
            allow_secret=request.allow_secret,
            default_thread=self._peer_dir.state.last_thread,
        )._replace(last=request.last)
        if not request.junit:
            return draft
        from agent_bridge.report import junit_results  # Most sends need neither this nor the XML parser.

        value = junit_results.with_results(self._peer_dir, draft.body, request.junit)
        return draft._replace(body=input_files.body_text(self._peer_dir.context, value))
