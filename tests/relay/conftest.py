from contextlib import closing

import pytest

from agent_bridge.hosting.team import storage
from agent_bridge.system.context import PROCESS
from tests.support import needs


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=needs.postgres)])
def database(request, tmp_path):
    """Return a new database of each kind, in the form that `--db` takes."""
    if request.param == "postgres":
        return request.getfixturevalue("cluster").new_database()
    return str(tmp_path / "relay.db")


@pytest.fixture
def store(database):
    with closing(storage.open_store(storage.locate(PROCESS, database))) as store:
        if store.threads:
            store.follow(lambda: None)
        yield store
