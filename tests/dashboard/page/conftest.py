import pytest

from tests.agents.conftest import fleet  # noqa: F401
from tests.dashboard.conftest import DESKTOP
from tests.support.browser import chromium


@pytest.fixture(scope="package")
def browser():
    """One Chromium for all these files. Playwright keeps an event loop running, so it must not outlive them."""
    from playwright.sync_api import expect

    # The limit is there to end a failing test, not to time anything.
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def window(browser):
    """A window costs more than most tests do, so each test gets a tab. Its dashboard is an origin of its own."""
    with browser.new_context(viewport=DESKTOP) as window:
        # The window would close with its last tab.
        window.new_page()
        yield window


@pytest.fixture
def context(window):
    yield window
    window.clear_permissions()
