"""Running a thin command inside the daemon, with its caller's folder, environment and streams."""

import io
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, cast

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.config import input_files
from agent_bridge.config.caller import Caller
from agent_bridge.daemon import settings
from agent_bridge.daemon.residents import Residents
from agent_bridge.daemon.session import Abandoned, Session
from agent_bridge.records import Message
from agent_bridge.system import build, channel, files, processes, sandbox
from agent_bridge.system.context import PROCESS, Attempt, Context

from . import main, thin
from .daemon_link import DaemonLink
from .invocation import Invocation
from .output import Output, Streams

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("agent_bridge.daemon")

# Searching more than this for secrets takes longer than a process does to start, and memory that the daemon would keep.
_LARGEST_INPUT_BYTES = 100_000


class Request(NamedTuple):
    """What `ThinCommand` sends. A field that a later version adds needs a default, since its caller may be older."""

    version: str
    arguments: list[str]
    cwd: str
    view: list[str]
    env: dict[str, str]
    file_encoding: str
    pid: int
    key: str
    waited: float
    notes: dict[str, Any]
    stdin: bytes | None
    """None until the command has asked for it."""
    terminals: dict[int, int]
    """The width of each of descriptors 1 and 2 that is a terminal."""
    terminal_encoding: str
    is_discarded: bool


def execute(session: Session, fields: Mapping[str, Any], residents: Residents) -> None:
    """Run one command, or tell its caller to."""
    if build.CURRENT.is_superseded(fields["version"]):
        session.finish(channel.DECLINED)
        return
    request = Request(**fields)
    try:
        if not _is_as_in_own_process(request, residents):
            raise Abandoned(channel.DECLINED)
        output = _RemoteOutput(session, request)
        code = main.execute(_RemoteInvocation(session, request, output, residents))
        session.finish(channel.DONE, output.take_printed(), code)
    except Abandoned as abandoned:
        session.finish(*abandoned.frame)
    except Exception:
        # The command meets the same fault in its own process, which can show the traceback.
        log.exception("a command failed")
        session.finish(channel.DECLINED)


def _is_as_in_own_process(request: Request, residents: Residents) -> bool:
    """Tell whether the command would do here just what it would do by itself."""
    callers = settings.digests(Context(Path(request.cwd), request.env), request.file_encoding)
    has_same_settings = not settings.differing(callers, _own_settings(), uses_https=residents.use_https())
    is_thin = thin.command_in(request.arguments) in thin.COMMANDS
    has_same_view = files.exists(Path(request.cwd)) and channel.view_from(request.cwd) == request.view
    return has_same_settings and has_same_view and is_thin and sandbox.allows_daemon(request.env)


@cache
def _own_settings() -> dict[str, str]:
    return settings.digests(PROCESS)


class _RemoteContext(Context):
    def __init__(self, session: Session, request: Request) -> None:
        super().__init__(Path(request.cwd), request.env, Attempt(request.key, request.waited, request.notes))
        self._session = session
        self._pid = request.pid

    @property
    def pid(self) -> int:
        return self._pid

    def require_caller(self) -> None:
        self._session.require_caller()

    def note(self, name: str, value: Any) -> None:
        super().note(name, value)
        self._session.send(channel.NOTE, name, value)


class _Captured(io.TextIOBase):
    """Stands for one of the caller's streams, and keeps what is written to it."""

    def __init__(self, descriptor: int, request: Request, printed: list[tuple[int, bytes]]) -> None:
        self.descriptor = descriptor
        self._request = request
        self._printed = printed

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._request.terminal_encoding

    def isatty(self) -> bool:
        return self.descriptor in self._request.terminals

    def write(self, text: str) -> int:
        self._printed.append((self.descriptor, text.encode(self.encoding, "backslashreplace")))
        return len(text)


class _RemoteOutput(Output):
    """Holds a command's output until it ends or hands over mail, so that its caller gets all of that or none."""

    def __init__(self, session: Session, request: Request) -> None:
        self._session = session
        self._request = request
        self._printed: list[tuple[int, bytes]] = []
        stdout = cast(TextIO, _Captured(1, request, self._printed))
        stderr = cast(TextIO, _Captured(2, request, self._printed))
        self.streams = Streams(None, stdout, stderr)
        super().__init__(self.streams)

    def take_printed(self) -> list[tuple[int, bytes]]:
        printed = [(descriptor, data) for descriptor, data in self._printed if data]
        self._printed.clear()
        return printed

    def is_discarded(self) -> bool:
        return self._request.is_discarded

    def _write_bytes(self, stream: TextIO, data: bytes) -> None:
        self._printed.append((cast(_Captured, stream).descriptor, data))

    def _write_progress(self, data: bytes) -> None:
        self._session.send(channel.PROGRESS, data)

    def _console(self, stream: TextIO, **settings: Any) -> "Console":
        columns = self._request.terminals[cast(_Captured, stream).descriptor]
        return super()._console(stream, _environ={"COLUMNS": str(columns or 80), **self._request.env})


class _RemoteInvocation(Invocation):
    def __init__(self, session: Session, request: Request, output: _RemoteOutput, residents: Residents) -> None:
        super().__init__(request.arguments, _RemoteContext(session, request), output.streams)
        self.output = output
        self.daemon = DaemonLink(self.context, output, None, is_inside=True)
        self._remote_output = output
        self._session = session
        self._request = request
        self._residents = residents

    @property
    def stdin(self) -> TextIO:
        if self._request.stdin is None:
            raise Abandoned(channel.NEEDS_STDIN, input_files.LARGEST_ENCODED_BODY + 1)
        if self.command == "send" and len(self._request.stdin) > _LARGEST_INPUT_BYTES:
            raise Abandoned(channel.DECLINED)
        return io.TextIOWrapper(io.BytesIO(self._request.stdin))

    def require_plain_files(self, paths: Iterable[str]) -> None:
        size = 0
        for typed in paths:
            path = os.path.normpath(self.context.absolute(typed))
            is_own = path.startswith(("/dev/", "/proc/")) or os.path.realpath(path) != path
            if is_own or not Path(path).is_file():
                raise Abandoned(channel.DECLINED)
            size += Path(path).stat().st_size
        if size > _LARGEST_INPUT_BYTES:
            raise Abandoned(channel.DECLINED)

    def require_own_process(self) -> None:
        raise Abandoned(channel.DECLINED)

    def flush_mail(self, peer: LocalPeer, messages: Sequence[Message], exit_code: int) -> None:
        ids = [message.id for message in messages]
        frame = (channel.MAIL, self._remote_output.take_printed(), str(peer.state_folder), peer.peer_id, ids, exit_code)
        self._session.deliver(
            frame, lambda: peer.waking.is_takeover_asked() or processes.is_suspended(self.context.pid)
        )

    def _new_project(self, caller: Caller) -> Project:
        return self._residents.project(self.context, self.peer, caller)
