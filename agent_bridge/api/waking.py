"""How one peer's mail reaches its coding agent: who listens, and which conversation is woken."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NoReturn

from agent_bridge.client.mailbox import listener_lock
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.peer_state import WakeState
from agent_bridge.client.sync import courier

if TYPE_CHECKING:
    from agent_bridge.client.mailbox.ring import Waker as Waker


class Waking:
    """Reads the listener's and the ring's locks, and holds the `WakeState`. Any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self.state = WakeState(mailbox.journal.settings)

    def changing_state(self) -> AbstractContextManager[None]:
        """Make the changes to `state` inside the block happen together."""
        return self._mailbox.journal.transaction()

    def is_listening(self) -> bool:
        """Tell whether any process on this machine is this peer's listener or ring."""
        return self._peer_dir.is_listening()

    def is_takeover_asked(self) -> bool:
        return listener_lock.is_takeover_asked(self._peer_dir)

    def has_ring(self) -> bool:
        return self._peer_dir.has_ring()

    def ring_line(self) -> str:
        """Return the line that starts a ring for the agent that is running this command."""
        return courier.ring_line(self._peer_dir.context, self._peer_dir)

    def run_ring(self, waker: "Waker", say: Callable[[str], None]) -> NoReturn:
        """Move this peer's mail and wake its agent, until interrupted or until the peer is out of the bridge."""
        from agent_bridge.client.mailbox.ring import Ring

        Ring(self._mailbox, waker, say).run()
