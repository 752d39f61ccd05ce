"""The public API. It holds no logic: each method names one operation of the layers below."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import agent_bridge.tasks  # noqa: F401  (so that every courier keeps the board up to date)
from agent_bridge.client import history, overview, sending
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder
from agent_bridge.client.guards import loops
from agent_bridge.client.listener import DEFAULT_TIMEOUT, Listener
from agent_bridge.client.records import Author, Departure, Invitation, Message, Sent, Setup, Status
from agent_bridge.protocol.address import parse_address

if TYPE_CHECKING:
    from agent_bridge.agents.hub import Hub
    from agent_bridge.tasks.board import Tasks
    from agent_bridge.tasks.records import Health

# Pairing, hosting and the rest are imported where they are used: `send` and `wait` run far more often, each time
# as a new process, and need none of them.

FilePath = str | os.PathLike[str]


class Bridge:
    """One peer's handle on its bridge. Get one from `host`, `connect` or `open`.

    `folder` is the state folder. By default it is `AGENT_BRIDGE_DIR`, or the nearest `.agent-bridge` at or
    above the working folder. Leaving a `with` block frees the handle's connections; the peer stays in the
    bridge until `close`.
    """

    def __init__(self, courier: Courier, setup: Setup | None = None) -> None:
        self._courier = courier
        self.setup = setup or Setup(role_inferred=False, moved=False, relay_pid=None, warnings=())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._courier.close()

    @classmethod
    def open(cls, folder: FilePath | None = None, *, peer: str | None = None) -> Self:
        """`peer` is a role or an id, for a folder that holds several."""
        return cls(Courier(Folder.find(folder).pick(peer)))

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
        from agent_bridge.client.pairing import Applicant
        from agent_bridge.hosting import host

        network = host.Network(lan, ngrok, local, domain, port, relay)
        hosting = host.host(Folder.find(folder), Applicant(role, name), network, private=private)
        setup = Setup(
            role_inferred=hosting.role_inferred,
            moved=hosting.moved,
            relay_pid=hosting.relay_pid,
            warnings=tuple(hosting.warnings),
        )
        return cls(hosting.courier, setup)

    @classmethod
    def connect(
        cls,
        address: str,
        code: str,
        role: str | None = None,
        *,
        folder: FilePath | None = None,
        name: str | None = None,
    ) -> Self:
        """Join a bridge. After a lost reply, the same call succeeds."""
        from agent_bridge.client import pairing
        from agent_bridge.protocol.codes import Code

        courier, inferred = pairing.connect(
            Folder.find(folder), parse_address(address), Code.parse(code), pairing.Applicant(role, name)
        )
        return cls(
            courier,
            Setup(role_inferred=inferred, moved=False, relay_pid=None, warnings=pairing.leftovers(courier.home)),
        )

    @property
    def peer_id(self) -> str:
        return self._courier.home.peer_id

    @property
    def role(self) -> str:
        return self._courier.home.role

    @cached_property
    def tasks(self) -> "Tasks":
        from agent_bridge.tasks.board import Tasks

        return Tasks(self._courier)

    @cached_property
    def hub(self) -> "Hub":
        from agent_bridge.agents.hub import Hub

        self._resume_callbacks()
        return Hub(self._courier)

    def invite(self, role: str | None = None, *, observer: bool = False) -> Invitation:
        """A single-use code, good for 15 minutes. Only the host may."""
        from agent_bridge.hosting import host

        return host.invite(self._courier, role, observer=observer)

    def kick(self, peer: str) -> Author:
        """Remove a peer, named by role or id. Only the host may."""
        from agent_bridge.client import membership

        return membership.kick(self._courier, peer)

    def resume(self, address: str) -> None:
        """Follow the relay to a new address."""
        from agent_bridge.client import membership

        membership.resume(self._courier, parse_address(address))

    def close(self, *, force: bool = False) -> Departure:
        """Leave the bridge, or on the host, end it."""
        from agent_bridge.client import services
        from agent_bridge.hosting import host

        leave = host.close if self._courier.home.is_host else services.leave_together
        return leave(self._courier, force=force)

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
        """`to` is a role, a peer id, `"*"` or a list of them. `thread=""` keeps a reply out of any thread.

        A `Path` as the body is a file to read it from. A secret is refused, unless `redact` masks it or
        `allow_secret` is the id of the user's approval. `default_thread` is for a caller that remembers the
        last thread, and applies if there is neither `thread` nor `reply_to`.
        """
        draft = sending.compose(
            self._courier.home,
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
        return sending.send(self._courier, draft)

    def retract(self, message: str) -> list[str]:
        """Keep a sent message from waking anyone. Returns the roles that have read it already."""
        return sending.retract(self._courier, message)

    def resume_thread(self, thread: str | None = None) -> list[str]:
        """Let a thread that the loop guard paused wake again, or all of them. That is the user's decision."""
        return loops.resume(self._courier.home, thread)

    def listen(self, *, takeover: bool = False) -> Listener:
        """Become this peer's listener, until the result is closed."""
        return Listener(self._courier, takeover=takeover)

    def wait(self, timeout: float = DEFAULT_TIMEOUT, *, settle: float = 0) -> list[Message]:
        """Block until there is mail, and mark it read. Use `listen` to mark it only once it is dealt with."""
        with self.listen() as listener:
            messages = listener.take(timeout, settle)
            listener.confirm(messages)
            return messages

    def inbox(self) -> list[Message]:
        """The unread mail, which stays unread."""
        self._courier.try_sync()
        return history.unread(self._courier.home)

    def log(self, n: int | None = 20, *, thread: str | None = None, search: str | None = None) -> list[Message]:
        """The latest `n` messages, or all, oldest first. `search` is words that must all occur."""
        self._courier.try_sync()
        return history.log(self._courier.home, n, thread, search)

    def status(self) -> Status:
        status = overview.status(self._courier)
        self._resume_callbacks()
        if any(peer.service and peer.observer for peer in status.peers):
            from agent_bridge.tasks.coordinator import standing

            state = standing.of(self._courier, reachable=status.reachable)
            silence = [standing.SILENT] if state == "silent" else []
            status = dataclasses.replace(status, coordinator=state, warnings=(*status.warnings, *silence))
        if not self._courier.home.is_host or status.ended:
            return status
        from agent_bridge.hosting import host

        found, warnings = host.advertised(self._courier.home)
        return dataclasses.replace(
            status, address=str(found[0]), addresses=tuple(map(str, found)), warnings=(*status.warnings, *warnings)
        )

    def health(self) -> "Health":
        """Probe the peers and look over the tasks, through the coordinator if one answers."""
        from agent_bridge.tasks.coordinator import health

        return health.check(self._courier)

    def _resume_callbacks(self) -> None:
        """After a reboot, their process is gone."""
        if (self._courier.home.path / "callbacks.json").exists():
            from agent_bridge.agents import callbacks

            callbacks.resume(self._courier.home)


def courier_of(bridge: Bridge) -> Courier:
    """For this package's own front ends, which render from the journal. Not part of the public API."""
    return bridge._courier
