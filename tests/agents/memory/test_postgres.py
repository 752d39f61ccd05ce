"""Moving a memory between the providers, and a PostgreSQL that fails."""

import itertools
import signal
from contextlib import closing

import psutil
import pytest

from agent_bridge import BridgeError
from agent_bridge.agents.authorship import OWNER, Writer
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.store.memory import location
from agent_bridge.agents.store.memory.provider import ProviderName
from agent_bridge.system.database import Database
from benchmarks import memory_corpus, memory_recall
from tests.support import embedding, postgres
from tests.support.projects import free_port, until

from .conftest import URL, texts

psycopg = pytest.importorskip("psycopg")
pytestmark = postgres.pgvector
POSTGRES = ProviderName.POSTGRES
SQLITE = ProviderName.SQLITE


def rows_of(keeper, url):
    """Return how many spaces the agent has in PostgreSQL, and how many memories in its own file."""
    with psycopg.connect(url) as connection, closing(Database(keeper.profile().path / "agent.db")) as db:
        sql = "SELECT count(*) FROM agent_bridge_memory.spaces WHERE agent = %s"
        return connection.execute(sql, [keeper.name]).fetchone()[0], db.value("SELECT count(*) FROM memory")


def failure(action, *arguments, **options):
    with pytest.raises(BridgeError) as raised:
        action(*arguments, **options)
    assert raised.value.code == "memory_unavailable"
    return str(raised.value)


@embedding.semantic
def test_a_move_keeps_ids_writers_dates_and_vectors_and_leaves_nothing_behind(make_keeper, url):
    keeper = make_keeper("sqlite", **{URL: url})
    memory = keeper.with_model()
    memory.add("The bike is in the cellar", OWNER)
    memory.add("The car is behind the office", None, replaces=1)
    memory.add("Lunch is at noon", Writer("peer_x 0123", "front for mobile"))
    memory.delete(memory.add("soon gone", OWNER).id, None)
    before = (memory.newest(9, None), memory.search("where is our vehicle", 9, None))
    for target, rows in [(POSTGRES, (1, 0)), (SQLITE, (0, 2))]:
        assert [memory.location.move(target, discard=False) for _ in range(2)] == [2, 0]
        assert (keeper.profile().settings().memory.provider, rows_of(keeper, url)) == (target, rows)
        assert memory.index() == 0
        assert (memory.newest(9, None), memory.search("where is our vehicle", 9, None)) == before
    assert memory.add("next", OWNER).id == 5


@pytest.mark.parametrize(("start", "target"), [(SQLITE, POSTGRES), (POSTGRES, SQLITE)])
def test_a_move_that_is_interrupted_at_any_write_loses_nothing_and_can_be_finished(
    make_keeper, url, monkeypatch, start, target
):
    from agent_bridge.agents.store.memory.postgres import PostgresProvider

    monkeypatch.setattr(location, "_MEMORIES_PER_COPY", 2)
    allowed = [None]

    def interruptible(method):
        def call(*arguments, **options):
            if allowed[0] == 0:
                raise KeyboardInterrupt
            allowed[0] = allowed[0] and allowed[0] - 1
            return method(*arguments, **options)

        return call

    writes = [*itertools.product([PostgresProvider, location.SqliteProvider], ["insert", "erase", "reserve_ids"])]
    for owner, name in [*writes, (location.MemoryLocation, "_record"), (Profile, "write")]:
        monkeypatch.setattr(owner, name, interruptible(getattr(owner, name)))
    keeper = make_keeper(start.value, **{URL: url})
    memory = keeper.memory()
    memory_recall.store_all(memory, ["one", "two", "three"])
    for step in itertools.count():
        before = memory.newest(9, None)
        allowed[0] = step
        try:
            memory.location.move(target, discard=False)
            break
        except KeyboardInterrupt:
            allowed[0] = None
        assert memory.newest(9, None) == before
        memory.add(f"after step {step}", None, replaces=before[0].id)
        after = memory.newest(9, None)
        memory.location.move(target, discard=False)
        assert memory.newest(9, None) == after
        assert rows_of(keeper, url) == ((1, 0) if target is POSTGRES else (0, 3))
        memory.location.move(start, discard=False)
    assert step > 5


def test_a_read_that_a_move_overtakes_is_repeated(make_keeper, url):
    memory = make_keeper("sqlite", **{URL: url}).memory()
    memory.add("teal", OWNER)

    def overtaken(provider):
        memory.location.move(POSTGRES, discard=False)
        return provider.newest(None, 5)

    assert texts(memory.location.read(overtaken)) == ["teal"]


def test_a_failure_names_its_cause_and_nothing_of_the_url(make_keeper, vector_cluster, url):
    keeper = make_keeper("postgres")
    keeper.memory().add("teal", OWNER)
    server = f"127.0.0.1:{vector_cluster.port}"
    for wrong, cause in [
        ("", "is not set"),
        (f"postgresql://guarded:hunter2@127.0.0.1:{free_port()}/x", "cannot be reached"),
        (f"postgresql://guarded:hunter2@{server}/postgres", "rejected the password"),
        (f"postgresql://relay:hunter2@{server}/hunter2", "no such database"),
        (f"postgresql://relay:hunter2@{server}/postgres", "does not hold the memory"),
        ("hunter2", "is not a PostgreSQL URL"),
    ]:
        said = failure(keeper.memory(**{URL: wrong}).search, "teal", 5, None)
        assert cause in said and not any(part in said for part in ("hunter2", "127.0", "guarded"))


def test_a_user_who_may_not_create_the_extension_is_told_what_to_ask_for(make_keeper, vector_cluster):
    url = vector_cluster.new_database()
    with psycopg.connect(url, autocommit=True) as superuser:
        superuser.execute("CREATE ROLE modest LOGIN")
        memory = make_keeper("postgres", **{URL: url.replace("//relay@", "//modest@")}).memory()
        assert "CREATE EXTENSION vector" in failure(memory.add, "teal", OWNER)
        superuser.execute(f"CREATE EXTENSION vector; GRANT CREATE ON DATABASE {superuser.info.dbname} TO modest")
    assert memory.add("teal", OWNER).id == 1


def test_a_server_that_freezes_is_given_up(make_keeper, url, monkeypatch):
    from agent_bridge.agents.store.memory import postgres_connection

    with pytest.raises(BridgeError) as raised, postgres_connection.connect(url, "keeper", URL) as connection:
        backend = psutil.Process(connection.column("SELECT pg_backend_pid()")[0])
        monkeypatch.setattr(postgres_connection, "_ANSWER_SECONDS", 0.1)
        backend.send_signal(signal.SIGSTOP)
        try:
            connection.rows("SELECT 1")
        finally:
            backend.resume()
    assert raised.value.code == "memory_unavailable"


def test_the_commands_move_a_memory_and_warn_while_the_settings_disagree(owner, url):
    owner.run("memory", "store", "teal")
    assert owner.fails("memory", "move", "--to", "mysql", expect=64)["code"] == "usage"
    assert URL in owner.fails("memory", "move", "--to", "postgres")["message"]
    assert "warnings" not in owner.json("memory", "list")
    (file,) = owner.world.root.glob("data/agents/*/agent.toml")
    file.write_text(file.read_text().replace('provider = "sqlite"', 'provider = "postgres"'))
    listed = owner.json("memory", "list")
    assert "memory move --agent keeper --to postgres" in listed["warnings"][0] and listed["memories"]
    file.with_name(".env").write_bytes(f"\ufeff{URL}={url}\r\n".encode())
    assert owner.json("memory", "move", "--agent", "keeper", "--to", "postgres")["moved"] == 1
    assert owner.json("memory", "list") == {"memories": listed["memories"]}
    file.with_name(".env").unlink()
    assert owner.fails("memory", "move", "--to", "sqlite")["code"] == "memory_unavailable"
    assert owner.json("memory", "move", "--to", "sqlite", "--discard") == {"provider": "sqlite", "moved": 0}
    assert owner.json("memory", "list") == {"memories": []}


RUNNER = """
if last == "env":
    print(sorted(name for name, value in os.environ.items() if "postgresql:" in value))
elif last.startswith("run "):
    done = subprocess.run(["agent-bridge", *last.split()[1:]], capture_output=True, text=True)
    print(done.stdout + done.stderr)
else:
    print(given)
"""


@pytest.mark.slow
@pytest.mark.cold
def test_an_agent_keeps_the_url_from_its_runner_and_outlasts_an_outage(fleet, vector_cluster, url):
    project = fleet.project
    fleet.add("keeper", RUNNER, start=False)
    project.run("memory", "store", "teal is public")
    project.run("memory", "move", "--to", "postgres", env={URL: url})
    project.start("agent", "start", "keeper", env={URL: url}).finish()

    def ask(prompt):
        return fleet.hub.ask("keeper", prompt, key=prompt).answer

    assert ask("env") == "[]"
    assert "is public" in ask("run memory search teal")
    assert "cannot move" in ask("run memory move --to sqlite")
    vector_cluster.crash()
    try:
        assert "cannot be reached" in project.fails("ask", "keeper", "teal")["message"]
    finally:
        vector_cluster.start()
    assert "is public" in ask("teal")


@pytest.mark.slow
@embedding.semantic
def test_the_corpus_is_searched_as_well_on_both_providers(make_keeper, url):
    facts, queries = memory_corpus.load()
    memory = make_keeper("sqlite", **{URL: url}).with_model()
    memory_recall.store_all(memory, facts)
    memory.index()
    paraphrases = [query for query in queries if query.kind == "test"][::3]
    exact = [query for query in queries if query.kind == "exact"]
    misses = []
    for provider in ProviderName:
        memory.location.move(provider, discard=False)
        misses.append(memory_recall.missed(memory.search, paraphrases))
        assert memory_recall.missed(memory.search, exact, top=1) == []
    assert misses[0] == misses[1]
    # This guards what the default model reaches. `benchmarks.memory_recall` measures it.
    assert len(misses[0]) < 0.45 * len(paraphrases)
    assert max(len(memory.related_to(text, 5, OWNER)) for text in memory_corpus.UNRELATED["test"]) <= 2


def test_deleting_an_agent_deletes_its_memory_or_says_that_it_cannot(owner, vector_cluster):
    url = vector_cluster.new_database()
    owner.run("memory", "store", "teal")
    owner.run("memory", "move", "--to", "postgres", env={URL: url})
    assert "--discard" in owner.fails("agent", "delete", "keeper")["fix"]
    owner.run("agent", "delete", "keeper", env={URL: url})
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT count(*) FROM agent_bridge_memory.memories").fetchone() == (0,)


@embedding.semantic
def test_a_large_memory_gets_an_index_that_hides_no_writers_memories_and_goes_with_it(
    make_keeper, vector_cluster, monkeypatch
):
    from agent_bridge.agents.store.memory import postgres_graph

    monkeypatch.setattr(postgres_graph, "_LEAST_VECTORS", 100)
    monkeypatch.setattr(postgres_graph, "BREADTH", 5)
    # On so few rows the planner would do without the index.
    url = vector_cluster.new_database() + "?options=-c%20enable_sort%3Doff"
    memory = make_keeper("postgres", **{URL: url}).with_model()
    memory_recall.store_all(memory, ["The car is parked behind the office"])
    with memory.location.changing() as provider:
        others = provider.with_ids([1])[0]._replace(writer="peer_qa")
        provider.insert([others._replace(id=number, text=f"vehicle {number}") for number in range(2, 120)])
    memory.index()
    assert texts(memory.search("vehicle", 5, OWNER)) == ["The car is parked behind the office"]
    scans = "SELECT idx_scan > 0 FROM pg_stat_user_indexes WHERE indexrelname LIKE 'graph%'"
    with psycopg.connect(url, autocommit=True) as connection:
        until(lambda: connection.execute(scans).fetchall() == [(True,)])
        memory.location.move(SQLITE, discard=False)
        assert connection.execute(scans).fetchall() == []
