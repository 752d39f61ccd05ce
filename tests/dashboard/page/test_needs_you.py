"""The "Needs you" list, and the browser's notifications of it."""

import pytest
from playwright.sync_api import expect

from tests.support.conversations import joined

from . import scenes
from .parts import (
    IN_CHROMIUM,
    PHONE,
    approval,
    is_clipped,
    message,
    need,
    needs_you,
    notice,
    now_and_after_reload,
    press,
    visit,
)

pytestmark = IN_CHROMIUM

# Playwright makes every page believe that it has the focus, and has no way to see a notification.
IN_THE_BACKGROUND = """
    document.hasFocus = () => false;
    window.notified = [];
    window.Notification = class extends Notification {
        constructor(title, options) {
            super(title, options);
            notified.push(`${title}: ${options.body}`);
        }
    };
"""
# Nor can it reach the browser's prompt. This one stays open until `answer` is called, and the browser then decides.
WITH_A_PROMPT = """
    window.prompts = 0;
    const request = Notification.requestPermission.bind(Notification);
    Notification.requestPermission = () => {
        prompts += 1;
        return new Promise((resolve) => (window.answer = resolve)).then(() => request());
    };
"""


@pytest.mark.parametrize(("button", "decision"), [("Approve", "approved"), ("Decline", "declined")])
def test_a_decision_is_confirmed_and_marks_the_message_that_asked(page, backend, mobile, button, decision):
    asked = scenes.read_question(mobile, backend, "May I have the QA account?")
    scenes.ask_user(backend, "Share the account", "--for", asked)
    visit(page, backend)
    expect(message(page, "QA account")).to_contain_text("Waits for your approval")
    press(approval(page, "Share the account"), button)
    words = f"{decision.capitalize()} in the dashboard"
    expect(notice(page)).to_contain_text(f"{words}: Share the account")
    for _ in now_and_after_reload(page):
        expect(message(page, "QA account")).to_contain_text(words)
        expect(approval(page, "Share the account")).to_have_count(0)
    assert scenes.approvals(backend) == {"Share the account": (decision, "dashboard")}


def test_a_decline_just_after_a_yes_in_the_chat_says_that_the_yes_stands(page, backend, mobile):
    asked = scenes.read_question(mobile, backend, "May I have the QA account?")
    pending = scenes.ask_user(backend, "Share the account", "--for", asked)
    visit(page, backend)

    def let_the_chat_be_first(route):
        backend.run("approval", "resolve", pending, "--approve")
        route.continue_()

    page.route("**/api/decide", let_the_chat_be_first)
    press(approval(page, "Share the account"), "Decline")
    expect(notice(page)).to_contain_text("Not declined. Share the account was already approved")
    for _ in now_and_after_reload(page):
        expect(message(page, "QA account")).to_contain_text("Approved in the chat")
    assert scenes.approvals(backend) == {"Share the account": ("approved", "chat")}


def test_nothing_is_hidden_of_four_approvals_with_seven_steps_each(page, backend, mobile):
    for number in range(1, 5):
        steps = "\n".join(f"Step {step} of job {number}: {'go on and ' * 25}stop." for step in range(1, 8))
        scenes.ask_user(backend, f"Job {number}", "--for", scenes.read_question(mobile, backend, steps))
    visit(page, backend)
    for size in ({"width": 1280, "height": 720}, PHONE):
        page.set_viewport_size(size)
        for number in range(1, 5):
            card = approval(page, f"Job {number}")
            steps = card.get_by_text(f"Step 7 of job {number}")
            expect(steps).to_be_visible()
            assert not is_clipped(steps)
            assert not is_clipped(card.get_by_role("button", name="Decline"))
    press(approval(page, "Job 4"), "Approve")
    expect(approval(page, "Job 4")).to_have_count(0)
    assert scenes.approvals(backend)["Job 4"] == ("approved", "dashboard")


def test_an_approval_shows_the_end_of_a_message_that_is_too_long_for_a_card(page, backend, mobile):
    asked = scenes.read_question(mobile, backend, "Tidy a file.\n" * 1200 + "Then drop the table.")
    scenes.ask_user(backend, "Tidy up", "--for", asked)
    visit(page, backend)
    end = approval(page, "Tidy up").get_by_text("Then drop the table.")
    expect(end).to_be_visible()
    assert not is_clipped(end)


def test_a_paused_thread_is_listed_until_it_is_resumed(page, backend):
    scenes.pause_thread(backend, "chatter")
    visit(page, backend)
    expect(need(page, "Paused thread")).to_contain_text("#chatter")
    assert backend.json("status")["paused"] == ["chatter"]
    press(need(page, "Paused thread"), "Resume")
    for _ in now_and_after_reload(page):
        expect(need(page, "Paused thread")).to_have_count(0)
    assert backend.json("status")["paused"] == []


def test_an_agent_at_a_prompt_is_listed_until_it_goes_on(page, backend):
    conversation = joined(backend)
    conversation.event("PermissionRequest")
    visit(page, backend)
    for _ in now_and_after_reload(page):
        expect(need(page, "Your agent")).to_contain_text("Your agent is at a prompt")
    assert backend.json("status")["presence_reason"] == "prompt"
    conversation.event("Stop")
    expect(need(page, "Your agent")).to_have_count(0)


def test_an_unanswered_request_in_either_direction_is_listed_until_it_is_answered(page, backend, mobile):
    ours = scenes.read_question(backend, mobile, "Which build?", "--thread", "builds")
    scenes.read_question(mobile, backend, "Which server?", "--thread", "servers")
    scenes.let_replies_fall_due(backend)
    visit(page, backend)
    owed = "Your agent has not answered mobile's question Which server?"
    awaited = "mobile has not answered your agent's question Which build?"
    for _ in now_and_after_reload(page):
        expect(need(page, "Unanswered")).to_contain_text([owed, awaited])
    status = backend.json("status")
    assert [request["overdue"] for request in status["owed"] + status["awaited"]] == [True, True]
    mobile.send("Build 7", "--reply-to", ours, type="answer")
    expect(need(page, "Unanswered")).to_have_count(1)
    expect(need(page, "Unanswered")).to_contain_text(owed)


def test_an_overdue_task_is_listed_by_its_title_and_leads_to_the_task(page, backend, mobile):
    scenes.overdue_task(backend, "Renew the certificate", to="mobile")
    visit(page, backend)
    for _ in now_and_after_reload(page):
        expect(need(page, "Overdue task")).to_contain_text("past its due time. It is with mobile.")
    need(page, "Overdue task").get_by_role("link", name="Renew the certificate").click()
    expect(page.locator(".task-panel")).to_contain_text("Overdue: past its due time")


def test_an_alert_is_listed_until_it_is_dismissed(page, backend, mobile):
    backend.send("Which build?")
    visit(page, backend)
    expect(need(page, "Alert")).to_contain_text("mobile: offline, and owes a reply to")
    press(need(page, "Alert"), "Dismiss")
    for _ in now_and_after_reload(page):
        expect(needs_you(page)).to_be_hidden()
    assert "alert held_up (dismissed)" in backend.run("health").out


def test_a_new_need_is_notified_once_and_without_its_words(page, backend):
    page.context.grant_permissions(["notifications"])
    page.add_init_script(IN_THE_BACKGROUND)
    visit(page, backend)
    scenes.ask_user(backend, "Share the account")
    expect(approval(page, "Share the account")).to_be_visible()
    scenes.pause_thread(backend, "chatter")
    expect(need(page, "Paused thread")).to_be_visible()
    assert page.evaluate("notified") == ["agent-bridge needs you: Approval", "agent-bridge needs you: Paused thread"]


def test_nothing_is_notified_until_the_person_asks_for_it_and_allows_it(page, backend):
    page.add_init_script(IN_THE_BACKGROUND + WITH_A_PROMPT)
    visit(page, backend)
    scenes.ask_user(backend, "Share the account")
    expect(approval(page, "Share the account")).to_be_visible()
    assert page.evaluate("[notified, prompts]") == [[], 0]
    press(page, "Notify me when I am needed")
    assert page.evaluate("prompts") == 1
    page.context.grant_permissions(["notifications"])
    page.evaluate("answer()")
    expect(page.locator("#notifications")).to_have_text("Your browser notifies you when you are needed.")
    scenes.pause_thread(backend, "chatter")
    expect(need(page, "Paused thread")).to_be_visible()
    assert page.evaluate("notified") == ["agent-bridge needs you: Paused thread"]
