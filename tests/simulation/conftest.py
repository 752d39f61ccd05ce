import pytest

from .bridge import PairedBridge


@pytest.fixture(scope="session")
def bridge(tmp_path_factory):
    return PairedBridge(tmp_path_factory.mktemp("simulation"))
