"""The Health view."""

import psutil
from playwright.sync_api import expect

from tests.support.projects import until
from tests.tasks.helpers import Clocked

from . import scenes
from .parts import IN_CHROMIUM, finding, health_cells, message, need, notice, now_and_after_reload, press, visit

pytestmark = IN_CHROMIUM


def verdict(page):
    return page.locator(".verdict").get_by_role("heading")


def conditions(project):
    return [one["condition"] for one in project.json("health")["findings"]]


def test_the_table_follows_a_peer_that_goes_silent_and_comes_back(page, backend, mobile):
    listener = mobile.listen()
    backend.run("coordinator", "start")
    visit(page, backend, "Health")
    state = health_cells(page, "mobile").first
    expect(health_cells(page, "mobile").nth(1)).to_have_text("Listening")
    listener.kill()
    for _ in now_and_after_reload(page):
        expect(state).to_have_text("not listening")
    assert scenes.row_with(backend.json("health")["peers"], "role", "mobile")["state"] == "not_listening"
    mobile.listen()
    expect(health_cells(page, "mobile").nth(1)).to_have_text("Listening")
    expect(state).not_to_have_text("not listening")


def test_check_now_has_the_coordinator_report_again(page, backend):
    backend.run("coordinator", "start")
    visit(page, backend, "Health")
    reported = page.locator(".verdict time")
    before = reported.get_attribute("datetime")
    press(page, "Check now")
    expect(notice(page)).to_contain_text("Checked just now: no alert.")
    for _ in now_and_after_reload(page):
        expect(reported).not_to_have_attribute("datetime", before)


def test_the_finding_links_to_the_task_that_is_blocked_now(page, backend, mobile):
    backend.run("coordinator", "start")
    first, second = (backend.api().tasks.create(title, to="mobile") for title in ("Task A", "Task B"))
    theirs = mobile.api().tasks
    visit(page, backend, "Health")
    links = finding(page, "Blocked").get_by_role("link")
    theirs.block(first.id)
    expect(links).to_have_text(["Task A"])
    theirs.block(second.id)
    theirs.unblock(first.id)
    for _ in now_and_after_reload(page):
        expect(links).to_have_text(["Task B"])
    assert second.id[:15] in scenes.row_with(backend.json("health")["findings"], "condition", "blocked")["text"]
    links.click()
    expect(page.get_by_role("heading", name="Task B")).to_be_visible()


def test_a_peer_that_joins_late_sees_the_open_alert(page, world, backend, mobile):
    backend.run("coordinator", "start")
    mobile.send("The bus is down.", type="answer")
    until(lambda: "reported_trouble" in conditions(backend))
    latecomer = world.join(backend, "frontend")
    visit(page, latecomer, "Health")
    for _ in now_and_after_reload(page):
        expect(finding(page, "Reported trouble")).to_contain_text('mobile wrote "bus is down"')
    assert "reported_trouble" in conditions(latecomer)


def test_with_the_coordinator_dead_the_bridge_is_not_being_checked(page, backend):
    pid = backend.json("coordinator", "start")["pid"]
    visit(page, backend, "Health")
    expect(verdict(page)).to_have_text("All is well")
    psutil.Process(pid).kill()
    for _ in now_and_after_reload(page):
        expect(verdict(page)).to_have_text("Not being checked")
        expect(page.locator(".verdict")).to_contain_text("The coordinator has gone silent")
    assert backend.json("status")["coordinator"] == "silent"
    assert conditions(backend) == ["coordinator_silent"]


def test_with_the_relay_dead_the_bridge_is_not_being_checked(page, backend):
    backend.run("coordinator", "start")
    visit(page, backend, "Health")
    expect(verdict(page)).to_have_text("All is well")
    backend.kill_relay()
    expect(verdict(page)).to_have_text("Not being checked")
    page.reload()
    expect(page.locator("#link")).to_have_text("Relay unreachable")
    expect(verdict(page)).to_have_text("Not being checked")
    assert not backend.json("status")["reachable"]


def test_a_question_about_a_fallback_font_is_no_alert(page, backend, mobile, frontend):
    backend.run("coordinator", "start")
    visit(page, backend, "Health")
    frontend.send("Should I add a fallback font?", "--to", "backend")
    # The coordinator reads in order, so the alert for this one shows that it has read the question.
    mobile.send("The bus is down.", "--to", "backend", type="answer")
    for _ in now_and_after_reload(page):
        expect(finding(page, "Reported trouble")).to_contain_text(['mobile wrote "bus is down"'])
        expect(finding(page, "Reported trouble")).to_have_count(1)
    assert conditions(backend) == ["reported_trouble"]


def test_a_dismissed_alert_leaves_needs_you_and_is_marked_in_health(page, backend, mobile):
    backend.run("coordinator", "start")
    mobile.send("The bus is down.", type="answer")
    visit(page, backend, "Health")
    expect(need(page, "Alert")).to_have_count(1)
    press(finding(page, "Reported trouble"), "Dismiss")
    for _ in now_and_after_reload(page):
        expect(finding(page, "Reported trouble")).to_contain_text("dismissed")
        expect(need(page, "Alert")).to_have_count(0)
    assert "alert reported_trouble (dismissed)" in backend.run("health").out


def test_a_finding_and_its_notice_link_to_the_message_that_they_name(page, backend, mobile):
    backend.run("coordinator", "start")
    sent = mobile.send("The bus is down.", type="answer")["id"]
    visit(page, backend, "Health")
    finding(page, "Reported trouble").get_by_role("link", name="The bus is down.").click()
    expect(page.locator(".found")).to_have_attribute("data-id", sent)
    expect(message(page, "mobile wrote").get_by_role("link", name="The bus is down.")).to_be_visible()


def test_a_threads_preview_has_titles_in_a_notice_and_a_peers_words_as_written(page, backend, mobile):
    coordinator = Clocked(backend)
    task = backend.api().tasks.create("Renew <b>it</b>", to="mobile", thread="chores")
    mobile.api().tasks.block(task.id, "No key")
    mobile.send(f"See {task.id}", "--to", "backend", "--thread", "talk", type="answer")
    coordinator.work()
    visit(page, backend)
    previews = page.locator("#threads small.grow")
    expect(previews.filter(has_text="coordinator: ")).to_have_text("coordinator: Blocked: Renew <b>it</b>.")
    expect(previews.filter(has_text="mobile: Renew")).to_have_text("mobile: Renew <b>it</b> (blocked) why: No key")
    expect(previews.filter(has_text="mobile: See")).to_have_text(f"mobile: See {task.id}")
