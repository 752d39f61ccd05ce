"""The handler that keeps the task board up with the mail, and the mailboxes that have it."""

import logging
from collections.abc import Callable

from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.sync.handlers import Handler
from agent_bridge.protocol import names
from agent_bridge.system import files

from .settings import ANNOUNCEMENTS, EVENTS, TaskSettings

log = logging.getLogger("agent_bridge.client.tasks")


class TaskHandler(Handler):
    """Takes task events and the coordinator's announcements from the journal, from where it last stopped.

    Every command runs it, and most bridges have no tasks, so the rest of this package is loaded only when needed.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._peer_dir = outbox.peer_dir
        self._journal = outbox.peer_dir.journal
        self._settings = TaskSettings(outbox.peer_dir)

    def after_update(self) -> None:
        if self._is_board_behind():
            self._follow_events()
        if self._journal.messages.hidden_after(ANNOUNCEMENTS, self._settings.announcements_position, most=1):
            self._follow_announcements()

    def _is_board_behind(self) -> bool:
        settings = self._settings
        position = settings.events_position
        if self._journal.messages.hidden_after(EVENTS, position, most=1):
            return True
        return position > 0 and (
            settings.has_unsent_events
            or self._journal.state.hidden_refused_at is not None
            or settings.roster_length != len(self._peer_dir.roster())
        )

    def _follow_events(self) -> None:
        from .projection import Projection

        if not self._failure_of(Projection(self._outbox).run):
            return
        # Something in the batch is at fault, so take the messages one at a time to find which.
        for message in self._journal.messages.hidden_after(EVENTS, self._settings.events_position):
            if fault := self._failure_of(lambda: Projection(self._outbox).run(most=1)):
                self._set_aside(message, fault)
                self._settings.events_position = message.position
        Projection(self._outbox).run()

    def _follow_announcements(self) -> None:
        from .coordinator import announcements

        for message in self._journal.messages.hidden_after(ANNOUNCEMENTS, self._settings.announcements_position):
            if fault := self._failure_of(lambda: announcements.follow(self._peer_dir, most=1)):
                self._set_aside(message, fault)
                self._settings.announcements_position = message.position

    def _failure_of(self, step: Callable[[], None]) -> Exception | None:
        """Run a step. If it fails for a reason other than the machine's, undo it and return the fault."""
        try:
            with self._journal.savepoint():
                step()
        except Exception as fault:
            if files.is_storage_failure(fault):
                raise
            return fault
        return None

    def _set_aside(self, message: StoredMessage, fault: Exception) -> None:
        log.error("%s could not be applied to the board", message.id, exc_info=fault)
        text = (
            f"{names.short(message.id)}, about tasks, was set aside: it could not be applied here"
            f" ({type(fault).__name__}). This board may differ from the others. Tell your user."
        )
        self._journal.messages.add_notice(f"set aside {message.id}", "set_aside", text, wakes=True)


# Every mailbox in the program is opened from these.
MAILBOXES = Mailboxes(handlers=(TaskHandler,))
