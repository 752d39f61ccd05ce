"""What a command tells an agent to do next, and what reading that costs."""

import pytest

from tests.support.projects import until

HELLO = 'agent-bridge send --type hello --new-thread --to "*" --body JSON'


@pytest.mark.parametrize("flags", [(), ("--settle", 0, "--timeout", 600)])
def test_one_message_costs_at_most_100_characters_beyond_its_body(backend, frontend, flags):
    backend.api().send("test_scenarios", "text", to="frontend", thread="checkout-with-coupons-v2")
    first = frontend.run("wait", *flags).out
    asked = backend.send("Done?", "--thread", "checkout-with-coupons-v2", "--to", "frontend")["id"]
    backend.send("Hurry", "--to", "frontend")
    backend.mailbox.journal.inbox.mark_read(message.id for message in backend.api().inbox())
    frontend.api().log()
    frontend.send("text", "--reply-to", asked, type="test_progress")
    reply = backend.run("wait", *flags).out
    assert "#checkout-with-coupons-v2" in first and f" re {asked[:14]} crossed" in reply
    assert max(len(first), len(reply)) - len("text") <= 100


def test_the_first_step_is_the_profile_and_the_hello_and_then_it_is_listening(world):
    backend, mobile = world.project("backend"), world.project("mobile")
    hosted = backend.run("host", "--local", "--role", "backend", "--port", 0).out.splitlines()
    assert hosted[-1] == f"next: read your playbook, write .agent-bridge/profile.md, and then: {HELLO}"
    (mobile.path / ".claude").mkdir()
    (mobile.path / ".claude" / "agent-bridge-profile.md").write_text("# Mobile")
    joined = mobile.run(*hosted[2].split()[1:], "--role", "mobile").out
    assert joined.endswith(f"read .claude/agent-bridge-profile.md, and then: {HELLO}\n")
    hello = backend.run("send", "--type", "hello")
    assert hello.err == "" and hello.out.endswith("next: agent-bridge wait\n")
    assert backend.run("host", "--local").out.endswith("next: agent-bridge wait\n")


def test_an_agent_that_waits_in_the_foreground_is_not_warned_at_every_send(backend, mobile):
    assert ["no listener running" in str(mobile.send(f"{n}?")["warnings"]) for n in range(2)] == [True, False]
    backend.wait()
    sent = backend.send("Yes", type="answer")
    assert sent["warnings"] == [] and sent["next"] == "agent-bridge wait"


def test_one_call_replies_and_listens_again(backend, mobile):
    asked = backend.send("Which build?")["id"]
    mobile.wait()
    replying = mobile.start("send", "--type", "answer", "--reply-to", asked, "--body", "41", "--wait", "--timeout", 60)
    assert backend.wait().bodies == ["41"]
    until(mobile.is_heard)
    backend.send("And the OS?")
    result = replying.finish()
    assert result.err == "" and result.out.startswith("sent msg_") and '"And the OS?"' in result.out
    assert result.out.endswith("next: agent-bridge wait --timeout 60\n")


def test_it_does_not_listen_after_a_refusal_or_the_cycles_end_and_does_in_an_outage(backend, mobile):
    mobile.run("send", "--type", "answer", "--to", "nobody", "--wait", expect=1)
    assert mobile.fails("send", "--type", "answer", "--wait", expect=64)["code"] == "usage"
    backend.send("Ran S1", "--thread", "t", type="test_progress")
    backend.send("Done", type="final_report")
    mobile.wait()
    assert mobile.run("send", "--type", "final_report", "--body", "Done", "--wait", "--timeout", 1).out.endswith(
        "report\n"
    )
    backend.kill_relay()
    offline = mobile.run("send", "--type", "question", "--body", "One more", "--wait", "--timeout", 0, expect=None)
    assert "is saved and will go by itself" in offline.err and offline.err.count("unreachable") == 2
