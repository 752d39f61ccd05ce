"""The Cycle view."""

import json
from pathlib import Path

from playwright.sync_api import expect

from . import scenes
from .parts import IN_CHROMIUM, now_and_after_reload, press, visit

pytestmark = IN_CHROMIUM


def results(page, scenario):
    row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=scenario))
    return row.get_by_role("cell")


def test_the_grid_has_each_scenario_by_runner_with_bugs_and_agreements_beside_it(page, backend, mobile):
    visit(page, backend, "Cycle")
    scenes.cycle_on_two_platforms(backend, mobile)
    for _ in now_and_after_reload(page):
        expect(page.locator(".grid thead th")).to_contain_text(["Scenario", "Overall", "android", "ios"])
        expect(results(page, "Log in")).to_have_text(["pass", "pass", "pass"])
        expect(results(page, "Pay")).to_have_text(["fail", "pass", "fail"])
        expect(page.locator(".bugs").get_by_role("link")).to_have_text(["B1 Card is refused", "open"])
        expect(page.locator(".agreements").get_by_role("link")).to_have_text(["P1 Coupons", "agreed"])
    paying = scenes.row_with(json.loads(scenes.report(backend, "json"))["scenarios"], "id", "S2")
    assert [(run["platform"], run["status"]) for run in paying["runs"]] == [("android", "pass"), ("ios", "fail")]


def test_a_result_shows_its_build_and_client_in_the_grid_and_in_its_message(page, backend, mobile):
    ran = [{"scenario": "S1", "status": "pass"}, {"scenario": "S2", "status": "fail", "client": "<b>2.0</b>"}]
    mobile.api().send("test_progress", {"build": "7", "client": "1.9", "results": ran})
    visit(page, backend, "Cycle")
    expect(results(page, "S1").last.locator("small")).to_have_text(["build 7", "client 1.9"])
    expect(results(page, "S2").last.locator("small")).to_have_text(["build 7", "client <b>2.0</b>"])
    results(page, "S2").last.get_by_role("link").click()
    expect(page.locator(".found dt:text-is('Client') + dd")).to_have_text(["<b>2.0</b>", "1.9"])


def test_each_cell_leads_to_the_message_behind_it(page, backend, mobile):
    runs = scenes.cycle_on_two_platforms(backend, mobile)
    visit(page, backend, "Cycle")
    for position, behind in enumerate((runs["ios"], runs["android"], runs["ios"])):
        results(page, "Pay").nth(position).get_by_role("link").click()
        expect(page.locator(".found")).to_have_attribute("data-id", behind)
        expect(page.locator(".found")).to_be_in_viewport()
        page.go_back()


def test_the_downloaded_report_is_the_commands_in_each_format(page, backend, mobile):
    scenes.cycle_on_two_platforms(backend, mobile)
    visit(page, backend, "Cycle")
    expect(page.locator(".bugs")).to_contain_text("Card is refused")
    for label, ending in (("Markdown", ".md"), ("JSON", ".json"), ("JUnit", ".xml")):
        with page.expect_download() as download:
            press(page.get_by_role("group", name="Download the report"), label)
        assert download.value.suggested_filename.endswith(ending)
        text = download.value.path().read_text(encoding="utf-8")
        assert "Log in" in text
        assert text == scenes.report(backend, label.lower())


def test_results_that_a_kick_has_withheld_are_owned_up_to(page, backend, mobile):
    mobile.send('{"results": [{"scenario": "S1", "status": "blocked"}]}', type="test_progress")
    backend.api().send("test_scenarios", [{"id": "S9"}], thread="another")
    visit(page, backend, "Cycle")
    expect(page.locator(".grid")).to_contain_text("blocked")
    backend.run("kick", "mobile")
    words = "Not counted: 1 test message from mobile, unread at its kick"
    for _ in now_and_after_reload(page):
        expect(page.locator(".cycle")).to_contain_text(words)
    assert all(words in scenes.report(backend, form) for form in ("markdown", "json", "junit"))
    assert "Not counted" not in Path(backend.json("report", "--thread", "another")["path"]).read_text()
