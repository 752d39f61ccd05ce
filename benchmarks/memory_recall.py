"""How often a memory search has the right fact in its top five. Run: uv run python -m benchmarks.memory_recall

It measures SQLite, and also PostgreSQL if AGENT_BRIDGE_MEMORY_URL names a database with pgvector.
"""

import argparse
import os
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

from agent_bridge.agents.authorship import OWNER
from agent_bridge.agents.profile import MemorySettings, Profile
from agent_bridge.agents.store import Store
from agent_bridge.agents.store.memory import words
from agent_bridge.agents.store.memory.provider import ProviderName, Stored
from agent_bridge.semantic import choice
from agent_bridge.semantic.process import EmbeddingProcess
from agent_bridge.system import clock
from agent_bridge.system.context import Context

from . import memory_corpus

TOP = 5
TARGET = 85


@contextmanager
def new_memory():
    """Give a new agent's memory, and the same memory with the model switched off."""
    with tempfile.TemporaryDirectory() as root:
        context = Context(Path(root), {**os.environ, "AGENT_BRIDGE_DATA": root})
        without_model = Context(Path(root), {**context.env, choice.VARIABLE: choice.OFF})
        Profile(context, "keeper").write({"runner": "command", "command": ["cat"]}, None, ())
        memory, by_words = (Store(Profile(one, "keeper")).memory for one in (context, without_model))
        try:
            yield memory, by_words
        finally:
            EmbeddingProcess(context, choice.source(context)).background.stop()
            memory.location.erase_from_postgres()


def providers():
    has_postgres = os.environ.get(MemorySettings().url_env)
    return list(ProviderName) if has_postgres else [ProviderName.SQLITE]


def store_all(memory, facts):
    """Store facts as the owner's, in one transaction."""
    with memory.location.changing() as provider:
        numbered = enumerate(facts, provider.last_id() + 1)
        provider.insert([Stored(number, fact, clock.now_ms(), *OWNER, None) for number, fact in numbered])


def missed(find, queries, top=TOP):
    return [query for query in queries if query.fact not in [one.text for one in find(query.text, top, OWNER)]]


def shared_words(query):
    (stems,) = words.stems_in([query.fact])
    return sum(term.stem in stems for term in words.terms_in(query.text))


def report(name, memory, paraphrases, exact, unrelated):
    """Print one line of figures, and return whether they meet the targets."""
    found = len(paraphrases) - len(missed(memory.search, paraphrases))
    given = len(paraphrases) - len(missed(memory.related_to, paraphrases))
    first = len(exact) - len(missed(memory.search, exact, top=1))
    dragged = sum(len(memory.related_to(request, TOP, OWNER)) for request in unrelated)
    share = 100 * found / len(paraphrases)
    print(
        f"{name:28} in the top five {found}/{len(paraphrases)} ({share:.1f}%), given to a prompt {given};"
        f" exact first {first}/{len(exact)}; {len(unrelated)} unrelated requests got {dragged} memories"
    )
    return share >= TARGET and first == len(exact)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", choices=["test", "tune", "reworded"], default="test")
    parser.add_argument("--misses", action="store_true", help="list the queries whose fact was not found")
    options = parser.parse_args()
    facts, queries = memory_corpus.load()
    paraphrases = [query for query in queries if query.kind == options.queries]
    exact = [query for query in queries if query.kind == "exact" and options.queries == "test"]
    sets = (paraphrases, exact, memory_corpus.UNRELATED.get(options.queries, []))
    overlap = statistics.mean(map(shared_words, paraphrases))
    print(f"{len(facts)} facts. A paraphrase shares {overlap:.2f} words with its fact, apart from stop words.")
    results = []
    with new_memory() as (memory, by_words):
        store_all(memory, facts)
        memory.index()
        for provider in providers():
            memory.location.move(provider, discard=False)
            results.append(report(f"{provider}, meaning and words", memory, *sets))
            report(f"{provider}, words only", by_words, *sets)
        for query in missed(memory.search, paraphrases) if options.misses else ():
            print(f"missed: {query.text} -> {query.fact}")
    print(f"target {TARGET}%: {'met' if all(results) else 'MISSED'}")
    if not all(results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
