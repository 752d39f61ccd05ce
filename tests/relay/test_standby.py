"""A `--db` URL that lists several PostgreSQL hosts."""

from contextlib import closing

import pytest

from agent_bridge import BridgeError
from agent_bridge.hosting.team import storage
from agent_bridge.system.context import PROCESS
from tests.support import needs
from tests.support.postgres import Postgres

pytestmark = [pytest.mark.slow, needs.postgres]
BRIDGE = "ab" * 16


def test_a_standby_is_passed_over_and_alone_it_is_named(cluster):
    primary_url = cluster.new_database()
    with closing(Postgres()) as standby:
        standby.tool("createdb", primary_url.rpartition("/")[2])
        standby.crash()
        (standby.folder / "data" / "standby.signal").touch()
        standby.start()
        both = primary_url.replace("@", f"@{standby.host}:{standby.port},")
        with closing(storage.open_store(storage.locate(PROCESS, both))) as store, store.transaction(BRIDGE):
            assert store.next_seq(BRIDGE, 7) == 7
        alone = primary_url.replace(f":{cluster.port}", f":{standby.port}")
        with pytest.raises(BridgeError, match="read-only"):
            storage.open_store(storage.locate(PROCESS, alone))
