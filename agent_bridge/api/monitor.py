"""Keeping a peer's mail and presence up to date, for a front end that only looks."""

import dataclasses
import threading
from typing import NamedTuple, Self

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.status import with_agent
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.records import AgentCondition, Peer
from agent_bridge.states import Activity


class Connection(NamedTuple):
    """What is known of the way to the relay."""

    is_fresh: bool
    """The relay is keeping presence up to date."""
    outage: Unreachable | None


class Monitor:
    """Owns a subscription that fetches mail while the peer has no listener, and on request one for presence.

    It takes no mail, so senders see theirs as delivered, and this peer as not listening. Only one thread may call it,
    but any may set `changed`.
    """

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self.changed = threading.Event()
        """Set when this process has heard from the relay. What another process stores does not set it."""
        self._mail = mailbox.subscribe(Demand.FALLBACK, changed=self.changed)
        self._presence: Subscription | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.follow_presence(False)
        self._mail.close()

    def follow_presence(self, is_wanted: bool) -> None:
        """Start or stop following the peers' presence. That takes a second poll, which a tunnel's quota counts."""
        if is_wanted and self._presence is None:
            self._presence = self._mailbox.subscribe(Demand.NONE, presence=True, changed=self.changed)
        elif not is_wanted and self._presence is not None:
            self._presence.close()
            self._presence = None

    def connection(self) -> Connection:
        if self._presence is None:
            return Connection(is_fresh=False, outage=None)
        poll = self._presence.presence
        # The relay ends every poll after a while, and the moment until the next one is open is no gap in the evidence.
        is_being_renewed = poll.is_connected and poll.is_settled and not poll.outage and not self._presence.fault
        is_fresh = (poll.is_live or is_being_renewed) and not self._peer_dir.ended
        return Connection(is_fresh, poll.outage)

    def problem(self) -> BridgeError | None:
        """Return what keeps mail from being stored, such as a full disk. It is tried again meanwhile."""
        fault = self._mail.fault
        return fault if isinstance(fault, BridgeError) else None

    def peer(self, peer_id: str, agent: AgentCondition | None = None) -> Peer:
        """Return any peer as the relay last described it. This peer's own presence is known without the relay.

        `agent` is the peer's condition, if it is one of this folder's persistent agents.
        """
        peer = with_agent(self._mailbox.peer(peer_id, is_fresh=self.connection().is_fresh), agent)
        if peer_id == self._peer_dir.peer_id:
            is_listening = self._peer_dir.is_listening() and peer.presence != Activity.PAUSED
            return dataclasses.replace(peer, listening=is_listening)
        return peer
