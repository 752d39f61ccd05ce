from contextlib import closing

import pytest

from agent_bridge.hosting.team import storage
from tests.support import needs


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=needs.postgres)])
def database(request, tmp_path):
    """What `--db` takes."""
    return (
        request.getfixturevalue("cluster").new_database() if request.param == "postgres" else str(tmp_path / "relay.db")
    )


@pytest.fixture
def store(database):
    with closing(storage.open_store(storage.located(database))) as store:
        if store.threads:
            store.follow(lambda: None)
        yield store
