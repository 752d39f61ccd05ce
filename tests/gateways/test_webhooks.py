"""Checking a webhook's signature, and handing its text over. No server is needed."""

import base64
import hmac
import json
from contextlib import closing
from urllib.parse import urlencode

import pytest

from agent_bridge import BridgeError
from agent_bridge.api.shared_project import SharedProject
from agent_bridge.api.webhooks import Incoming
from agent_bridge.gateways.rpc import webhooks
from agent_bridge.system.context import Context

BODY = json.dumps({"from": "ana", "text": "hello"}).encode()


def signed_as_github_does(secret, raw):
    return {"x-hub-signature-256": "sha256=" + hmac.digest(secret.encode(), raw, "sha256").hex()}


@pytest.fixture
def peer(world, backend):
    with closing(SharedProject(Context(backend.path, world.env))) as project:
        yield project.open()


def test_twilios_published_example_verifies():
    form = {"CallSid": "CA1234567890ABCDE", "Caller": "+12349013030", "Digits": "1234"}
    raw = urlencode(form | {"From": "+12349013030", "To": "+18005551212"}).encode()
    url = "https://mycompany.com/myapp.php?foo=1&bar=2"
    headers = {"x-twilio-signature": "0/KCTR6DLpKmkAf8muzZqo1nDgQ="}
    assert webhooks.from_twilio("12345", url + "3", headers, raw) is None
    # The example is a phone call, so its signature passes and then its form has no text.
    with pytest.raises(BridgeError, match="needs a `text`"):
        webhooks.from_twilio("12345", url, headers, raw)


def test_a_json_text_with_no_id_is_known_by_its_signature():
    headers = signed_as_github_does("secret", BODY)
    incoming = webhooks.from_json("secret", headers, BODY)
    assert incoming == Incoming("hello", "ana", headers["x-hub-signature-256"].removeprefix("sha256="), 600_000)
    assert webhooks.from_json("another", headers, BODY) is None


def test_nothing_verifies_under_a_secret_that_is_not_set():
    assert webhooks.from_json("", signed_as_github_does("", BODY), BODY) is None
    signature = base64.b64encode(hmac.digest(b"", b"http://a.testBodyhiFromana", "sha1")).decode()
    assert webhooks.from_twilio("", "http://a.test", {"x-twilio-signature": signature}, b"Body=hi&From=ana") is None


def test_a_repeat_needs_the_same_webhook_sender_and_id(peer):
    text = Incoming("hello", "ana", "1")
    assert peer.webhooks.hand_over("sms", "mobile", text)
    assert not peer.webhooks.hand_over("sms", "mobile", text._replace(text="changed"))
    assert peer.webhooks.hand_over("chat", "mobile", text)
    assert peer.webhooks.hand_over("sms", "mobile", text._replace(sender="bo"))
    assert peer.webhooks.hand_over("sms", "mobile", text._replace(id="2"))


def test_a_secret_in_a_text_is_masked(peer, mobile):
    secret = "ghp_" + "aB3dE6gH9" * 4
    peer.webhooks.hand_over("sms", "mobile", Incoming(f"My token is {secret}", "ana", None))
    (body,) = mobile.wait().bodies
    assert "My token is" in body
    assert secret not in body
