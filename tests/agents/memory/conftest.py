from contextlib import closing

import pytest

from agent_bridge import Agents
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.store import Store
from agent_bridge.semantic import choice, client
from agent_bridge.semantic.process import EmbeddingProcess
from agent_bridge.system.context import Context
from tests.support import embedding, postgres

URL = "AGENT_BRIDGE_MEMORY_URL"
PROVIDERS = ["sqlite", pytest.param("postgres", marks=postgres.pgvector)]


@pytest.fixture(scope="session")
def vector_cluster():
    assert postgres.PGVECTOR, "needs PostgreSQL with pgvector: see PGVECTOR_BIN in tests/support/postgres.py"
    with closing(postgres.Postgres(program=postgres.PGVECTOR)) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def url(vector_cluster):
    """One database for all tests, as many agents share one."""
    return vector_cluster.new_database()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """A data folder that the tests share, so that one embedding process serves them all."""
    folder = tmp_path_factory.mktemp("data")
    yield folder
    if (folder / "embedding").exists():
        context = Context(folder, {"AGENT_BRIDGE_DATA": str(folder)})
        EmbeddingProcess(context, embedding.model_folder()).background.stop()


class Keeper:
    """An agent that is not running, and its memory under any variables."""

    def __init__(self, folder, name, provider, env):
        self.name = name
        self.folder = folder
        self.env = {"AGENT_BRIDGE_DATA": str(folder), choice.VARIABLE: choice.OFF} | env
        self.profile().write({"runner": "command", "command": ["cat"], "memory": {"provider": provider}}, None, ())

    def profile(self, **env):
        return Profile(Context(self.folder, self.env | env), self.name)

    def memory(self, **env):
        return Store(self.profile(**env)).memory

    def with_model(self):
        profile = self.profile(**{choice.VARIABLE: embedding.model_folder()})
        client.prepare(profile.context, 120)
        return Store(profile).memory


@pytest.fixture
def make_keeper(data_dir, request):
    def make(provider, **env):
        if provider == "postgres":
            env.setdefault(URL, request.getfixturevalue("url"))
        return Keeper(data_dir, f"keeper{len(list(data_dir.glob('agents/*')))}", provider, env)

    return make


@pytest.fixture(params=PROVIDERS)
def keeper(make_keeper, request):
    return make_keeper(request.param)


@pytest.fixture
def owner(world):
    """A project with one agent, which is not running."""
    project = world.project("backend")
    Agents(project.state).create("keeper", "command", command=["cat"])
    return project


def texts(memories):
    return [memory.text for memory in memories]
