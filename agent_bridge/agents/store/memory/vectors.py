"""Giving vectors to the memories that lack them. A memory is stored first, so that it never depends on the model."""

import time

from agent_bridge.semantic.client import Model

from .provider import Provider

_MEMORIES_PER_STEP = 32


def fill(provider: Provider, model: Model, seconds: float) -> int:
    """Embed memories, the oldest first, until none is left or the time is up. Return how many. One step always runs."""
    deadline = time.monotonic() + seconds
    last_id = provider.last_embedded(model.id)
    embedded = 0
    while batch := provider.after(last_id, _MEMORIES_PER_STEP):
        made = model.embed([memory.text for memory in batch])
        provider.add_vectors(model.id, {memory.id: vector for memory, vector in zip(batch, made, strict=True)})
        embedded += len(batch)
        last_id = batch[-1].id
        if time.monotonic() >= deadline:
            break
    return embedded


def are_complete(provider: Provider, model: Model) -> bool:
    return not provider.after(provider.last_embedded(model.id), 1)
