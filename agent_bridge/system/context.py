"""The working folder and the environment of one command. This is the only module that reads the process's own."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from platformdirs import user_data_path

_DATA_VARIABLE = "AGENT_BRIDGE_DATA"
_HOME_VARIABLE = "USERPROFILE" if sys.platform == "win32" else "HOME"
_TEMP_VARIABLES = ("TMPDIR", "TEMP", "TMP")


class Context:
    """Where a command runs, and with which variables. It never changes, so any thread may read it."""

    def __init__(self, cwd: Path, env: Mapping[str, str], *, key: str | None = None, waited: float = 0) -> None:
        """`key` and `waited` are for a command that may be run again, because the daemon that ran it has died."""
        self._cwd = cwd
        self._env = env
        self.key = key
        """This is the same in every run of one command, so that it sends its message once."""
        self.waited = waited
        """The seconds that its earlier runs took."""

    @property
    def cwd(self) -> Path:
        return self._cwd

    @property
    def env(self) -> Mapping[str, str]:
        return self._env

    @property
    def pid(self) -> int:
        """The command's process, which is not this one if the command was handed to the daemon."""
        return os.getpid()

    def require_caller(self) -> None:
        """Raise if the command's process has ended or is suspended, which only the daemon can outlive."""

    @property
    def home(self) -> Path:
        """The user's home folder."""
        return Path(self.env.get(_HOME_VARIABLE) or Path.home())

    @property
    def temp_dir(self) -> Path:
        named = (self.absolute(self.env[name]) for name in _TEMP_VARIABLES if self.env.get(name))
        return next((path for path in named if path.is_dir()), None) or Path(tempfile.gettempdir())

    @property
    def data_dir(self) -> Path:
        """The user's folder for what belongs to no one project."""
        if named := self.env.get(_DATA_VARIABLE):
            return self.absolute(self.expand_home(named))
        return user_data_path("agent-bridge", appauthor=False)

    def absolute(self, path: str | os.PathLike[str]) -> Path:
        """Return where a path that the caller typed is. Links are not followed."""
        path = Path(path)
        return path if path.is_absolute() else self.cwd / path

    def expand_home(self, path: str | os.PathLike[str]) -> Path:
        """Replace a leading `~`, which a shell leaves alone in a variable's value or in quotes."""
        path = Path(path)
        return self.home.joinpath(*path.parts[1:]) if path.parts[:1] == ("~",) else path.expanduser()

    def shown(self, path: Path) -> str:
        """Return a path for the reader: relative to the working folder when it is inside it, which is shorter."""
        try:
            return str(path.relative_to(self.cwd))
        except (OSError, ValueError):
            return str(path)

    def child_env(self) -> dict[str, str]:
        """Return the variables for a process that starts in another folder, and has to find the same data folder."""
        env = dict(self.env)
        if env.get(_DATA_VARIABLE):
            env[_DATA_VARIABLE] = str(self.data_dir)
        return env


class _ProcessContext(Context):
    """Follows `os.chdir` and `os.environ`, as a program that uses the Python API expects."""

    def __init__(self, *, key: str | None = None, waited: float = 0) -> None:
        super().__init__(Path(), os.environ, key=key, waited=waited)

    def resumed(self, key: str, waited: float) -> Context:
        """Return the context for a command that the daemon has begun."""
        return _ProcessContext(key=key, waited=waited)

    @property
    def cwd(self) -> Path:
        return Path.cwd()


PROCESS = _ProcessContext()
