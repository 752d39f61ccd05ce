"""How commands and the relay process talk: one file says what is wanted, another what is so.

Neither is believed about whether the process lives. Only its lock says that.
"""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from agent_bridge.protocol.version import __version__
from agent_bridge.system import files, locks
from agent_bridge.system.context import Context

from .tunnels import ngrok, table
from .tunnels.provider import TunnelName

# A running relay cannot see changes to these, so it has to be started anew.
_TUNNEL_VARIABLES = ("PATH", *(name for provider in table.PROVIDERS.values() for name in provider.variables))


class Wanted(NamedTuple):
    """What the latest command asked of the relay. The fields are the keys of `wanted.json`."""

    request: str = ""
    """New each time, and echoed in `Actual` once it has been carried out."""
    stop: bool = False
    lan: bool = False
    tunnel: TunnelName | None = table.DEFAULT
    """The provider that the bridge is to use. It is remembered even if its tunnel could not be opened."""
    domain: str | None = None
    port: int | None = None
    """None takes the last port, the default, or any."""
    tunnel_path: str | None = None
    """Set if a tunnel is to be opened. The relay runs the program that it finds itself, never this path."""
    has_been_public: bool = False
    """The relay is being restored, so a tunnel that fails at its first try is tried again."""

    def repeated(self) -> "Wanted":
        """Return this request as it is made again later, when its port may be taken and its stop is over."""
        return self._replace(stop=False, port=None)


class Actual(NamedTuple):
    """What the relay last said of itself. The fields are the keys of `actual.json`."""

    request: str = ""
    pid: int = 0
    port: int = 0
    lan: bool = False
    error: list[str] | None = None
    """The code, message and fix, if the request could not be carried out."""
    providers: list[str] | None = None
    """Those that it can run. A release that does not say has only ngrok."""
    tunnel: str = TunnelName.NGROK
    """The provider that the other fields of the tunnel speak of."""
    tunnel_url: str | None = None
    """Set only while the tunnel is open."""
    tunnel_error: list[str] | None = None
    tunnel_pid: int = 0
    tunnel_born: float = 0
    """When its program started, which tells it from a later process with the same pid."""
    tunnel_failures: int = 0
    """How often in a row its program has failed to start, or has ended soon after its start."""
    tunnel_restarts: int = 0
    environment: str = ""
    """The relay's `environment_digest`."""
    version: str = ""

    @property
    def is_tunnel_opening(self) -> bool:
        return bool(self.tunnel_pid) and not (self.tunnel_url or self.tunnel_error)

    def can_run(self, tunnel: TunnelName) -> bool:
        return tunnel in (self.providers or [TunnelName.NGROK])

    def has_open(self, tunnel: TunnelName) -> bool:
        return bool(self.tunnel_url) and self.tunnel == tunnel


Record = TypeVar("Record", Wanted, Actual)


class Control:
    """Owns the files in a state folder's `relay`. It keeps nothing in memory, so any thread or process may make one."""

    def __init__(self, state_folder: Path) -> None:
        self.path = state_folder / "relay"
        self.database = self.path / "relay.db"
        self.log = self.path / "relay.log"
        self.wanted_file = self.path / "wanted.json"
        self.told_file = self.path / "told.json"
        self._actual_file = self.path / "actual.json"
        self.relay_lock = self.path / "relay.lock"
        # Held by a command that is setting the relay up, and by the relay while it decides to stop.
        self.setup_lock = self.path / "setup.lock"

    def is_running(self) -> bool:
        return locks.is_held(self.relay_lock)

    def is_outdated(self) -> bool:
        """Tell whether the relay runs, and on another version of this program."""
        return self.is_running() and self.actual().version != __version__

    def wanted(self) -> Wanted:
        stored = files.read_json(self.wanted_file)
        if "tunnel" not in stored:
            # Earlier releases know only ngrok, and have keys of their own for it.
            stored["tunnel"] = TunnelName.NGROK if stored.get("ngrok", True) else None
            stored["tunnel_path"] = stored.get("ngrok_path")
        wanted = _from_stored(Wanted, stored)
        tunnel = next((name for name in TunnelName if name == wanted.tunnel), None)
        return wanted._replace(tunnel=tunnel, tunnel_path=wanted.tunnel_path if tunnel else None)

    def want(self, wanted: Wanted) -> str:
        """Write a request for the relay, and return the id that it will echo."""
        request = os.urandom(8).hex()
        # An earlier release reads these two keys, and must not open ngrok in another provider's place.
        is_ngrok = wanted.tunnel is TunnelName.NGROK
        earlier_keys = {"ngrok": is_ngrok, "ngrok_path": wanted.tunnel_path if is_ngrok else None}
        files.write_json(self.wanted_file, wanted._replace(request=request)._asdict() | earlier_keys)
        return request

    def actual(self) -> Actual:
        return _from_stored(Actual, files.read_json(self._actual_file))

    def publish(self, actual: Actual) -> None:
        files.write_json(self._actual_file, actual._asdict())

    def token(self) -> str:
        """Return the token for creating a bridge on this relay, and make it if need be. Only this user can read it."""
        path = self.path / "token.json"
        if not files.read_json(path).get("token"):
            files.write_json(path, {"token": os.urandom(32).hex()})
        return str(files.read_json(path)["token"])


def relay_context(caller: Context) -> Context:
    """Return the caller's context with its paths made absolute, since the relay runs in another folder."""
    env = caller.child_env()
    if named := env.get(ngrok.PATH_VARIABLE):
        env[ngrok.PATH_VARIABLE] = str(caller.absolute(named))
    return Context(caller.cwd, env)


def environment_digest(context: Context) -> str:
    """Return a digest of the variables that a relay's tunnel would have, if it were started from this context."""
    env = relay_context(context).env
    values = [env.get(name) for name in _TUNNEL_VARIABLES]
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _from_stored(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Return a record from a file's keys, without those that another version of this program has added."""
    return kind(**{key: value for key, value in stored.items() if key in kind._fields})
