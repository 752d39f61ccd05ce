"""What an agent's memory does on either provider."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents.authorship import OWNER, UNKNOWN, Writer
from agent_bridge.agents.store.memory import search
from agent_bridge.semantic import choice
from benchmarks import memory_corpus, memory_recall
from tests.support import embedding

from .conftest import Keeper, texts

MOBILE = Writer("peer_mobile", "mobile")
QA = Writer("peer_qa", "qa")
CAR = "The car is parked behind the office"
VEHICLE = "location of the vehicle near work"


def code_of(action, *arguments, **options):
    with pytest.raises(BridgeError) as raised:
        action(*arguments, **options)
    return raised.value.code


def test_a_fact_is_stored_once_for_each_writer_and_no_id_is_used_again(keeper):
    memory = keeper.memory()
    first = memory.add("teal", OWNER)
    assert memory.add(" teal\n", OWNER) == first
    assert memory.add("teal", MOBILE).id == 2
    memory.delete(2, MOBILE)
    assert memory.add("red", MOBILE).id == 3
    assert [(one.id, one.writer_role) for one in memory.newest(10**30, None)] == [(3, "mobile"), (1, "owner")]


@pytest.mark.parametrize("text", ["teal\0 after", "teal '); DROP TABLE x; -- %s", "teal " + "é" * 7990, "teal 🦆 東京"])
def test_any_text_is_kept_whole_and_found(keeper, text):
    memory = keeper.memory()
    memory.add(text, Writer("peer_x", "rôle"))
    assert texts(memory.newest(5, None)) == texts(memory.search(text, 5, None)) == [text]


def test_a_query_is_only_words(keeper):
    memory = keeper.memory()
    memory.add("The café deploys near 東京 for US customers", OWNER)
    for query in ('"cafe" OR * NEAR( & !', "deployed\ud800\0", "京", "in the US"):
        assert len(memory.search(query, 5, None)) == 1
    for query in ("", '"', "what is the", "tell us", "x" * 100_000):
        assert memory.search(query, 5, None) == []


def test_a_search_without_the_model_says_that_it_was_by_words(keeper):
    keeper.memory().add(CAR, OWNER)
    found = keeper.memory().search_with_note("parking", 5, None)
    assert (found.searched_by, found.memories[0].matched_by) == (("words",), ("words",))
    assert "by words only" in found.note and choice.VARIABLE in found.note


@embedding.semantic
def test_each_result_says_how_it_matched(keeper):
    memory = keeper.with_model()
    memory.add(CAR, OWNER)
    queries = [VEHICLE, "car park", "Translate this poem about a sad whale behind an iceberg into Latin hexameter"]
    matched = [memory.search(query, 5, None)[0].matched_by for query in queries]
    assert matched == [("meaning",), ("meaning", "words"), ("words",)]
    assert memory.search_with_note(VEHICLE, 5, None).note is None
    assert [len(memory.related_to(query, 5, OWNER)) for query in queries] == [1, 1, 0]


@embedding.semantic
@pytest.mark.parametrize("query", ["car", VEHICLE])
def test_a_reader_finds_its_own_memories_and_the_owners_however_many_others_are_nearer(keeper, query):
    memory = keeper.with_model()
    for writer in (OWNER, MOBILE, UNKNOWN):
        memory.add(CAR, writer)
    with memory.location.changing() as provider:
        nearer = provider.with_ids([1])[0]._replace(writer=QA.id, writer_role="qa")
        provider.insert([nearer._replace(id=number, text=f"{query} {number}") for number in range(4, 120)])
    memory.index()
    seen = [{one.writer_role for one in memory.search(query, 5, reader)} for reader in (MOBILE, OWNER)]
    assert seen == [{"owner", "mobile"}, {"owner", "unknown"}]
    assert len(memory.search(query, 500, None)) == 119


def test_a_correction_replaces_only_what_its_writer_may_forget(keeper):
    memory = keeper.memory()
    memory.add("port 1", OWNER)
    memory.add("port 2", MOBILE)
    for writer, replaces in [(MOBILE, 1), (QA, 2), (OWNER, 2), (None, 3), (None, -1), (None, 10**30)]:
        assert code_of(memory.add, "port 9", writer, replaces) == "unknown_memory"
    assert code_of(memory.add, " ", MOBILE, 2) == "bad_memory"
    assert texts(memory.newest(5, None)) == ["port 2", "port 1"]
    memory.add("port 3", MOBILE, replaces=2)
    corrected = memory.add("port 4", None, replaces=3)
    assert (corrected.id, corrected.replaces, corrected.writer) == (4, 3, "owner")
    assert memory.newest(1, None) == [corrected]
    assert texts(memory.search("port", 5, None)) == ["port 4", "port 1"]


@embedding.semantic
def test_what_is_forgotten_is_not_found_by_meaning_and_leaves_no_vector(keeper):
    memory = keeper.with_model()
    memory.add(CAR, OWNER)
    assert texts(memory.search(VEHICLE, 5, None)) == [CAR]
    memory.delete(1, None)
    assert memory.search(VEHICLE, 5, None) == []
    assert memory.location.read(lambda provider: provider.models()) == []


@embedding.semantic
def test_memories_stored_without_the_model_get_their_vectors_later(keeper, monkeypatch):
    memory_recall.store_all(keeper.memory(), [*memory_corpus.filler(40), CAR])
    memory = keeper.with_model()
    monkeypatch.setattr(search, "_FILL_SECONDS", 0)
    behind = memory.search_with_note("car", 1, None)
    assert (behind.memories[0].text, behind.memories[0].matched_by) == (CAR, ("words",))
    assert "memory index" in behind.note
    assert (memory.index(), memory.index()) == (25, 0)
    assert texts(memory.search(VEHICLE, 1, None)) == [CAR]


def test_a_memory_with_only_common_words_is_found(keeper, monkeypatch):
    monkeypatch.setattr(search, "_MOST_READ", 10)
    memory = keeper.memory()
    memory_recall.store_all(memory, ["red teal", *(f"{colour} {n}" for n in range(50) for colour in ("red", "teal"))])
    assert texts(memory.search("teal red", 1, None)) == ["red teal"]
    assert len(memory.search("teal unheard", 5, None)) == 5


def test_writers_at_once_lose_nothing(keeper):
    with ThreadPoolExecutor(4) as threads:
        stored = list(threads.map(lambda number: keeper.memory().add(f"fact {number % 8}", OWNER), range(12)))
    assert sorted({one.id for one in stored}) == list(range(1, 9))


def test_agents_of_one_name_share_nothing(keeper, tmp_path):
    provider = keeper.profile().settings().memory.provider
    env = {name: value for name, value in keeper.env.items() if name != "AGENT_BRIDGE_DATA"}
    keeper.memory().add("teal is here", OWNER)
    Keeper(tmp_path, keeper.name, provider, env).memory().add("teal is elsewhere", OWNER)
    assert texts(keeper.memory().search("teal", 5, None)) == ["teal is here"]
    shutil.rmtree(keeper.profile().path)
    assert Keeper(keeper.folder, keeper.name, provider, env).memory().search("teal", 5, None) == []


def test_an_exact_identifier_comes_before_a_longer_one_that_holds_it(keeper):
    memory = keeper.memory()
    for exact, longer in [("max_retries", "max_retries_total"), ("SHOP-12", "SHOP-12-b"), ("2.4.1", "2.4.1.7")]:
        wanted = memory.add(f"The worker that sends invoices has {exact}.", None)
        other = memory.add(f"See {longer}", None)
        assert [found.id for found in memory.search(exact, 2, None)] == [wanted.id, other.id]
        assert memory.search(longer, 1, None)[0].id == other.id
