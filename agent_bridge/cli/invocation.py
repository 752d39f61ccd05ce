"""One run of one command."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox
from agent_bridge.system.context import Context

from .output import Output, Streams

if TYPE_CHECKING:
    from agent_bridge.api.local_peer import LocalPeer
    from agent_bridge.api.project import Project


class Invocation:
    """Owns all that a command gets from outside: its line, its folder, its environment and its streams.

    So one process can run several commands at once, each in a thread. Only what a library reads for itself stays the
    process's: proxies, certificates, the default data folder, and the terminal for `--help` and `tunnel setup`.
    """

    def __init__(self, arguments: Sequence[str], context: Context, streams: Streams) -> None:
        self.arguments = arguments
        self.context = context
        self.stdin = streams.stdin
        self.stderr = streams.stderr
        """For a library that prints its own progress. All else goes through `output`."""
        self.output = Output(streams)
        self.command = ""
        """Such as `task create`. The parser fills in this and the rest."""
        self.peer: str | None = None
        """The value of `--as`."""
        self.is_confirmed = False
        """`--confirm` came before the command, so no allow rule has let it through."""
        self._opened: list[LocalPeer] = []

    @property
    def project(self) -> "Project":
        # The API is imported here so that `--help` and `relay` do not load the client.
        from agent_bridge.api.project import Project
        from agent_bridge.coding_agents import allow_rules, table

        is_routine = allow_rules.is_routine(self.command) and not self.is_confirmed
        caller = table.caller_of_command(self.context, is_routine=is_routine)
        return Project(self.context, peer=self.peer, caller=caller)

    def open_peer(self) -> "LocalPeer":
        """Open the peer that the command acts as. Its connections are freed when the command ends."""
        peer = self.project.open()
        self._opened.append(peer)
        return peer

    def close(self) -> None:
        for peer in self._opened:
            peer.disconnect()

    def refuse_in_sandbox(self, *, even_with_network: bool = False) -> None:
        """Raise in a sandbox, for a command that a ring cannot carry out.

        `even_with_network` is for one that starts a background process, which every sandbox ends.
        """
        is_sandboxed = sandbox.is_present if even_with_network else sandbox.blocks_network
        if not is_sandboxed(self.context):
            return
        from agent_bridge.coding_agents.clients import codex

        line = shlex.join(["agent-bridge", *(argument for argument in self.arguments if argument != "--json")])
        if codex.is_running_this(self.context) and self.command in ("host", "connect"):
            line += f" && {self.project.ring_line()}"
        fix = f"Have your user run, in their own terminal in this project: {line}"
        raise BridgeError("sandbox", "This cannot work inside a sandbox.", fix)
