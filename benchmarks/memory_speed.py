"""How long a search takes among 100,000 memories. Run: uv run python -m benchmarks.memory_speed

It measures SQLite, and also PostgreSQL if AGENT_BRIDGE_MEMORY_URL names a database with pgvector. The memories are the
corpus and more facts from its templates. The corpus and each query are really embedded. Each other memory gets one of
the corpus's vectors with noise, unless --embed is given.
"""

import argparse
import statistics
import time

import numpy as np

from agent_bridge.agents.authorship import OWNER

from . import memory_corpus
from .memory_recall import TOP, new_memory, providers, store_all

TARGET_MS = 100
_BATCH = 1000


def add_noisy_vectors(provider):
    (model_id,) = provider.models()
    last_id = provider.last_embedded(model_id)
    real = np.array([np.frombuffer(one, "<f2") for one in provider.vectors(model_id, [*range(last_id + 1)]).values()])
    chance = np.random.default_rng(1)
    while batch := provider.after(last_id, _BATCH):
        made = chance.choice(real, len(batch)) + chance.normal(0, 0.03, (len(batch), real.shape[1]))
        made /= np.linalg.norm(made, axis=1, keepdims=True)
        pairs = zip(batch, made.astype("<f2"), strict=True)
        provider.add_vectors(model_id, {memory.id: vector.tobytes() for memory, vector in pairs})
        last_id = batch[-1].id


def milliseconds(memory, text):
    started = time.perf_counter()
    found = memory.search_with_note(text, TOP, OWNER)
    assert found.note is None, found.note
    return 1000 * (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000)
    parser.add_argument("--embed", action="store_true", help="embed every memory, which takes some minutes")
    options = parser.parse_args()
    facts, queries = memory_corpus.load()
    texts = [query.text for query in queries if query.kind != "tune"]
    slowest = 0
    with new_memory() as (memory, _):
        store_all(memory, facts)
        memory.index()
        store_all(memory, memory_corpus.filler(options.memories - len(facts)))
        if options.embed:
            memory.index()
        else:
            memory.location.read(add_noisy_vectors)
        for provider in providers():
            started = time.perf_counter()
            if moved := memory.location.move(provider, discard=False):
                print(f"moved {moved:,} to {provider} in {time.perf_counter() - started:.0f} s")
            first = milliseconds(memory, "the first search reads the vectors")
            times = [milliseconds(memory, text) for text in texts]
            p95 = statistics.quantiles(times, n=20)[-1]
            slowest = max(slowest, p95)
            print(
                f"{provider:9} {len(times)} searches: median {statistics.median(times):.0f} ms, p95 {p95:.0f} ms,"
                f" slowest {max(times):.0f} ms; the first took {first:.0f} ms"
            )
    print(f"target {TARGET_MS} ms at p95: {'met' if slowest < TARGET_MS else 'MISSED'}")
    if slowest >= TARGET_MS:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
