"""What a command in its own process does about the folder's daemon: starting it, replacing it, and going over to it."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox
from agent_bridge.system.context import Context

from .output import Output
from .thin import ThinCommand

if TYPE_CHECKING:
    from agent_bridge.api.local_peer import LocalPeer
    from agent_bridge.daemon.control import DaemonControl


class HandOver(BaseException):
    """The command is to go on in the daemon. It is no `Exception`, since it is no error."""


class DaemonLink:
    """One try at one command, and its dealings with the daemon. Each method does nothing where no daemon is allowed."""

    def __init__(self, context: Context, output: Output, thin: ThinCommand | None, *, is_inside: bool = False) -> None:
        """`thin` is given for the process's own command. With `is_inside`, the daemon is running this one."""
        self._context = context
        self._output = output
        self._thin = thin
        self._is_allowed = not is_inside and sandbox.allows_daemon(context.env)
        self._is_use_noted = False
        self._listeners_daemon: DaemonControl | None = None

    def note_use(self) -> None:
        """Tell the daemon that it is in use, and replace one that is outdated or hangs."""
        if self._is_use_noted or not self._is_allowed:
            return
        self._is_use_noted = True
        # The command works without the daemon, and says itself what is wrong with the folder.
        with suppress(BridgeError):
            self._control().note_use()
            if self._thin and self._thin.met_silent_daemon:
                self._thin.met_silent_daemon = False
                self._control().ensure()

    def start(self, *, with_these_settings: bool = False) -> None:
        """See that the daemon runs. If it cannot, that is a warning."""
        if not self._is_allowed:
            return
        try:
            self._control().ensure(with_these_settings=with_these_settings)
        except BridgeError as error:
            self._output.warnings.append(f"{error} Without it, mail moves only while a command runs.")

    def start_for_listener(self, peer: "LocalPeer") -> None:
        """See that the daemon runs, and raise `HandOver` if the listener can go on there."""
        if peer.ended or not self._is_allowed:
            return
        daemon = self._control(peer.state_folder)
        self._listeners_daemon = daemon
        was_stopped = self._thin is not None and not self._thin.may_start_daemon
        # A listener that began before `down` must not undo it.
        if not (was_stopped or daemon.is_down_since(self._context.waited)):
            # A listener moves its own mail, and a warning would cost its agent tokens at every wake.
            with suppress(BridgeError):
                daemon.ensure()
        self.join_if_new()

    def join_if_new(self) -> None:
        """Raise `HandOver` if a daemon runs that this listener has not yet tried, as after `up`."""
        thin = self._thin
        pid = self._listeners_daemon.process.pid() if self._listeners_daemon else None
        if thin and pid and thin.may_try(pid):
            raise HandOver

    def _control(self, state_folder: Path | None = None) -> "DaemonControl":
        from agent_bridge.daemon.control import DaemonControl  # `--help` and `relay` should not load the client.

        return DaemonControl.of(self._context, state_folder)
