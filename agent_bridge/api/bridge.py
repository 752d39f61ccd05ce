"""`Bridge`, the public API for one peer. Each method names one operation of the layers below."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.guards import loops
from agent_bridge.client.mailbox import drafts
from agent_bridge.client.mailbox.listener import DEFAULT_TIMEOUT, Listener
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage import history
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Attachment, Author, Departure, Invitation, Message, OpenCode, Sent, Setup, Status
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.handler import MAILBOXES

from . import id_warnings

if TYPE_CHECKING:
    from agent_bridge.agents.hub.hub import Hub
    from agent_bridge.tasks.board import Tasks
    from agent_bridge.tasks.records import Health

# Pairing, hosting and the rest are imported where they are used: `send` and `wait` run far more often, each time
# as a new process, and need none of them.

FilePath = str | os.PathLike[str]


class Bridge:
    """One peer's handle on its bridge. Get one from `host`, `connect` or `open`.

    `folder` is the state folder. By default it is `AGENT_BRIDGE_DIR`, or the nearest `.agent-bridge` at or
    above the working folder. Any thread may call it.

    `disconnect`, like the end of a `with` block, only frees the handle's connections. The peer stays in the bridge
    until it calls `leave`, or the host calls `end`.
    """

    def __init__(self, mailbox: Mailbox, setup: Setup | None = None) -> None:
        self._mailbox = mailbox
        self.setup = setup or Setup(role_inferred=False, moved=False, relay_pid=None, warnings=())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    @classmethod
    def open(cls, folder: FilePath | None = None, *, peer: str | None = None) -> Self:
        """Open a peer that has joined a bridge already. `peer` is a role or an id, for a folder that holds several."""
        return cls(MAILBOXES.open(StateDir.find(PROCESS, folder).pick(peer)))

    @classmethod
    def host(
        cls,
        role: str | None = None,
        *,
        folder: FilePath | None = None,
        name: str | None = None,
        lan: bool = False,
        ngrok: bool = False,
        local: bool = False,
        domain: str | None = None,
        port: int | None = None,
        private: bool = False,
        relay: str | None = None,
    ) -> Self:
        """Start the relay in the background, and create the bridge or take up the folder's own again.

        With `relay`, the bridge is on that team's relay instead, whose token is in AGENT_BRIDGE_RELAY_TOKEN.
        """
        from . import joining

        network = joining.Network(lan, ngrok, local, domain, port, relay)
        return cls(*joining.host(StateDir.find(PROCESS, folder), role, name, network, private=private))

    @classmethod
    def connect(
        cls,
        address: str,
        code: str | None = None,
        role: str | None = None,
        *,
        folder: FilePath | None = None,
        name: str | None = None,
    ) -> Self:
        """Join a bridge with an address and a code, or with a link as `address`, however a chat program has changed it.

        After a lost reply, the same call succeeds.
        """
        from . import joining

        return cls(*joining.connect(StateDir.find(PROCESS, folder), address, code, role, name))

    @property
    def peer_id(self) -> str:
        return self._mailbox.peer_dir.peer_id

    @property
    def role(self) -> str:
        return self._mailbox.peer_dir.role

    @cached_property
    def tasks(self) -> "Tasks":
        """The bridge's task board, as this peer sees it."""
        from agent_bridge.tasks.board import Tasks

        return Tasks(self._mailbox)

    @cached_property
    def hub(self) -> "Hub":
        """The verbs with which this peer gives work to persistent agents."""
        from agent_bridge.agents.hub.hub import Hub

        self._resume_callbacks()
        return Hub(self._mailbox)

    def invite(
        self, role: str | None = None, *, observer: bool = False, expires: timedelta | None = None
    ) -> Invitation:
        """Issue a single-use code. Only the host may.

        It is good for 15 minutes, or for `expires`, up to 30 days. One that lasts over 15 minutes needs a `role`.
        """
        from agent_bridge.hosting import invitations

        return invitations.invite(self._mailbox, role, observer=observer, expires=expires)

    def open_codes(self) -> list[OpenCode]:
        """Return the codes that could still admit a peer, the first to expire first. Only the host may."""
        from agent_bridge.hosting import open_codes

        return open_codes.listed(self._mailbox)

    def revoke_code(self, code: str) -> OpenCode:
        """Revoke an open code, named by its `code_id`, its role, its link or itself. Only the host may."""
        from agent_bridge.hosting import open_codes

        return open_codes.revoke(self._mailbox, code)

    def kick(self, peer: str) -> Author:
        """Remove a peer, named by role or id. Only the host may."""
        from agent_bridge.client.membership import changes

        return changes.kick(self._mailbox, peer)

    def resume(self, address: str) -> None:
        """Follow the relay to a new address. Of a link, only the address is used, so its code stays good."""
        from agent_bridge.client.membership import changes, reaching
        from agent_bridge.protocol import links

        changes.resume(self._mailbox, reaching.resolve(self._mailbox.mailboxes.connect, links.address_in(address)))

    def disconnect(self) -> None:
        """Free this handle's connections. The peer stays in the bridge, and the handle connects again if it is used."""
        self._mailbox.close()

    def leave(self, *, force: bool = False) -> Departure:
        """Take this peer, and the services that it brought in, out of the bridge for good.

        `force` leaves even if the relay cannot be told. The host cannot leave, and calls `end` instead.
        """
        from agent_bridge.client.membership import services

        if self._mailbox.peer_dir.is_host:
            fix = "To end the bridge for everyone, call end(). To let go of this handle, call disconnect()."
            raise BridgeError("is_host", "The host cannot leave its bridge.", fix)
        return services.leave_together(self._mailbox, force=force)

    def end(self, *, force: bool = False) -> Departure:
        """End the bridge for every peer, for good. Only the host may.

        Its relay stays up until the others have fetched their mail, for 15 minutes at most. `force` stops it now.
        """
        from agent_bridge.hosting import ending

        if not self._mailbox.peer_dir.is_host:
            raise BridgeError("not_host", "Only the host can end the bridge.", "To leave it, call leave().")
        return ending.end_bridge(self._mailbox, force=force)

    def close(self, *, force: bool = False) -> Departure:
        """Leave the bridge. **On the host, this ends the bridge for every peer**, and that cannot be undone.

        It is `leave` or `end`, and not what `close` means for a file or a socket. For that, call `disconnect`.
        """
        return self.end(force=force) if self._mailbox.peer_dir.is_host else self.leave(force=force)

    def send(
        self,
        type: str,
        body: str | dict[str, Any] | list[Any] | Path = "",
        *,
        to: str | Sequence[str] | None = None,
        thread: str | None = None,
        reply_to: str | None = None,
        files: Iterable[FilePath] = (),
        expires: timedelta | None = None,
        redact: bool = False,
        allow_secret: str | None = None,
        default_thread: str | None = None,
    ) -> Sent:
        """Send a message, and return once the relay has it. Raises `SavedForLater` if it cannot be reached.

        `to` is a role, a peer id, `"*"` or a list of them. `thread=""` keeps a reply out of any thread.
        A `Path` as the body is a file to read it from. A secret is refused, unless `redact` masks it or
        `allow_secret` is the id of the user's approval. `default_thread` is for a caller that remembers the
        last thread, and applies if there is neither `thread` nor `reply_to`.

        Each of `files` is a file or a folder of up to 1 GiB. With no daemon, this also waits for their upload.
        """
        draft = drafts.compose(
            self._mailbox.peer_dir,
            type,
            body,
            to=to,
            thread=thread,
            reply_to=reply_to,
            files=files,
            expires=expires,
            redact=redact,
            allow_secret=allow_secret,
            default_thread=default_thread,
        )
        outcome = id_warnings.added_to(self._mailbox.peer_dir, self._mailbox.send(draft))
        return outcome.worded([self._worded(caution) for caution in outcome.cautions])

    def fetch(self, message: str, numbers: Sequence[int] = (), *, timeout: float = 60) -> list[Attachment]:
        """Return a message's attachments once they are all here, or only those with these numbers, from 1.

        A file over 100 MB comes only through this. Raises `TimedOut` if none has moved for `timeout` seconds. What has
        come is kept, and the next call goes on from there.
        """
        from agent_bridge.client.mailbox import large_files

        return large_files.fetch(self._mailbox.engine, message, numbers, timeout)

    def retract(self, message: str) -> list[str]:
        """Keep a sent message from waking anyone. Returns the roles that have read it already."""
        return self._mailbox.retract(message)

    def resume_thread(self, thread: str | None = None) -> list[str]:
        """Let a thread that the loop guard paused wake again, or all of them. That is the user's decision."""
        return loops.resume(self._mailbox.peer_dir, thread)

    def listen(self, *, takeover: bool = False) -> Listener:
        """Become this peer's listener, until the result is closed."""
        return self._mailbox.listen(takeover=takeover)

    def wait(self, timeout: float = DEFAULT_TIMEOUT, *, settle: float = 0) -> list[Message]:
        """Block until there is mail, and mark it read. Use `listen` to mark it only once it is dealt with."""
        with self.listen() as listener:
            messages = listener.take(timeout, settle)
            listener.confirm(messages)
            return messages

    def inbox(self) -> list[Message]:
        """Return the unread mail, which stays unread."""
        self._mailbox.engine.try_sync()
        return history.unread(self._mailbox.peer_dir)

    def log(self, n: int | None = 20, *, thread: str | None = None, search: str | None = None) -> list[Message]:
        """Return the latest `n` messages, or all, oldest first. `search` is words that must all occur."""
        self._mailbox.engine.try_sync()
        return history.log(self._mailbox.peer_dir, n, thread, search)

    def status(self) -> Status:
        """Describe this peer, its relay and the other peers. It works without the relay, and then says so."""
        status = self._mailbox.status()
        self._resume_callbacks()
        if any(peer.service and not peer.observer for peer in status.peers):
            status = self._with_agents(status)
        if any(peer.service and peer.observer for peer in status.peers):
            status = self._with_coordinator(status)
        if self._mailbox.peer_dir.is_host and not status.ended:
            status = self._with_public_addresses(status)
        return status

    def health(self) -> "Health":
        """Probe the peers and look over the tasks, through the coordinator if one answers."""
        from agent_bridge.agents import condition
        from agent_bridge.tasks.coordinator import health

        return health.check(self._mailbox, condition.in_folder)

    def _give_back(self, messages: Iterable[Message]) -> None:
        """Make what `wait` returned unread again, because its caller had gone by then."""
        self._mailbox.journal.inbox.mark_unread(message.id for message in messages)

    def _worded(self, caution: Caution) -> str:
        if caution.kind is CautionKind.NO_LISTENER:
            return f"{caution.text} Start one in the background: {self._mailbox.peer_dir.command('wait')}"
        return caution.text

    def _with_agents(self, status: Status) -> Status:
        from agent_bridge.agents import condition

        return dataclasses.replace(status, peers=condition.added_to(status.peers, self._mailbox.peer_dir.state_dir))

    def _with_coordinator(self, status: Status) -> Status:
        from agent_bridge.tasks.coordinator import liveness

        state = liveness.of(self._mailbox, reachable=status.reachable)
        silence = [liveness.SILENT] if state == "silent" else []
        return dataclasses.replace(status, coordinator=state, warnings=(*status.warnings, *silence))

    def _with_public_addresses(self, status: Status) -> Status:
        """The host reaches its relay on loopback, which is no address to give to anyone."""
        from agent_bridge.hosting.addresses import advertised

        found, warnings = advertised(self._mailbox.peer_dir)
        addresses = tuple(map(str, found))
        all_warnings = (*status.warnings, *warnings)
        return dataclasses.replace(status, address=addresses[0], addresses=addresses, warnings=all_warnings)

    def _resume_callbacks(self) -> None:
        """Start the process that posts callbacks again, if some are owed and a reboot has ended it."""
        peer_dir = self._mailbox.peer_dir
        if (peer_dir.path / "callbacks.json").exists() and not peer_dir.state_dir.is_down():
            from agent_bridge.agents.hub import callbacks

            callbacks.resume(peer_dir)
