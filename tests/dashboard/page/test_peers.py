"""The list of peers, and what the person does there."""

import shlex

from playwright.sync_api import expect

from . import scenes
from .parts import IN_CHROMIUM, now_and_after_reload, peer, press, submit, visit

pytestmark = IN_CHROMIUM


def test_a_pause_keeps_mail_from_waking_the_agent(page, backend, mobile):
    visit(page, backend)
    press(peer(page, "backend"), "Pause…")
    page.get_by_role("combobox", name="How long").select_option(label="For an hour")
    submit(page, "Pause")
    for _ in now_and_after_reload(page):
        expect(peer(page, "backend")).to_contain_text("Paused for")
    assert scenes.row_with(mobile.json("status")["peers"], "role", "backend")["presence"] == "paused"
    mobile.send("Which build?")
    assert backend.json("status")["unread"] == 1
    backend.wait(timeout=0, expect=2)


def test_unpausing_lets_the_kept_mail_wake_the_agent(page, backend, mobile):
    backend.run("pause")
    mobile.send("Which build?")
    visit(page, backend)
    press(peer(page, "backend"), "Unpause")
    for _ in now_and_after_reload(page):
        expect(peer(page, "backend").get_by_role("button")).to_have_text("Pause…")
    assert backend.wait().bodies == ["Which build?"]


def test_the_line_of_an_invitation_lets_a_peer_join(page, world, host):
    visit(page, host)
    press(page, "Invite…")
    page.get_by_role("textbox", name="Role").fill("frontend")
    press(page, "Make the invitation")
    invitation = page.get_by_role("dialog", name="The invitation")
    _, *arguments = shlex.split(invitation.get_by_text("agent-bridge connect").inner_text())
    press(invitation, "Text for a newcomer")
    # The prefix is there only in a checkout whose remote says where to install from.
    lines = [line.removeprefix("uvx --offline ") for line in invitation.inner_text().splitlines()]
    assert f'agent-bridge connect "{arguments[1]}/#{arguments[3]}"' in lines
    press(invitation, "Done")
    world.project("newcomer").run(*arguments)
    for _ in now_and_after_reload(page):
        expect(peer(page, "frontend")).to_be_visible()
    assert [one["role"] for one in host.json("status")["peers"]] == ["frontend"]


def test_a_kick_puts_out_only_the_peer_that_it_was_confirmed_for(page, backend, mobile, frontend):
    visit(page, backend)
    press(page, "Kick frontend…")
    submit(page, "Cancel")
    press(page, "Kick mobile…")
    submit(page, "Kick")
    for _ in now_and_after_reload(page):
        expect(peer(page, "mobile")).to_contain_text("Kicked")
    assert [one["role"] for one in backend.json("status")["peers"]] == ["frontend"]


def test_a_peer_that_is_not_the_host_is_offered_neither_invite_nor_kick(page, backend, mobile):
    visit(page, mobile)
    expect(page.locator("#peers").get_by_role("button")).to_have_text(["Pause…"])
