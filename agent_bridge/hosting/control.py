"""How commands and the relay process talk: one file says what is wanted, another what is so.

Neither is believed about whether the process lives. Only its lock says that.
"""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from agent_bridge.protocol.version import __version__
from agent_bridge.system import files, locks

# A running relay cannot see changes to these, so it has to be started anew.
_TUNNEL_VARIABLES = (
    *("NGROK_AUTHTOKEN", "PYNGROK_NGROK_PATH", "PATH", "XDG_CONFIG_HOME"),
    *("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"),
)


class Wanted(NamedTuple):
    request: str = ""
    """New each time, and echoed in `Actual` once it has been carried out."""
    stop: bool = False
    lan: bool = False
    ngrok: bool = True
    domain: str | None = None
    port: int | None = None
    """None takes the last port, the default, or any."""
    ngrok_path: str | None = None
    """Set if a tunnel is to be opened. The relay runs the ngrok that it finds itself, never this path."""


class Actual(NamedTuple):
    request: str = ""
    pid: int = 0
    port: int = 0
    lan: bool = False
    error: list[str] | None = None
    """The code, message and fix, if the request could not be carried out."""
    tunnel_url: str | None = None
    tunnel_error: list[str] | None = None
    tunnel_pid: int = 0
    tunnel_born: float = 0
    environment: str = ""
    version: str = ""


Record = TypeVar("Record", Wanted, Actual)


class Control:
    def __init__(self, state_folder: Path) -> None:
        self.path = state_folder / "relay"
        self.database = self.path / "relay.db"
        self.log = self.path / "relay.log"
        self.wanted_file = self.path / "wanted.json"
        self.relay_lock = self.path / "relay.lock"
        # Held by a command that is setting the relay up, and by the relay while it decides to stop.
        self.setup_lock = self.path / "setup.lock"

    def is_running(self) -> bool:
        return locks.is_held(self.relay_lock)

    def is_outdated(self) -> bool:
        """Tell whether the relay runs, and on another version of this program."""
        return self.is_running() and self.actual().version != __version__

    def wanted(self) -> Wanted:
        return _known(Wanted, files.read_json(self.wanted_file))

    def want(self, wanted: Wanted) -> str:
        request = os.urandom(8).hex()
        files.write_json(self.wanted_file, wanted._replace(request=request)._asdict())
        return request

    def actual(self) -> Actual:
        return _known(Actual, files.read_json(self.path / "actual.json"))

    def publish(self, actual: Actual) -> None:
        files.write_json(self.path / "actual.json", actual._asdict())

    def token(self) -> str:
        """Whoever can read it may create a bridge on this relay, which is only this folder's user."""
        path = self.path / "token.json"
        if not files.read_json(path).get("token"):
            files.write_json(path, {"token": os.urandom(32).hex()})
        return str(files.read_json(path)["token"])


def environment_digest() -> str:
    return hashlib.sha256(repr([os.environ.get(name) for name in _TUNNEL_VARIABLES]).encode()).hexdigest()


def _known(kind: type[Record], stored: dict[str, Any]) -> Record:
    return kind(**{key: value for key, value in stored.items() if key in kind._fields})
