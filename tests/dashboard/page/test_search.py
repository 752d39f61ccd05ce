"""Searching the messages."""

from playwright.sync_api import expect

from . import scenes
from .parts import IN_CHROMIUM, PHONE, message, now_and_after_reload, visit

pytestmark = IN_CHROMIUM


def search_box(page):
    return page.get_by_role("searchbox", name="Search messages")


def test_a_thread_a_sender_a_phrase_and_an_id_are_found_and_highlighted(page, backend, mobile):
    refused = mobile.send("The coupon is refused", "--thread", "checkout", type="answer")["id"]
    backend.wait()
    backend.send("Refused is the coupon", "--thread", "prices", type="answer")
    mobile.send("The login works", "--thread", "login", type="answer")
    visit(page, backend)
    highlights = {
        "#checkout": ["checkout"],
        "mobile coupon": ["mobile", "coupon"],
        '"coupon is refused"': ["coupon is refused"],
        refused[:14]: [refused[:14]],
    }
    for query, marked in highlights.items():
        search_box(page).fill(query)
        expect(page.locator("#title")).to_have_text(f"Search: {query}")
        for _ in now_and_after_reload(page):
            expect(page.locator("#messages .body")).to_have_text(["The coupon is refused"])
            expect(page.locator("#messages mark")).to_contain_text(marked)
        assert [one["id"] for one in backend.json("log", "--search", query)["messages"]] == [refused]


def test_a_hit_on_line_300_is_in_sight_and_highlighted(page, backend, mobile):
    lines = [f"{number}: {'nothing of note, ' * 4}" for number in range(1, 400)]
    lines[299] = "NullPointerException in Cart"
    mobile.send("\n".join(lines), type="answer")
    visit(page, backend)
    search_box(page).fill("nullpointerexception")
    hit = message(page, "Found on line 300").locator("mark").first
    expect(hit).to_have_text("NullPointerException")
    expect(hit).to_be_in_viewport()


def test_escape_clears_a_search(page, backend):
    scenes.store_mail(backend, ["The coupon is refused", "The login works"], "checkout")
    visit(page, backend)
    search_box(page).fill("coupon")
    expect(page.locator("#messages .body")).to_have_text(["The coupon is refused"])
    page.keyboard.press("Escape")
    for _ in now_and_after_reload(page):
        expect(message(page, "The login works")).to_be_visible()
        expect(search_box(page)).to_have_value("")
        expect(page.locator("#messages mark")).to_have_count(0)


def test_on_a_phone_the_search_box_has_room_for_a_few_words(page, backend):
    page.set_viewport_size(PHONE)
    scenes.ask_user(backend, "Share the account")
    visit(page, backend)
    search_box(page).fill("mobile coupon")
    assert search_box(page).evaluate("box => box.scrollWidth <= box.clientWidth")
    assert search_box(page).bounding_box()["width"] >= PHONE["width"] / 3
