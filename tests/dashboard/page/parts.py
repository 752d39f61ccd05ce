"""Opening the page, and finding its parts as a person would."""

import pytest
from playwright.sync_api import expect

from tests.support import needs

IN_CHROMIUM = [pytest.mark.browser, needs.chromium]
PHONE = {"width": 360, "height": 700}


def visit(page, project, view=None):
    """Start a project's dashboard, and open it at the conversation or at a view."""
    page.goto(project.dashboard())
    _await_live(page)
    if view:
        go_to(page, view)


def reload(page):
    page.reload()
    _await_live(page)


def now_and_after_reload(page):
    """Yield twice, with a reload in between, for a loop whose checks hold on both sides of it."""
    yield
    reload(page)
    yield


def go_to(page, view):
    page.locator("#views").get_by_role("link", name=view).click()
    expect(page.locator("#title")).to_have_text(view)


def open_task(page, title):
    ticket(page, title).get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title)).to_be_visible()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def submit(page, name):
    """Press a button of the open form, and wait until the dashboard has accepted it."""
    press(page.get_by_role("dialog"), name)
    expect(page.get_by_role("dialog")).to_have_count(0)


def message(page, text):
    return page.get_by_role("log", name="Messages").get_by_role("article").filter(has_text=text)


def needs_you(page):
    return page.get_by_role("region", name="Needs you")


def need(page, kind):
    return needs_you(page).locator(f"li[data-kind='{kind}']")


def approval(page, title):
    return needs_you(page).locator(".approval").filter(has=page.get_by_role("heading", name=title))


def notice(page):
    return page.locator("#notice")


def peer(page, role):
    return page.locator("#peers li").filter(has=page.locator("b", has_text=role))


def ticket(page, title):
    return page.locator(".ticket").filter(has=page.locator("a.title", has_text=title))


def column(page, state):
    return page.locator(".column").filter(has=page.get_by_role("heading", name=state.replace("_", " ")))


def finding(page, text):
    return page.locator(".finding").filter(has_text=text)


def health_cells(page, role):
    """Return a peer's state, presence and open tasks in the Health view."""
    row = page.locator(".health").get_by_role("row").filter(has=page.get_by_role("cell", name=role, exact=True))
    return row.locator("td:not(:first-child)")


def agent(page, name):
    return page.locator(".agent").filter(has=page.get_by_role("heading", name=name, exact=True))


def is_clipped(element):
    """Tell whether any of an element lies outside a box around it, the page's width included."""
    return element.evaluate(
        """element => {
            const own = element.getBoundingClientRect();
            for (let box = element; box !== document.body; box = box.parentElement) {
                const { overflowX, overflowY } = getComputedStyle(box);
                const edge = box.getBoundingClientRect();
                const isWider = own.right > edge.right + 1 || box.scrollWidth > box.clientWidth + 1;
                const isTaller = own.bottom > edge.bottom + 1 || box.scrollHeight > box.clientHeight + 1;
                if ((overflowX !== "visible" && isWider) || (overflowY !== "visible" && isTaller)) return true;
            }
            return own.right > innerWidth;
        }"""
    )


def _await_live(page):
    expect(page.locator("#link")).to_have_text("Live")
