"""The Board view, and one task in full."""

import re

from playwright.sync_api import expect

from agent_bridge.system import clock
from tests.tasks.helpers import HOUR, Clocked

from . import scenes
from .parts import (
    IN_CHROMIUM,
    column,
    is_clipped,
    now_and_after_reload,
    open_task,
    press,
    submit,
    ticket,
    visit,
)

pytestmark = IN_CHROMIUM


def panel(page):
    return page.locator(".task-panel")


def steps(page):
    return panel(page).locator(".history li")


def only_task(project):
    (task,) = project.json("task", "list")["tasks"]
    return task


def test_a_task_is_created_for_a_peer(page, backend, mobile):
    visit(page, backend, "Board")
    press(page, "New task…")
    form = page.get_by_role("dialog")
    form.get_by_role("textbox", name="Title").fill("Retest the login")
    form.get_by_role("textbox", name="Description").fill("On a tablet.")
    form.get_by_role("combobox", name="Assign to").select_option(label="mobile")
    form.get_by_role("combobox", name="Priority").select_option("high")
    form.get_by_role("textbox", name="Due in").fill("4h")
    submit(page, "Create")
    for _ in now_and_after_reload(page):
        expect(column(page, "in_transit").locator(".ticket")).to_contain_text(["Retest the loginhighmobile"])
    task = only_task(mobile)
    assert (task["body"], task["assignee_role"], task["priority"]) == ("On a tablet.", "mobile", "high")
    assert task["due"]


def test_a_form_that_is_refused_says_why_and_keeps_what_was_typed(page, backend):
    visit(page, backend, "Board")
    press(page, "New task…")
    form = page.get_by_role("dialog")
    form.get_by_role("textbox", name="Title").fill("Retest the login")
    form.get_by_role("textbox", name="Due in").fill("soon")
    press(form, "Create")
    expect(form.get_by_role("alert")).to_contain_text("A time is a number and a unit.")
    expect(form.get_by_role("textbox", name="Title")).to_have_value("Retest the login")
    assert backend.json("task", "list")["tasks"] == []


def test_a_task_is_assigned_and_the_step_says_to_whom(page, backend, mobile):
    backend.api().tasks.create("Retest the login")
    visit(page, backend, "Board")
    open_task(page, "Retest the login")
    press(panel(page), "Assign…")
    page.get_by_role("combobox", name="Assign to").select_option(label="mobile")
    submit(page, "Assign")
    for _ in now_and_after_reload(page):
        expect(steps(page).last).to_contain_text("Assigned to mobile by backend")
    assert only_task(mobile)["assignee_role"] == "mobile"


def test_a_task_is_unblocked(page, backend, mobile):
    task = backend.api().tasks.create("Retest the login", to="mobile")
    mobile.api().tasks.block(task.id, "No device")
    visit(page, backend, "Board")
    open_task(page, "Retest the login")
    press(panel(page), "Unblock…")
    page.get_by_role("textbox", name="What has changed").fill("One has come")
    submit(page, "Unblock")
    for _ in now_and_after_reload(page):
        expect(steps(page).last).to_have_text(re.compile("^Unblocked by backend.*One has come$"))
        expect(panel(page).locator(".pill").first).to_have_text("in transit")
    assert only_task(mobile)["state"] == "in_transit"


def test_a_task_is_cancelled(page, backend, mobile):
    backend.api().tasks.create("Retest the login", to="mobile")
    visit(page, backend, "Board")
    open_task(page, "Retest the login")
    press(panel(page), "Cancel task…")
    page.get_by_role("textbox", name="Reason").fill("Not needed")
    submit(page, "Cancel the task")
    for _ in now_and_after_reload(page):
        expect(panel(page).locator(".pill").first).to_have_text("cancelled")
    task = only_task(mobile)
    assert (task["state"], task["note"]) == ("cancelled", "Not needed")


def test_a_missed_deadline_is_overdue_in_words_on_the_card_and_in_the_history(page, backend, mobile):
    coordinator = Clocked(backend)
    tasks = backend.api().tasks
    tasks.create("Retest the login", to="mobile", priority="high")
    tasks.create("Tidy the fixtures", to="mobile", priority="low")
    coordinator.work(clock.now_ms() + HOUR)
    visit(page, backend, "Board")
    for _ in now_and_after_reload(page):
        expect(ticket(page, "Retest the login")).to_contain_text("Overdue: not acknowledged in time")
        expect(ticket(page, "Tidy the fixtures")).not_to_contain_text("Overdue")
    open_task(page, "Retest the login")
    expect(steps(page).last).to_contain_text("Overdue: not acknowledged in time")
    expect(panel(page)).not_to_contain_text("breach")
    assert "not acknowledged in time" in backend.run("task", "list").out


def test_a_long_body_a_long_result_and_thirty_steps_are_shown_whole(page, backend, mobile):
    body = "Check a screen. " * 200 + "End of the body."
    result = "A screen is fine. " * 200 + "End of the result."
    task = backend.api().tasks.create("Retest the login", body, to="mobile")
    theirs = mobile.api().tasks
    theirs.ack(task.id)
    theirs.start(task.id)
    for number in range(26):
        theirs.comment(task.id, f"Screen {number} is done")
    theirs.complete(task.id, result)
    visit(page, backend, "Board")
    open_task(page, "Retest the login")
    for _ in now_and_after_reload(page):
        expect(steps(page)).to_have_count(30)
        expect(steps(page).first).to_contain_text("Created for mobile by backend")
        expect(panel(page).get_by_text(body, exact=True)).to_be_visible()
        expect(panel(page).locator(".result")).to_have_text(result)
    assert len(only_task(backend)["history"]) == 30


def test_all_of_49_tasks_in_one_column_are_reached(page, backend):
    tasks = backend.api().tasks
    titles = {tasks.create(f"Chore {number}").title for number in range(49)}
    visit(page, backend, "Board")
    waiting = column(page, "initiated")
    waiting.get_by_role("button", name="Show more").click()
    expect(waiting.locator(".ticket")).to_have_count(49)
    assert set(waiting.get_by_role("link").all_inner_texts()) == titles


def test_a_card_shows_its_id_and_links_to_the_task_that_it_waits_for(page, backend):
    tasks = backend.api().tasks
    first = tasks.create("Seed the data")
    tasks.create("Retest the login", after=[first.id])
    visit(page, backend, "Board")
    shown_id = ticket(page, "Seed the data").locator(".id").inner_text()
    assert backend.json("task", "show", shown_id)["id"] == first.id
    waiting = ticket(page, "Retest the login")
    expect(waiting).to_contain_text("Waits for Seed the data")
    waiting.get_by_role("link", name="Seed the data").click()
    expect(panel(page).get_by_role("heading", name="Seed the data")).to_be_visible()


def test_a_closed_task_fits_in_1280_pixels_as_a_card_and_when_opened(page, backend, mobile):
    page.set_viewport_size({"width": 1280, "height": 2000})
    titles = {state: title for title, state in scenes.task_in_each_state(backend, mobile).items()}
    visit(page, backend, "Board")
    expect(column(page, "closed").locator(".ticket")).to_be_in_viewport(ratio=1)
    open_task(page, titles["closed"])
    expect(panel(page)).to_be_in_viewport(ratio=1)
    assert not is_clipped(panel(page))
