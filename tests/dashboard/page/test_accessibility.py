"""axe-core on every view and form, with something of each kind in it."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import needs

from . import scenes
from .parts import IN_CHROMIUM, PHONE, approval, go_to, open_task, press, visit


def find_axe():
    """Return the script that AXE_CORE_SCRIPT names, or else the one beside a `node_modules/.bin` on PATH."""
    if named := os.environ.get("AXE_CORE_SCRIPT"):
        return Path(named)
    candidates = (Path(folder).parent / "axe-core" / "axe.min.js" for folder in os.get_exec_path())
    return next((path for path in candidates if path.is_file()), None)


AXE = find_axe()
pytestmark = [*IN_CHROMIUM, needs.need(AXE, "needs axe-core, through AXE_CORE_SCRIPT or beside a folder on PATH")]

SERIOUS_VIOLATIONS = """async () => {
    const { violations } = await axe.run({resultTypes: ["violations"]});
    return violations
        .filter(({impact}) => ["serious", "critical"].includes(impact))
        .flatMap(({id, nodes}) => nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`));
}"""
# Each view, and a part that it has only once it is filled.
VIEWS = {
    "All messages": "#messages .bug",
    "Cycle": ".grid",
    "Board": ".ticket.late",
    "Decisions": ".decision",
    "Agents": ".fanout",
    "Health": ".finding",
}


@pytest.fixture
def busy(backend, mobile, fleet):
    """A host with something of each kind to show."""
    scenes.cycle_on_two_platforms(backend, mobile)
    scenes.task_in_each_state(backend, mobile)
    scenes.overdue_task(backend, "Renew the certificate", to="mobile")
    (mobile.path / "screen.png").write_bytes(scenes.PNG)
    asked = mobile.send("May I have the QA account?", "--file", "screen.png")["id"]
    mobile.run("retract", mobile.send("Approved", type="user_approval")["id"])
    backend.wait()
    for flag in ("--approve", "--decline"):
        backend.run("approval", "resolve", scenes.ask_user(backend, f"Decided by {flag}", "--for", asked), flag)
    scenes.ask_user(backend, "Share the account", "--for", asked)
    backend.run("grant", "mobile", "code")
    backend.send("Which build?", "--thread", "builds")
    scenes.let_replies_fall_due(backend)
    scenes.pause_thread(backend, "chatter")
    fleet.add("helper")
    fleet.hub.fanout("Ship?", ["helper"], merge="vote")
    return backend


def tour(page):
    """Bring each view and form onto the page, and yield its name."""
    expect(page.locator("#views b")).to_have_text(list(VIEWS))
    for view, content in VIEWS.items():
        go_to(page, view)
        expect(page.locator(content).first).to_be_visible()
        yield view
    go_to(page, "Board")
    yield from forms(page, "New task…")
    open_task(page, "Renew the certificate")
    yield "a task"
    yield from forms(page, "Cancel task…")
    page.get_by_role("searchbox", name="Search messages").fill("account")
    expect(page.locator("#messages mark").first).to_be_visible()
    yield "a search"
    yield from forms(page, "Allow from now on…", "Pause…", "Invite…", "Kick mobile…")
    page.set_viewport_size(PHONE)
    for pane in ("Threads", "Summary", "Conversation"):
        press(page.get_by_role("navigation", name="Parts of the page"), pane)
        yield f"{pane} on a phone"
    press(approval(page, "Share the account"), "Approve")
    expect(page.get_by_role("link", name="See all decisions")).to_be_visible()
    yield "a confirmation"


def forms(page, *buttons):
    for button in buttons:
        press(page, button)
        expect(page.get_by_role("dialog")).to_be_visible()
        yield button
        page.keyboard.press("Escape")
        expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_no_view_has_a_serious_violation(page, busy, theme):
    assert AXE, "axe-core is not installed"
    page.emulate_media(color_scheme=theme, reduced_motion="reduce")
    visit(page, busy)
    page.evaluate(AXE.read_text(encoding="utf-8"))
    found = [f"{place}: {violation}" for place in tour(page) for violation in page.evaluate(SERIOUS_VIOLATIONS)]
    assert not found, "\n".join(found)
