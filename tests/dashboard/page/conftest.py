import pytest

from tests.agents.conftest import fleet  # noqa: F401
from tests.support.browser import chromium


@pytest.fixture(scope="package")
def browser():
    """One Chromium for all these files. Playwright keeps an event loop running, so it must not outlive them."""
    from playwright.sync_api import expect

    # The limit is there to end a failing test, not to time anything.
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser
