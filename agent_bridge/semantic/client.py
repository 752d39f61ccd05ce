"""A caller's end of the embedding process. It imports none of the model's libraries."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import channel
from agent_bridge.system.context import Context

from . import choice, frames
from .process import EmbeddingProcess

# Starting the process and loading the model take about a second on an idle machine.
_READY_SECONDS = 8
_ANSWER_SECONDS = 8
_BRIEF_SECONDS = 1
# The model reads only the start of a text, and this is more than that.
_MOST_CHARACTERS = 4000


class Nearness(NamedTuple):
    cosine: float
    crowding: float
    """The mean cosine with the three other candidates that are most like it."""


class Model:
    """A loaded model, for as long as one connection lasts. One thread at a time may call it.

    Every failure is a `BridgeError`, after which it is of no more use.
    """

    def __init__(self, process: EmbeddingProcess, connection: channel.Connection) -> None:
        self._process = process
        self._connection = connection
        self.id = ""
        """Vectors can be compared only if they were made under the same id."""

    def await_loading(self, seconds: float, *, also_download: bool = False) -> None:
        self.id = self._call(frames.HELLO, seconds, also_download, timeout=seconds + _ANSWER_SECONDS)

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Return a vector for each text."""
        return list(self._call(frames.EMBED, [_readable_start(text) for text in texts]))

    def compare(self, text: str, candidates: Sequence[str]) -> list[float]:
        """Return the cosine of each candidate with the text."""
        return list(self._call(frames.COMPARE, _readable_start(text), [_readable_start(one) for one in candidates]))

    def nearest(self, path: Path, identity: str, vector: bytes, scopes: Sequence[str] | None, most: int) -> list[int]:
        """Return the nearest items in a SQLite file, as `vector_files.py` describes it."""
        return list(self._call(frames.NEAREST, str(path), identity, vector, scopes, most))

    def measure(self, vector: bytes, candidates: Mapping[int, bytes]) -> dict[int, Nearness]:
        """Return how near each candidate is to a vector, and to the other candidates."""
        measured = self._call(frames.MEASURE, vector, list(candidates.values()))
        return {key: Nearness(*fields) for key, fields in zip(candidates, measured, strict=True)}

    def _call(self, *frame: object, timeout: float = _ANSWER_SECONDS) -> Any:
        try:
            self._connection.send(*frame)
            kind, *answer = self._connection.receive(timeout)
        except TimeoutError:
            raise self._process.silent() from None
        except OSError:
            raise BridgeError("model_not_ready", "The embedding process has ended.", "Try again.") from None
        if kind == frames.ERROR:
            raise BridgeError(*answer)
        return answer[0]


@contextmanager
def model(context: Context, *, waits: bool = True) -> Iterator[Model]:
    """Give the user's model, or raise and say why there is none now. A download goes on in the background.

    Without `waits`, it does not wait for the model to load either.
    """
    process = EmbeddingProcess(context, choice.source(context))
    deadline = time.monotonic() + _READY_SECONDS
    with closing(process.connect(_READY_SECONDS if waits else _BRIEF_SECONDS)) as connection:
        loaded = Model(process, connection)
        loaded.await_loading(max(0, deadline - time.monotonic()) if waits else 0)
        yield loaded


def prepare(context: Context, seconds: float) -> None:
    """Wait until the model is downloaded and loaded. A process that has failed or hangs is replaced once."""
    process = EmbeddingProcess(context, choice.source(context))
    try:
        _await_download(process, seconds)
    except BridgeError:
        process.background.stop()
        _await_download(process, seconds)


def _await_download(process: EmbeddingProcess, seconds: float) -> None:
    with closing(process.connect(_READY_SECONDS)) as connection:
        Model(process, connection).await_loading(seconds, also_download=True)


def _readable_start(text: str) -> str:
    """Cut a text short, and replace the lone surrogates that the tokenizer would refuse."""
    return text[:_MOST_CHARACTERS].encode(errors="replace").decode()
