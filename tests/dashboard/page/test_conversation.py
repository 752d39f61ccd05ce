"""The messages, their marks, and the note box."""

import re

from playwright.sync_api import expect

from . import scenes
from .parts import IN_CHROMIUM, message, notice, now_and_after_reload, press, reload, visit

pytestmark = IN_CHROMIUM


def note_box(page):
    return page.get_by_role("textbox", name="Note to your agent")


def thread(page, name):
    return page.locator("#threads").get_by_role("link", name=f"#{name}")


def test_all_of_230_messages_turn_to_read(page, backend, mobile):
    with backend.api() as bridge:
        for number in range(230):
            bridge.send("answer", f"Result {number}")
    visit(page, backend)
    marks = page.locator("#messages [data-direction=out] .mark")
    for shown in range(40, 230, 40):
        expect(marks).to_have_count(shown)
        press(page, "Show earlier messages")
    expect(marks).to_have_text(["Sent"] * 230)
    with mobile.api() as bridge:
        while bridge.inbox():
            bridge.wait(30)
    expect(marks).to_have_text(["Read"] * 230)
    reload(page)
    expect(marks).to_have_text(["Read"] * 40)
    assert [one["state"] for one in backend.json("log", "--n", 230)["messages"]] == ["read"] * 230


def test_a_folded_body_unfolds_to_its_end(page, backend, mobile):
    mobile.send("A line of the log.\n" * 100 + "The last line.")
    visit(page, backend)
    card = message(page, "A line of the log.")
    body = card.get_by_text("The last line.")
    hidden_pixels = "body => body.scrollHeight - body.clientHeight"
    assert body.evaluate(hidden_pixels) > 0
    press(card, "Show the rest")
    assert body.evaluate(hidden_pixels) == 0


def test_the_end_of_a_body_that_is_too_long_for_a_card_is_reached(page, backend, mobile):
    mobile.send("A line of the log.\n" * 1000 + "The last line.")
    visit(page, backend)
    card = message(page, "A line of the log.")
    press(card, "Cut short. Show all")
    expect(card).to_contain_text("The last line.")


def test_a_card_shows_an_id_that_a_command_accepts(page, backend, mobile):
    asked = scenes.read_question(mobile, backend, "Which build?")
    visit(page, backend)
    shown = message(page, "Which build?").locator(".message-id").inner_text()
    backend.send("Build 7", "--reply-to", shown, type="answer")
    assert mobile.wait().mail[0]["reply_to"] == asked


def test_a_thread_that_is_clicked_offline_shows_none_of_the_last_ones_messages(page, backend, mobile):
    mobile.send("About the login", "--thread", "login")
    mobile.send("About the cart", "--thread", "cart")
    visit(page, backend)
    thread(page, "login").click()
    bodies = page.locator("#messages .body")
    expect(bodies).to_have_text(["About the login"])
    scenes.kill_dashboard(backend)
    expect(page.locator("#link")).to_have_text("Disconnected")
    thread(page, "cart").click()
    expect(page.get_by_role("heading", name="Not loaded")).to_be_visible()
    expect(bodies).to_have_count(0)
    backend.run("dashboard")
    expect(bodies).to_have_text(["About the cart"])


def test_a_retracted_message_is_marked_in_its_threads_preview(page, backend, mobile):
    sent = mobile.send("Drop the table", "--thread", "cleanup")["id"]
    visit(page, backend)
    expect(thread(page, "cleanup")).to_contain_text("mobile: Drop the table")
    mobile.run("retract", sent)
    for _ in now_and_after_reload(page):
        expect(thread(page, "cleanup")).to_contain_text("mobile: (retracted) Drop the table")


def test_marks_are_explained_in_visible_words(page, backend, mobile, frontend):
    mobile.run("retract", mobile.send("Taken back", "--to", "backend")["id"])
    mobile.send("Between the apps", "--to", "frontend")
    backend.send("For both", "--to", "*")
    frontend.wait()
    visit(page, backend)
    expect(message(page, "Taken back").get_by_text("Its sender took it back")).to_be_visible()
    expect(message(page, "Between the apps").get_by_text("not shown to your agent")).to_be_visible()
    expect(message(page, "For both").get_by_text("frontend: read")).to_be_visible()
    assert page.locator("#messages [title]:not(time), #threads [title]:not(time)").count() == 0


def test_a_draft_outlasts_a_reload_until_it_is_sent(page, backend):
    visit(page, backend)
    note_box(page).fill("Phones only.")
    reload(page)
    expect(note_box(page)).to_have_value("Phones only.")
    press(page, "Send note")
    for _ in now_and_after_reload(page):
        expect(message(page, "Phones only.")).to_be_visible()
        expect(note_box(page)).to_have_value("")
    assert [one["body"] for one in backend.wait().json["messages"]] == ["Phones only."]


def test_sending_a_note_from_the_board_stays_on_the_board(page, backend):
    visit(page, backend, "Board")
    note_box(page).fill("Phones only.")
    press(page, "Send note")
    expect(notice(page)).to_contain_text("Your note is saved")
    expect(page.locator("#title")).to_have_text("Board")
    assert [one["body"] for one in backend.wait().json["messages"]] == ["Phones only."]


def test_not_sent_ends_with_the_outage(page, backend):
    visit(page, backend)
    scenes.kill_dashboard(backend)
    expect(page.locator("#link")).to_have_text("Disconnected")
    note_box(page).fill("Phones only.")
    press(page, "Send note")
    complaint = page.get_by_text(re.compile("^Not sent"))
    expect(complaint).to_be_visible()
    backend.run("dashboard")
    expect(complaint).to_have_count(0)
    expect(note_box(page)).to_have_value("Phones only.")


def test_the_summary_is_two_tab_stops_away_however_many_messages_there_are(page, backend):
    scenes.store_mail(backend, [f"Result {number}" for number in range(40)], "long")
    visit(page, backend)
    expect(message(page, "Result 39")).to_be_visible()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("complementary", name="Summary")).to_be_focused()


def test_the_demo_plays_once_its_page_is_open_and_the_page_says_that_it_is_a_demo(page, world):
    demo = world.project("anywhere").start("demo", "--dashboard")
    try:
        lines = (line.decode() for line in demo.stdout)
        url = next(found[0] for line in lines if (found := re.search(r"http\S+\?t=\w+", line)))
        assert "The demo starts when that page is open" in next(lines)
        page.goto(url)
        for _ in now_and_after_reload(page):
            expect(page.get_by_text("This is a demo. Both agents are scripted")).to_be_visible()
        expect(page.locator("#messages .from-peer").first).to_be_visible()
    finally:
        # If it were killed, its relay would stay.
        demo.terminate()
        demo.finish(expect=None)
