"""The secret guard searches the options of a request or a reply, each by itself."""

from contextlib import closing

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents.hub.requester import Requester
from agent_bridge.client.guards.screening import Outgoing
from agent_bridge.protocol.message import Content

TOKEN = "ghp_" + "aB3dE6gH9" * 4


@pytest.fixture
def mailbox(host):
    with closing(host.mailbox) as mailbox:
        yield mailbox


def with_options(**options):
    return Outgoing(Content("answer", "fine", 0, options=options), [])


def test_a_run_id_that_ends_like_a_passwords_name_does_not_cost_the_answer(mailbox):
    queued = mailbox.queue(with_options(run="run_9m4j23wpwd", session="ses_mbmkknywqs"))
    assert mailbox.journal.messages.get(queued)


def test_a_caller_whose_id_ends_like_a_passwords_name_does_not_cost_the_request(mailbox):
    callers = ["peer_dkrrstyv24tf6dcr8bt4s228pw", "peer_g33a5gzd0e5xqa2kfvk8cp31es"]
    assert mailbox.journal.messages.get(mailbox.queue(with_options(callers=callers)))


def test_a_key_that_is_named_like_a_password_does_not_make_the_model_one(mailbox):
    request = Requester(mailbox).prepare("x", 1, key="db_password", model="qwen3x72b0k9")
    assert request.options.key == "db_password"


@pytest.mark.parametrize("options", [{"key": TOKEN}, {"model": TOKEN}, {"metadata": {"password": "x7Kq93mZp1vB"}}])
def test_a_secret_in_any_option_is_refused_by_the_hub_and_by_the_outbox(mailbox, options):
    with pytest.raises(BridgeError) as by_hub:
        Requester(mailbox).prepare("x", 1, **options)
    with pytest.raises(BridgeError) as by_outbox:
        mailbox.queue(with_options(**options))
    assert by_hub.value.code == by_outbox.value.code == "secret"
