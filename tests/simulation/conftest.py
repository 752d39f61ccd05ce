from contextlib import closing

import pytest

from .bridge import PairedBridge
from .stage import Stage


@pytest.fixture(scope="session")
def bridge(tmp_path_factory):
    return PairedBridge(tmp_path_factory.mktemp("simulation"))


@pytest.fixture
def stage(bridge):
    with closing(Stage(bridge)) as stage:
        yield stage
