"""The files of a task or of its result. They go in a quiet message of their own, which the task's event names."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from agent_bridge.cautions import CautionKind
from agent_bridge.client.mailbox import drafts
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.sending import UploadInterrupted
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import Phase
from agent_bridge.protocol.errors import BridgeError, SavedForLater
from agent_bridge.records import Attachment
from agent_bridge.states import Way

from .lifecycle import Step, TaskState
from .store import Store, TaskFilter

TYPE = "task_files"
FilePaths = Iterable[str | os.PathLike[str]]
# The rest are about the message as a part of a conversation, which it is not.
_CAUTIONS = (
    *(CautionKind.MASKED, CautionKind.UNDELIVERED, CautionKind.UNTRUSTED_FILES),
    *(CautionKind.UPLOADING, CautionKind.TUNNEL_QUOTA, CautionKind.ALTERED_FILES),
)


@contextmanager
def sent_ahead(
    mailbox: Mailbox,
    paths: FilePaths,
    about: dict[str, str],
    to: Sequence[str],
    thread: str | None,
    *,
    redact: bool,
    warnings: list[str],
) -> Iterator[str | None]:
    """Send the files, if there are any, and yield their message's id. It is retracted if the move is refused."""
    draft = drafts.compose(mailbox.peer_dir, TYPE, about, to=to, thread=thread or "", files=paths, redact=redact)
    if not draft.files:
        yield None
        return
    try:
        outcome = mailbox.send(draft)
    except SavedForLater as saved:
        message_id = saved.id
    except UploadInterrupted as interrupt:
        # The move will not be made, so nothing would name these files.
        with suppress(BridgeError):
            mailbox.retract(interrupt.message_id)
        raise KeyboardInterrupt from None
    except BridgeError as refusal:
        if refusal.code == "secret":
            refusal.fix = (
                "Add --redact to mask what can be, or leave it out. Use `send` for a secret that one peer needs."
            )
        raise
    else:
        message_id = outcome.sent.id
        warnings += [caution.text for caution in outcome.cautions if caution.kind in _CAUTIONS]
    try:
        yield message_id
    except SavedForLater:
        raise
    except BridgeError:
        with suppress(BridgeError):
            mailbox.retract(message_id)
        raise


def stop_large_ones(mailbox: Mailbox, message_id: str | None) -> None:
    """Take back a cancelled task's files if this peer's disk and the relay still hold one for those yet to fetch it."""
    transfers = mailbox.peer_dir.journal.transfers.of_message(message_id or "")
    if message_id and any(one.way is Way.UPLOAD and one.phase is not Phase.OVER for one in transfers):
        with suppress(BridgeError):
            mailbox.retract(message_id)


def messages_named(peer_dir: PeerDir) -> dict[str, bool]:
    """Return the id of each task's or result's message of files, and whether its task is still to be worked on."""
    return {
        step.files: task.state not in (TaskState.CLOSED, TaskState.CANCELLED)
        for task in Store(peer_dir).matching(TaskFilter())
        for step in task.steps
        if step.files
    }


def of_step(peer_dir: PeerDir, step: Step | None) -> tuple[Attachment, ...]:
    """Return the files that a step names, if its own author has sent them to this peer."""
    message = next(history.load(peer_dir, [step.files]), None) if step and step.files else None
    is_authors = message is not None and step is not None and message.sender.peer_id == step.by
    return message.attachments if message and is_authors and message.type == TYPE else ()
