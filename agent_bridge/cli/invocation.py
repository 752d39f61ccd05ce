"""One run of one command."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from agent_bridge.presentation import shell
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox
from agent_bridge.system.context import Context

from .daemon_link import DaemonLink
from .output import Output, Streams
from .thin import ThinCommand

if TYPE_CHECKING:
    from agent_bridge.api.local_peer import LocalPeer
    from agent_bridge.api.project import Project
    from agent_bridge.config.caller import Caller
    from agent_bridge.records import Message


class Invocation:
    """Owns all that a command gets from outside: its line, its folder, its environment and its streams.

    So one process can run several commands at once, each in a thread. Only what a library reads for itself stays the
    process's: proxies, certificates, the default data folder, and the terminal for `--help` and `tunnel setup`.
    """

    def __init__(
        self, arguments: Sequence[str], context: Context, streams: Streams, thin: ThinCommand | None = None
    ) -> None:
        """`thin` is given for the process's own command, which can be handed to the daemon."""
        self.arguments = arguments
        self.context = context
        self._stdin = streams.stdin
        self.stderr = streams.stderr
        """For a library that prints its own progress. All else goes through `output`."""
        self.output = Output(streams)
        self.command = ""
        """Such as `task create`. The parser fills in this and the rest."""
        self.peer: str | None = None
        """The value of `--as`."""
        self.is_confirmed = False
        """`--confirm` came before the command, so no allow rule has let it through."""
        self.next_command: list[str] | None = None
        """The line to run once this command has succeeded."""
        self._opened: list[LocalPeer] = []
        self.daemon = DaemonLink(context, self.output, thin)

    @property
    def stdin(self) -> TextIO | None:
        return self._stdin

    @property
    def project(self) -> "Project":
        from agent_bridge.coding_agents import allow_rules, table

        is_routine = allow_rules.is_routine(self.command) and not self.is_confirmed
        return self._new_project(table.caller_of_command(self.context, is_routine=is_routine))

    def open_peer(self) -> "LocalPeer":
        """Open the peer that the command acts as. Its connections are freed when the command ends."""
        peer = self.project.open()
        self._opened.append(peer)
        return peer

    def close(self) -> None:
        for peer in self._opened:
            peer.disconnect()

    def require_plain_files(self, paths: Iterable[str]) -> None:
        """In the daemon, give the command back unless it can read these as its caller would, unlike `/dev/stdin`."""

    def require_own_process(self) -> None:
        """In the daemon, give the command back."""

    def follow_with(self, arguments: Sequence[str]) -> None:
        """Have another command run after this one, as the same peer. It needs `require_own_process`."""
        self.next_command = [*arguments, *(("--as", self.peer) if self.peer else ())]

    def flush_mail(self, peer: "LocalPeer", messages: "Sequence[Message]", exit_code: int) -> None:
        """Return once the mail that a listener has printed is out. In the command's own process, it is already."""

    def refuse_in_sandbox(self, *, even_with_network: bool = False, hiding: str | None = None) -> None:
        """Raise in a sandbox, for a command that a courier cannot carry out.

        `even_with_network` is for one that starts a background process, which every sandbox ends. `hiding` is an
        argument that may be a link, whose code the error must not repeat.
        """
        is_sandboxed = sandbox.is_present if even_with_network else sandbox.blocks_network
        if not is_sandboxed(self.context.env):
            return
        from agent_bridge.coding_agents.clients import codex, codex_settings
        from agent_bridge.protocol import links

        words = [argument for argument in self.arguments if argument != "--json"]
        instead = ""
        if hiding and links.may_hold_code(hiding):
            words = [word.replace(hiding, "THE LINK") for word in words]
            instead = ", with the link in place of THE LINK"
        line = shell.join(["agent-bridge", *words])
        ask = f"Have your user run, in {shell.terminal_for(line)} in this project{instead}"
        fix = f"{ask}: {line}"
        if codex.is_running_this(self.context) and codex_settings.has_hook(self.context, self.context.cwd):
            escalate = "Run it again alone, with sandbox_permissions require_escalated, which asks your user."
            fix = f"{escalate} If you cannot: {fix}"
        elif codex.is_running_this(self.context) and self.command in ("host", "connect"):
            # PowerShell 5.1 has no `&&`, and cmd.exe no `;`.
            fix = f"{ask}, `{line}` and then: {self.project.ring_line()}"
        raise BridgeError("sandbox", "This cannot work inside a sandbox.", fix)

    def _new_project(self, caller: "Caller") -> "Project":
        # The API is imported here so that `--help` and `relay` do not load the client.
        from agent_bridge.api.project import Project

        self.daemon.note_use()
        return Project(self.context, peer=self.peer, caller=caller)
