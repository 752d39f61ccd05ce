"""Giving vectors to the memories that lack them. A memory is stored first, so that it never depends on the model."""

import time
from typing import NamedTuple

from agent_bridge.semantic.client import Model

from .provider import Provider

_MEMORIES_PER_STEP = 16


class Progress(NamedTuple):
    embedded: int
    is_complete: bool


def fill(provider: Provider, model: Model, seconds: float) -> Progress:
    """Embed memories, the oldest first, until none is left or the time is up. The first step is always taken."""
    deadline = time.monotonic() + seconds
    last_id = provider.last_embedded(model.id)
    embedded = 0
    while batch := provider.after(last_id, _MEMORIES_PER_STEP):
        if embedded and time.monotonic() >= deadline:
            return Progress(embedded, is_complete=False)
        made = model.embed([memory.text for memory in batch])
        provider.add_vectors(model.id, {memory.id: vector for memory, vector in zip(batch, made, strict=True)})
        embedded += len(batch)
        last_id = batch[-1].id
    return Progress(embedded, is_complete=True)
