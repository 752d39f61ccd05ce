"""The checks behind `doctor` that need a peer's folder or its mailbox."""

from collections.abc import Iterator

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.diagnostics import lan, local, path, tunnel, wake
from agent_bridge.diagnostics.check import Check, Verdict, fail, failed, ok, warn
from agent_bridge.system.context import Context

__all__ = ["Check", "Diagnostics", "Verdict", "fail", "failed", "ok", "warn", "without_a_peer"]


def without_a_peer(context: Context) -> Iterator[Check]:
    """Yield the checks that make sense before a folder is in a bridge."""
    yield local.sandbox_around(context, None)
    yield tunnel.program(context)


class Diagnostics:
    """Examines one peer. Any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir

    def state_folder(self) -> Check:
        """Raises if the keys cannot be read, or the journal cannot be written."""
        return local.state_folder(self._peer_dir)

    def path(self) -> Iterator[Check]:
        """Yield the checks from the sandbox to the other peers. They send hidden messages, which wake nobody."""
        yield local.sandbox_around(self._peer_dir.context, self._peer_dir)
        yield from path.examine(self._mailbox)
        if announcement := lan.examine(self._peer_dir):
            yield announcement

    def wake(self, name: str, timeout: float) -> Iterator[Check]:
        """Yield whether a message wakes another peer's agent. That costs the agent a turn."""
        return wake.examine(self._mailbox, name, timeout)

    def listener(self) -> Check | None:
        """Return None if nothing is listening, since what that means depends on the coding agent."""
        return local.listener(self._peer_dir)
