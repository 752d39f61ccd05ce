"""Reading a webhook's request: checking its signature, and finding the text and the sender in it."""

import base64
import hmac
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote_to_bytes

from agent_bridge.api.webhooks import SENDER_CHARACTERS, Incoming, is_http_url
from agent_bridge.gateways.auth import is_same_secret
from agent_bridge.protocol import body, limits, names
from agent_bridge.protocol.errors import BridgeError, malformed
from agent_bridge.system import clock
from agent_bridge.system.context import Context

from . import github

_TWILIO_SECRET = "TWILIO_AUTH_TOKEN"
_JSON_SECRET = "AGENT_BRIDGE_WEBHOOK_SECRET"
_TIMED_SIGNATURE = re.compile(r"t=(?P<seconds>[0-9]{1,12}),v1=(?P<signature>\w+)")
_URL = re.compile(r"(?P<origin>https?://[^/]*?)(?P<port>:[0-9]+)?(?P<rest>/.*)", re.IGNORECASE | re.DOTALL)
_EVENT_NAME = re.compile(r"[a-z0-9_]{1,60}")
_FORM_FIELD = b"payload="

# Providers name their fields differently. Of each list, the first that has a value is taken.
_TEXT_FIELDS = ("Body", "text", "body", "message")
_SENDER_FIELDS = ("From", "from", "sender", "phone")
_ID_FIELDS = ("MessageSid", "SmsSid", "id", "messageId")


class WebhookSettings(NamedTuple):
    """The webhooks that a server takes. By default there are none."""

    agents: Mapping[str, str] = {}
    """The role that each webhook's texts go to, by the webhook's name."""
    public_url: str | None = None
    twilio_secret: str = ""
    json_secret: str = ""


def settings_from(context: Context, pairs: Sequence[str], public_url: str | None) -> WebhookSettings:
    """Return the settings that `--webhook`, `--public-url` and the environment give. Raises if they are wrong."""
    if not all("=" in pair for pair in pairs):
        raise BridgeError("usage", "--webhook takes NAME=AGENT.", "Such as --webhook sms=helper.")
    if public_url and not is_http_url(public_url):
        fix = "Give the one that the sender posts to, without its path."
        raise BridgeError("usage", "--public-url is not a URL.", fix)
    twilio_secret = context.env.get(_TWILIO_SECRET, "")
    json_secret = context.env.get(_JSON_SECRET, "")
    if pairs and not (twilio_secret or json_secret):
        fix = f"Set {_TWILIO_SECRET} or {_JSON_SECRET}."
        raise BridgeError("no_secret", "A webhook needs a secret to check signatures.", fix)
    agents = {}
    for pair in pairs:
        typed_name, _, agent = pair.partition("=")
        name = names.slug(typed_name, "name")
        agents[name] = names.slug(agent, "role")
    return WebhookSettings(agents, public_url, twilio_secret, json_secret)


def from_twilio(secret: str, url: str, headers: Mapping[str, str], raw: bytes) -> Incoming | None:
    """Return the text in Twilio's form, or None unless the form is signed with the secret.

    As Twilio defines it, the signature is the HMAC-SHA1 of the URL and the sorted fields.
    """
    if not secret:
        return None
    fields = parse_qsl(raw.decode(errors="replace"), keep_blank_values=True)
    joined = "".join(name + value for name, value in sorted(set(fields)))
    for spelling in _with_and_without_port(url):
        digest = hmac.digest(os.fsencode(secret), (spelling + joined).encode(errors="replace"), "sha1")
        if is_same_secret(headers.get("x-twilio-signature", ""), base64.b64encode(digest).decode()):
            return parse_payload(dict(fields))
    return None


def from_json(secret: str, headers: Mapping[str, str], raw: bytes) -> Incoming | None:
    """Return the text in a JSON body, or None unless it is signed with the secret, as our callbacks or GitHub sign.

    The text of GitHub's `ping` is empty.
    """
    signature = _verified_signature(secret, headers, raw)
    if signature is None:
        return None
    event = headers.get("x-github-event")
    payload = _json_object(raw, may_be_form=event is not None)
    # The header is not signed, so it must not turn a signed text into something else.
    if event and not _first_value(payload, _TEXT_FIELDS):
        return _from_github(event, payload, signature)
    incoming = parse_payload(payload)
    if incoming.id:
        return incoming
    # A text with no id is a repeat if it has the same signature, unless it comes much later.
    return incoming._replace(id=signature, remembered_ms=2 * limits.CLOCK_SKEW_MS)


def parse_payload(payload: Mapping[str, object]) -> Incoming:
    """Return the text in a provider's fields. Raises if it or its sender is missing."""
    text = _first_value(payload, _TEXT_FIELDS)
    sender = _first_value(payload, _SENDER_FIELDS)
    message_id = _first_value(payload, _ID_FIELDS)
    if not text.strip() or not 0 < len(sender) <= SENDER_CHARACTERS:
        raise malformed("the payload needs a `text` and a `from`")
    for value in (text, sender, message_id):
        body.check(value)
    return Incoming(text, sender, message_id or None)


def _with_and_without_port(url: str) -> list[str]:
    """Return the URLs that Twilio may have signed. It leaves the port out of some, and a proxy may do so too."""
    parts = _URL.fullmatch(url)
    if parts is None:
        return [url]
    port = parts["port"] or (":443" if parts["origin"].lower().startswith("https") else ":80")
    return [parts["origin"] + parts["rest"], parts["origin"] + port + parts["rest"]]


def _json_object(raw: bytes, *, may_be_form: bool) -> dict[str, Any]:
    # By default, GitHub sends its JSON as one field of a form.
    if may_be_form and raw.startswith(_FORM_FIELD):
        raw = unquote_to_bytes(raw.removeprefix(_FORM_FIELD).replace(b"+", b" "))
    try:
        payload = json.loads(raw)
    except (ValueError, RecursionError):
        raise malformed("the body is not JSON") from None
    return payload if isinstance(payload, dict) else {}


def _from_github(name: str, payload: dict[str, Any], signature: str) -> Incoming:
    if not _EVENT_NAME.fullmatch(name):
        raise malformed("X-GitHub-Event is not an event's name")
    event = github.describe(name, payload)
    text = "" if name == github.PING else event.text
    # A repeat is known by its signature, since the delivery's id is not signed and could be changed.
    return Incoming(text, event.sender[:SENDER_CHARACTERS], signature, topic=event.topic[:SENDER_CHARACTERS])


def _verified_signature(secret: str, headers: Mapping[str, str], raw: bytes) -> str | None:
    """Return a JSON body's signature in hex, or None if it is missing, wrong or too old."""
    if not secret:
        return None
    timed = _TIMED_SIGNATURE.fullmatch(headers.get("x-agent-bridge-signature", ""))
    if timed:
        if abs(int(timed["seconds"]) * 1000 - clock.now_ms()) > limits.CLOCK_SKEW_MS:
            return None
        given = timed["signature"]
        signed = f"{timed['seconds']}.".encode() + raw
    else:
        given = headers.get("x-hub-signature-256", "").removeprefix("sha256=")
        signed = raw
    expected = hmac.digest(os.fsencode(secret), signed, "sha256").hex()
    return expected if is_same_secret(given, expected) else None


def _first_value(payload: Mapping[str, object], fields: Sequence[str]) -> str:
    for field in fields:
        value = payload.get(field)
        # The type is compared exactly, since a bool would pass for an int.
        if type(value) in (str, int) and value != "":
            return str(value)
    return ""
