import pytest

from tests.support.browser import chromium

DESKTOP = {"width": 1360, "height": 860}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect

    # The limit is there to end a failing test, not to time anything.
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    with browser.new_context(viewport=DESKTOP) as context:
        yield context


@pytest.fixture
def page(context):
    """Any script error, dialog or breach of the CSP fails the test."""
    faults = []
    with context.new_page() as page:
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []
