"""What the embedding process does for its callers once its model is loaded."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import frames
from .encoder import STORED_FLOAT, Encoder
from .model_files import ModelFiles
from .vector_files import VectorFiles

# The same few candidates, such as agents' descriptions, are compared again and again.
_KEPT_CANDIDATES = 1024
_NEIGHBOURS = 3
# Crowding compares each candidate with only this many, since a search may ask for every memory.
_MOST_COMPARED = 400


class Operations:
    """Owns the loaded model, and the vectors that it has read from files. Any thread may call it."""

    def __init__(self, files: ModelFiles) -> None:
        self._encoder = Encoder(files)
        self._encode_candidate = lru_cache(_KEPT_CANDIDATES)(self._encoder.encode)
        # A network that loads may still be of a kind that gives no vectors.
        self._encoder.encode("test")
        self.model_id = self._encoder.model_id
        self.vector_files = VectorFiles(self.model_id)
        self.by_kind: dict[str, Callable[..., Any]] = {
            frames.EMBED: self._embed,
            frames.COMPARE: self._compare,
            frames.NEAREST: self.vector_files.nearest,
            frames.MEASURE: _measure,
        }

    def _embed(self, texts: Sequence[str]) -> list[bytes]:
        return [self._encoder.encode(text).astype(STORED_FLOAT).tobytes() for text in texts]

    def _compare(self, text: str, candidates: Sequence[str]) -> list[float]:
        wanted = self._encoder.encode(text)
        return [float(self._encode_candidate(candidate) @ wanted) for candidate in candidates]


def _measure(vector: bytes, candidates: Sequence[bytes]) -> list[tuple[float, float]]:
    if not candidates:
        return []
    matrix = np.frombuffer(b"".join(candidates), STORED_FLOAT).astype(np.float32).reshape(len(candidates), -1)
    cosines = matrix @ np.frombuffer(vector, STORED_FLOAT).astype(np.float32)
    compared = np.argsort(-cosines)[:_MOST_COMPARED]
    between = matrix @ matrix[compared].T
    # No candidate is its own neighbour.
    between[compared, np.arange(len(compared))] = 0
    crowding = np.sort(between, axis=1)[:, -_NEIGHBOURS:].sum(axis=1) / _NEIGHBOURS
    return list(zip(cosines.tolist(), crowding.tolist(), strict=True))
