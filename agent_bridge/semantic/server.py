"""The embedding process: one for each user and model, which all of that user's agents and commands share.

It listens first and loads the model afterwards, so that a caller learns at once of a download and goes on without it.
It keeps nothing that matters, so it may be killed at any time.
"""

import logging
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import channel
from agent_bridge.system.channel_server import ChannelServer
from agent_bridge.system.context import PROCESS, Context

from . import choice, frames
from .process import EmbeddingProcess, idle_seconds

if TYPE_CHECKING:
    from .operations import Operations

log = logging.getLogger("agent_bridge.semantic")

# A process whose model failed stays this long to say so, or each search would try the download again.
_FAILED_SECONDS = 60
_CHECK_SECONDS = 0.5
_SILENT_CALLER_SECONDS = 60


class EmbeddingServer:
    """Owns the channel and the state of the model. Each caller is served in a thread of its own."""

    def __init__(self, context: Context, source: str) -> None:
        self._context = context
        self._source = source
        self._process = EmbeddingProcess(context, source)
        self._changed = threading.Condition()
        self._operations: Operations | None = None
        self._failure: BridgeError | None = None
        self._is_downloading = False
        self._idle_seconds = idle_seconds(context)
        self._ends_at = time.monotonic() + self._idle_seconds

    def run(self) -> None:
        """Serve until nobody has called for a while, or the process's folder is deleted."""
        background = self._process.background
        listener = ChannelServer(self._process.folder, self._context, self._serve)
        with background.held(), closing(listener):
            lock_at_start = background.lock.stat()
            background.ready(model=self._source)
            listener.open()
            threading.Thread(target=self._load, daemon=True).start()
            while self._is_wanted() and _inode(background.lock) == lock_at_start.st_ino:
                listener.keep_open()
                if self._operations:
                    self._operations.vector_files.drop_unused(self._idle_seconds)
                time.sleep(_CHECK_SECONDS)

    def _is_wanted(self) -> bool:
        return time.monotonic() < self._ends_at

    def _load(self) -> None:
        try:
            # These take most of a second to import.
            from . import model_files
            from .operations import Operations

            self._operations = Operations(model_files.find(self._source, self._note_download))
            log.info("loaded %s", self._source)
        except Exception as error:
            log.exception("cannot load %s", self._source)
            self._failure = error if isinstance(error, BridgeError) else self._unusable()
            self._ends_at = time.monotonic() + min(_FAILED_SECONDS, self._idle_seconds)
        with self._changed:
            self._changed.notify_all()

    def _unusable(self) -> BridgeError:
        fix = f"The reason is in {self._process.background.log}. {choice.VARIABLE} chooses another."
        return BridgeError("model_unavailable", f"The embedding model {self._source} cannot be run.", fix)

    def _note_download(self) -> None:
        with self._changed:
            self._is_downloading = True
            self._changed.notify_all()

    def _serve(self, connection: channel.Connection) -> None:
        """Answer a caller until it hangs up, which raises the `OSError` that the listener expects."""
        while True:
            kind, *arguments = connection.receive(_SILENT_CALLER_SECONDS)
            if not self._failure:
                self._ends_at = time.monotonic() + self._idle_seconds
            try:
                connection.send(frames.RESULT, self._answer(kind, arguments))
            except BridgeError as error:
                connection.send(frames.ERROR, error.code, error.message, error.fix)

    def _answer(self, kind: str, arguments: list[Any]) -> object:
        if kind == frames.HELLO:
            return self._loaded(*arguments).model_id
        operations = self._loaded(0, False)
        try:
            return operations.by_kind[kind](*arguments)
        except Exception as error:
            log.exception("%s failed", kind)
            fix = f"The reason is in {self._process.background.log}"
            raise BridgeError("model_unavailable", "The embedding process failed at this.", fix) from error

    def _loaded(self, seconds: float, waits_for_download: bool) -> "Operations":
        def is_settled() -> bool:
            return bool(self._operations or self._failure or (self._is_downloading and not waits_for_download))

        with self._changed:
            self._changed.wait_for(is_settled, seconds)
        if self._operations:
            return self._operations
        if self._failure:
            raise BridgeError(self._failure.code, self._failure.message, self._failure.fix)
        doing = "downloading" if self._is_downloading else "loading"
        raise BridgeError("model_not_ready", f"The embedding model {self._source} is {doing}.", "Try again shortly.")


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def main() -> None:
    source = sys.argv[1]
    EmbeddingProcess(PROCESS, source).background.run(lambda: EmbeddingServer(PROCESS, source).run())


if __name__ == "__main__":
    main()
