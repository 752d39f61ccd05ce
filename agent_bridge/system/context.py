"""The working folder and the environment of one command. This is the only module that reads the process's own."""

import copy
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from platformdirs import user_data_path

_DATA_VARIABLE = "AGENT_BRIDGE_DATA"
_HOME_VARIABLE = "USERPROFILE" if sys.platform == "win32" else "HOME"
_TEMP_VARIABLES = ("TMPDIR", "TEMP", "TMP")


class Attempt(NamedTuple):
    """One try at a thin command, which is run anew whenever it passes between its own process and a daemon."""

    key: str | None
    """This is the same in every try, so that it sends its message once. None until a daemon has had the command."""
    waited: float
    """The seconds that the earlier tries took."""
    notes: dict[str, Any]


class Context:
    """Where a command runs, and with which variables. Those never change, so any thread may read them."""

    def __init__(self, cwd: Path, env: Mapping[str, str], attempt: Attempt | None = None) -> None:
        self._cwd = cwd
        self._env = env
        self._attempt = attempt
        self.key = attempt.key if attempt else None
        self.waited = attempt.waited if attempt else 0.0
        self.state_folder: Path | None = None
        """The state folder that the command has opened. It decides which project's agent a name means."""

    def for_state_folder(self, path: Path) -> Self:
        """Return the same context, for what is done in one state folder."""
        narrowed = copy.copy(self)
        narrowed.state_folder = path
        return narrowed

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

    def note(self, name: str, value: Any) -> None:
        """Keep a value of built-in types for the later tries at the same command, if there can be any."""
        if self._attempt:
            self._attempt.notes[name] = value

    def noted(self, name: str) -> Any:
        return self._attempt.notes.get(name) if self._attempt else None

    @property
    def home(self) -> Path:
        """The user's home folder."""
        return Path(self.env.get(_HOME_VARIABLE) or Path.home())

    @property
    def temp_dir(self) -> Path:
        named = (self.absolute(self.env[name]) for name in _TEMP_VARIABLES if self.env.get(name))
        # `gettempdir` goes by the process's own variables, which in the daemon are not the command's.
        default = Path(tempfile.gettempdir() if sys.platform == "win32" else "/tmp")
        return next((path for path in named if path.is_dir()), default)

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

    def __init__(self, attempt: Attempt | None = None) -> None:
        super().__init__(Path(), os.environ, attempt)

    def for_attempt(self, attempt: Attempt) -> Context:
        return _ProcessContext(attempt)

    @property
    def cwd(self) -> Path:
        return Path.cwd()


PROCESS = _ProcessContext()
