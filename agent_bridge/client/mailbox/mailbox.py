"""The one owner of a peer's mail."""

import copy
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from agent_bridge.client.guards.screening import Outgoing
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.handlers import Handler
from agent_bridge.client.sync.http.relay import HttpTransport
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.client.sync.transport import Connector
from agent_bridge.protocol.address import Address
from agent_bridge.records import Peer, Status
from agent_bridge.system.scheduling import SYSTEM_CLOCK, Clock

from . import bursts, preview, sending, status
from .control import ControlHandler
from .conversation import ConversationHandler
from .drafts import Draft
from .listener import Listener
from .outbox import Outbox
from .presence_reports import PresenceHandler
from .preview import Preview
from .replies import Claim
from .sending import Outcome
from .watcher import MailWatcher


class Mailboxes(NamedTuple):
    """What mailboxes are built from. Tests pass another transport and clock."""

    handlers: Sequence[Callable[[Outbox], Handler]] = ()
    """These make the handlers of the layers above, such as the task board's. They run after the mailbox's own."""
    connect: Connector = HttpTransport
    clock: Clock = SYSTEM_CLOCK

    def open(self, peer_dir: PeerDir, address: Address | None = None) -> "Mailbox":
        """`address` is another way to the same relay than the journal's, such as the host's own tunnel."""
        return Mailbox(peer_dir, self, address)


class Mailbox:
    """Owns one peer's outbox, handlers and sync engine, and is the way to send, listen, await replies and see peers.

    Any thread may call it. It holds nothing that the journal lacks except presence and unsent acknowledgements, so
    other processes may have a mailbox for the same peer, and between them they hold at most two polls.
    """

    def __init__(self, peer_dir: PeerDir, mailboxes: Mailboxes, address: Address | None = None) -> None:
        self.peer_dir = peer_dir
        self.journal = peer_dir.journal
        self.mailboxes = mailboxes
        self.outbox = Outbox(peer_dir)
        own_handlers = (ConversationHandler, ControlHandler, PresenceHandler, bursts.BurstHandler)
        handlers = [make(self.outbox) for make in (*own_handlers, *mailboxes.handlers)]
        self.engine = SyncEngine(peer_dir, handlers, mailboxes.connect, mailboxes.clock, address)
        self.presence = self.engine.presence

    def close(self) -> None:
        """Close the connection to the relay. The peer stays in its bridge."""
        self.engine.close()

    def for_peer(self, peer_dir: PeerDir) -> "Mailbox":
        """Return a mailbox like this one for another peer, such as one of the folder's services."""
        return self.mailboxes.open(peer_dir)

    def for_command(self, peer_dir: PeerDir) -> "Mailbox":
        """Return this mailbox for the same peer as one command opened it, with that command's folder and caller."""
        mailbox = copy.copy(self)
        mailbox.peer_dir = peer_dir
        mailbox.outbox = Outbox(peer_dir)
        mailbox.engine = self.engine.for_command(peer_dir)
        return mailbox

    # Sending. All of it goes through `Outbox`, and so through the guards.

    def send(self, draft: Draft) -> Outcome:
        """Address, judge, save and relay a message. Raises `SavedForLater` if the relay cannot be reached."""
        return sending.send(self.engine, self.outbox, draft)

    def finish_earlier_try(self) -> Outcome | None:
        """Like `send`, for the message that an earlier try at the same command has saved, if there is one."""
        return sending.finish_earlier_try(self.engine)

    def preview(self, draft: Draft) -> Preview:
        """Return what `send` would do, and write the masked copies."""
        return preview.make(self.engine, draft)

    def queue(self, outgoing: Outgoing) -> str:
        """Judge and save a message that is addressed already, and return its id. The next sync sends it."""
        return self.outbox.queue(outgoing)

    def deliver(self, outgoing: Outgoing) -> str:
        """Queue a message, and return its id once the relay has it. If that raises, the message stays queued."""
        message_id = self.queue(outgoing)
        self.engine.flush(until=message_id)
        return message_id

    def retract(self, prefix: str) -> list[str]:
        """Take back one of this peer's messages, and return the roles whose agents have read it already."""
        return sending.retract(self.engine, self.outbox, prefix)

    # Receiving.

    def listen(
        self,
        *,
        takeover: bool = False,
        expendable: bool = False,
        check: Callable[[MailWatcher], None] | None = None,
        ends_burst: bool = False,
    ) -> Listener:
        """Become the peer's listener, which takes mail and confirms it.

        With `ends_burst`, having to wait for mail shows that the agent has finished sending.
        """

        def before_blocking() -> None:
            if ends_burst:
                bursts.finish(self.outbox)
                self.engine.flush_soon()

        return Listener(
            self.engine, takeover=takeover, expendable=expendable, check=check, before_blocking=before_blocking
        )

    def claim(self, check: Callable[[], None] | None = None) -> Claim:
        """Return a claim, with which to await replies or anything else that mail will put in the journal."""
        return Claim(self.engine, check)

    def subscribe(
        self, demand: Demand, *, presence: bool = False, changed: threading.Event | None = None
    ) -> Subscription:
        """Keep mail, and with `presence` the peers' presence, arriving until the result is closed."""
        return self.engine.subscribe(demand, presence=presence, changed=changed)

    # Presence.

    def peer(self, peer_id: str, *, is_fresh: bool = True) -> Peer:
        """Return a peer as the relay last described it. Without `is_fresh`, that is too old to show its presence."""
        return status.peer(self.engine, peer_id, is_fresh=is_fresh)

    def peers(self) -> tuple[Peer, ...]:
        return status.peers(self.engine)

    def status(self) -> Status:
        """Sync if the relay answers, and describe this peer and the others."""
        return status.status(self.engine)
