"""The embedding process of one model, seen from outside: where it lives, and starting it on demand."""

import hashlib
import os
import re
import subprocess
import time
from contextlib import suppress

from agent_bridge.config import env
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import channel, files, locks
from agent_bridge.system.background import Background
from agent_bridge.system.context import Context

from . import frames

_MODULE = "agent_bridge.semantic.server"
_IDLE_VARIABLE = "AGENT_BRIDGE_EMBEDDING_IDLE_SECONDS"
# It outlives whoever starts it and serves others, so it gets neither that caller's keys nor the mark of its run.
_INHERITED = re.compile(
    rf"{_IDLE_VARIABLE}|(HF|HUGGINGFACE|XDG|LC|SSL_CERT)_\w+|\w+_(PROXY|CA_BUNDLE)|PYTHON\w+|(DY)?LD_LIBRARY_PATH"
    r"|PATH|HOME|LANG|TMPDIR|TE?MP|USERPROFILE|USERNAME|SYSTEMROOT|(LOCAL)?APPDATA",
    re.IGNORECASE,
)
_OWN_VARIABLES = {"HF_HUB_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
_STEP_SECONDS = 0.02


def idle_seconds(context: Context) -> float:
    """Return how long the process goes on with no caller."""
    return env.number(context, _IDLE_VARIABLE, 900, 1)


class EmbeddingProcess:
    """One model's process, which may not be running. It keeps nothing in memory, so any thread may call it."""

    def __init__(self, context: Context, source: str) -> None:
        self._context = context
        self._source = source
        digest = hashlib.sha256(os.fsencode(f"{frames.VERSION} {source}")).hexdigest()
        self.folder = context.data_dir / "embedding" / digest[:12]
        self.background = Background(self.folder, "embedding", context)

    def connect(self, seconds: float) -> channel.Connection:
        """Return a connection to the process, and start it if there is none. Its model may not be loaded yet."""
        deadline = time.monotonic() + seconds
        # Whoever starts the process holds this until it listens, so that a hundred callers start only one.
        starting = locks.Lock(self.folder / "starting.lock")
        child = None
        try:
            while (left := deadline - time.monotonic()) > 0:
                with suppress(OSError):
                    return channel.connect(self.folder, left)
                if not locks.is_held(self.background.lock):
                    if child and child.poll() is not None:
                        fix = f"See {self.background.log}"
                        raise BridgeError("model_unavailable", "The embedding process did not start.", fix)
                    if not child and self._may_start(starting):
                        child = self._start()
                time.sleep(_STEP_SECONDS)
        except OSError as error:
            cause = f"The embedding process cannot be started: {error.strerror}."
            raise BridgeError("model_unavailable", cause, f"Check {self.folder}") from error
        finally:
            starting.release()
        raise self.silent()

    def silent(self) -> BridgeError:
        fix = "Try again. If it stays so: agent-bridge memory index"
        return BridgeError("model_not_ready", "The embedding process did not answer in time.", fix)

    def _may_start(self, starting: locks.Lock) -> bool:
        files.make_folder(self.folder, parents=True)
        if not starting.acquire():
            return False
        if locks.is_held(self.background.lock):
            starting.release()
            return False
        return True

    def _start(self) -> subprocess.Popen[bytes]:
        from agent_bridge.system import processes  # psutil takes memory in each of a hundred idle agents.

        # A bad value is reported here, where somebody reads it.
        idle_seconds(self._context)
        files.make_folder(self.folder / "daemon")
        variables = {name: value for name, value in self._context.env.items() if _INHERITED.fullmatch(name)}
        variables |= _OWN_VARIABLES | {"AGENT_BRIDGE_DATA": str(self._context.data_dir)}
        child = processes.start_detached(_MODULE, [self._source], self.folder, Context(self.folder, variables))
        processes.reap_later(child)
        return child
