import pytest

from tests.relay.conftest import database, store  # noqa: F401
from tests.support.large import MIB, write_noise


@pytest.fixture
def video(mobile):
    """Just too large for an envelope, with a short last chunk."""
    return write_noise(mobile.path / "video.mp4", 6 * MIB + 123)
