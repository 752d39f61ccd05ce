"""Waiting for a task to end, or for any task to change."""

from collections.abc import Callable

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.watcher import TICK_SECONDS
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import TimedOut

from . import arguments
from .coordinator import pending_retry
from .lifecycle import OPEN, FoldedTask, TaskState
from .prerequisites import Prerequisites
from .records import Task, to_task
from .store import Store

_NOT_TAKEN = (TaskState.INITIATED, TaskState.IN_TRANSIT)


def for_outcome(
    mailbox: Mailbox, task: FoldedTask, timeout: float, *, until_taken: bool, fail_fast: bool
) -> FoldedTask:
    """Do the waiting of `Tasks.wait`."""
    peer_dir = mailbox.peer_dir
    journal = mailbox.journal
    store = Store(peer_dir)
    # The message that tells of the outcome is a reply to this one, so a claim on it keeps that from the listener.
    create_message = store.log.message_of(task.steps[0].event)
    prerequisites = Prerequisites(store, task.id)

    def look() -> FoldedTask | None:
        current = arguments.task(peer_dir, store, task.id)
        if not until_taken and pending_retry.is_pending(peer_dir, current):
            return None
        if _is_over(current, peer_dir.peer_id, until_taken=until_taken):
            return current
        if fail_fast and (dead_end := prerequisites.dead_end()):
            raise dead_end
        return None

    with mailbox.claim() as claim:
        if create_message:
            journal.messages.set_claim(create_message, claim.token)
        ended = claim.until(look, timeout, TICK_SECONDS)
        if ended is None:
            short = names.short(task.id)
            state = arguments.task(peer_dir, store, task.id).state
            cause = f"{short} is still {state} after {wording.span(timeout * 1000)}."
            if dead_end := prerequisites.dead_end():
                raise TimedOut("timeout", f"{cause} {dead_end.message}", dead_end.fix)
            raise TimedOut("timeout", cause, f"This is normal. Wait again: {peer_dir.command(f'task wait {short}')}")
        if create_message and not until_taken:
            journal.inbox.mark_read(reply.id for reply in journal.messages.replies_to(create_message) if reply.derived)
    return ended


def for_changes(mailbox: Mailbox, since: int, timeout: float, check: Callable[[], None]) -> tuple[list[Task], int]:
    """Do the waiting of `Tasks.watch`."""
    store = Store(mailbox.peer_dir)

    def look() -> tuple[list[Task], int] | None:
        if store.last_change() <= since:
            return None
        # The tasks and the number are read together, so that no change falls between them.
        with mailbox.journal.transaction():
            roster = mailbox.peer_dir.roster()
            changed = [to_task(store, roster, task) for task in store.changed_after(since)]
            return (changed, store.last_change()) if changed else None

    with mailbox.claim(check) as claim:
        news = claim.until(look, timeout, TICK_SECONDS)
    if news is None:
        raise TimedOut("timeout", f"No task changed in {wording.span(timeout * 1000)}.", "This is normal.")
    return news


def _is_over(task: FoldedTask, me: str, *, until_taken: bool) -> bool:
    if task.state is TaskState.BLOCKED:
        block = task.last_step("block")
        return block is not None and block.by != me
    return task.state not in (_NOT_TAKEN if until_taken else OPEN)
