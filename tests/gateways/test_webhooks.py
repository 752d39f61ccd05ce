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
from tests.gateways.test_rpc import serve
from tests.support.projects import until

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


@pytest.mark.parametrize(
    ("signed", "seen", "verifies"),
    [
        ("https://a.test:8443/webhook/sms?x=:1", "https://a.test:8443/webhook/sms?x=:1", True),
        ("https://a.test/webhook/sms", "https://a.test:8443/webhook/sms", True),
        ("https://a.test:443/webhook/sms", "https://a.test/webhook/sms", True),
        ("http://[::1]:80/webhook/sms", "http://[::1]/webhook/sms", True),
        ("https://a.test:8443/webhook/sms", "https://a.test:9443/webhook/sms", False),
        ("https://b.test/webhook/sms", "https://a.test:443/webhook/sms", False),
    ],
)
def test_twilio_may_sign_with_or_without_the_port(signed, seen, verifies):
    signature = base64.b64encode(hmac.digest(b"token", f"{signed}BodyhiFrom+1555".encode(), "sha1")).decode()
    incoming = webhooks.from_twilio("token", seen, {"x-twilio-signature": signature}, b"Body=hi&From=%2B1555")
    assert (incoming is not None) == verifies


ISSUE = {"number": 7, "title": "Login fails", "body": "It says 500."}


def github_body(**fields):
    return json.dumps({"sender": {"login": "octocat"}, "repository": {"full_name": "acme/app"}, **fields}).encode()


def from_github(event, raw):
    return webhooks.from_json("secret", signed_as_github_does("secret", raw) | {"x-github-event": event}, raw)


@pytest.mark.parametrize(
    ("event", "fields", "topic", "said"),
    [
        ("issue_comment", {"issue": ISSUE, "comment": {"body": "Me too"}}, "acme/app#7", "Login fails\n\nMe too"),
        ("issue_comment", {"issue": ISSUE | {"pull_request": {}}, "comment": {}}, "acme/app#7", "Pull request #7"),
        ("issues", {"action": "opened", "issue": ISSUE}, "acme/app#7", "issues opened in acme/app, by octocat"),
        ("pull_request", {"pull_request": ISSUE | {"merged": True, "body": None}}, "acme/app#7", "It is merged."),
        ("pull_request_review", {"pull_request": ISSUE, "review": {"state": "approved"}}, "acme/app#7", "approved"),
        ("push", {"commits": [{"id": "a" * 40, "message": "Mend it\n\nWhy"}] * 21}, "acme/app", "Mend it\nand 1 more"),
        ("workflow_run", {"workflow_run": {"name": "CI", "conclusion": "failure"}}, "acme/app", "Conclusion: failure"),
        ("release", {"release": {"tag_name": "v2"}}, "acme/app", "Tag: v2"),
        ("new_kind", {"issue": 7, "comment": [], "commits": [None]}, "acme/app", "GitHub new_kind in acme/app"),
    ],
)
def test_a_github_event_is_put_into_words(event, fields, topic, said):
    incoming = from_github(event, github_body(**fields))
    assert (incoming.sender, incoming.topic) == ("octocat", topic)
    assert said in incoming.text


def test_github_may_send_its_json_in_a_form():
    raw = urlencode({"payload": github_body(issue=ISSUE, comment={"body": "1 + 1 & é"})}).encode()
    assert from_github("issue_comment", raw).text.endswith("1 + 1 & é")


def test_a_github_comment_reaches_the_agent_once_and_a_ping_never(fleet):
    fleet.add("triage")
    _, rpc = serve(fleet.project, "--webhook", "github=triage", env={"AGENT_BRIDGE_WEBHOOK_SECRET": "secret"})

    def post(event, raw, secret="secret"):
        signature = signed_as_github_does(secret, raw)["x-hub-signature-256"]
        return rpc.http(
            "/webhook/github", raw.decode(), f"X-Hub-Signature-256: {signature}", f"X-GitHub-Event: {event}"
        )

    comment = github_body(action="created", issue=ISSUE, comment={"body": "Me too"})
    assert post("ping", github_body(zen="Keep it simple.")) == (200, {"pong": True})
    assert [post("ping", b"{}", "wrong")[0], post("issue_comment", comment, "wrong")[0]] == [401, 401]
    assert [post("issue_comment", comment)[1]["duplicate"] for _ in "12"] == [False, True]
    until(lambda: fleet.statuses("triage") == ["done"])
    assert fleet.agents.runs("triage")[0].answer.endswith('Login fails\\n\\nMe too"')
    assert [session.key for session in fleet.agents.sessions()] == ["acme/app#7"]
