"""Texts from outside: checking who sent them, and handing each to an agent once."""

import base64
import hmac
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from agent_bridge.agents import authorship
from agent_bridge.agents.profile import check_url
from agent_bridge.agents.requests import KEY_CHARACTERS
from agent_bridge.client import addressing
from agent_bridge.client.courier import Courier
from agent_bridge.client.guards import secrets
from agent_bridge.client.schema import SETTLED
from agent_bridge.protocol import body, crypto, limits, names
from agent_bridge.protocol.errors import BridgeError, Unreachable, malformed
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

MIGRATIONS = ("CREATE TABLE webhooks (digest TEXT PRIMARY KEY, until INTEGER NOT NULL) WITHOUT ROWID",)
TWILIO_SECRET, JSON_SECRET = "TWILIO_AUTH_TOKEN", "AGENT_BRIDGE_WEBHOOK_SECRET"


class Hooks(NamedTuple):
    agents: Mapping[str, str] = {}
    """By the webhook's name."""
    public_url: str | None = None


class Incoming(NamedTuple):
    text: str
    sender: str
    id: str | None
    remembered_ms: int = 30 * 86_400_000


def configured(pairs: Sequence[str], public_url: str | None) -> Hooks:
    if not all("=" in pair for pair in pairs):
        raise BridgeError("usage", "--webhook takes NAME=AGENT.", "Such as --webhook sms=helper.")
    if public_url and not check_url(public_url):
        raise BridgeError(
            "usage", "--public-url is not a URL.", "Give the one that the sender posts to, without its path."
        )
    if pairs and not (os.environ.get(TWILIO_SECRET) or os.environ.get(JSON_SECRET)):
        raise BridgeError(
            "no_secret", "A webhook needs a secret to check signatures.", f"Set {TWILIO_SECRET} or {JSON_SECRET}."
        )
    split = (pair.partition("=") for pair in pairs)
    return Hooks({names.slug(name, "name"): names.slug(agent, "role") for name, _, agent in split}, public_url)


def from_twilio(url: str, headers: Mapping[str, str], raw: bytes) -> Incoming | None:
    """None unless it is signed: HMAC-SHA1 over the URL and the sorted fields, as Twilio defines it."""
    fields = parse_qsl(raw.decode(errors="replace"), keep_blank_values=True)
    signed = url + "".join(name + value for name, value in sorted(set(fields)))
    digest = _mac(TWILIO_SECRET, signed.encode(errors="replace"), "sha1")
    is_signed = digest and _same(headers.get("x-twilio-signature", ""), base64.b64encode(digest).decode())
    return normalised(dict(fields)) if is_signed else None


def from_json(headers: Mapping[str, str], raw: bytes) -> Incoming | None:
    """Signed as our own callbacks are, or as GitHub signs."""
    timed = re.fullmatch(r"t=([0-9]{1,12}),v1=(\w+)", headers.get("x-agent-bridge-signature", ""))
    if timed and abs(int(timed[1]) * 1000 - clock.now_ms()) > limits.CLOCK_SKEW_MS:
        return None
    digest = _mac(JSON_SECRET, (f"{timed[1]}.".encode() if timed else b"") + raw, "sha256")
    if not (
        digest
        and _same(timed[2] if timed else headers.get("x-hub-signature-256", "").removeprefix("sha256="), digest.hex())
    ):
        return None
    try:
        incoming = normalised(json.loads(raw))
    except (ValueError, RecursionError):
        raise malformed("the body is not JSON") from None
    # With no id of its own, what has the same signature is a repeat, unless it comes much later.
    return incoming if incoming.id else incoming._replace(id=digest.hex(), remembered_ms=2 * limits.CLOCK_SKEW_MS)


def normalised(payload: Any) -> Incoming:
    def first(*keys: str) -> str:
        values = (payload.get(key) for key in keys) if isinstance(payload, dict) else ()
        return next((str(value) for value in values if type(value) in (str, int) and value != ""), "")

    text, sender = first("Body", "text", "body", "message"), first("From", "from", "sender", "phone")
    if not text.strip() or not 0 < len(sender) <= KEY_CHARACTERS:
        raise malformed("the payload needs a `text` and a `from`")
    for one in (text, sender, message_id := first("MessageSid", "SmsSid", "id", "messageId")):
        body.check(one)
    return Incoming(text, sender, message_id or None)


def hand_over(courier: Courier, hook: str, agent: str, incoming: Incoming) -> bool:
    """False for a repeat. It is saved with the record of its id, so it survives an outage and goes once."""
    home, db = courier.home, courier.journal.db
    db.migrate("webhooks", MIGRATIONS)
    with suppress(Unreachable):
        courier.catch_up([agent])
    to = [member.id for member in addressing.find(home, home.roster(), agent)]
    text = secrets.masked(home, incoming.text)
    # It goes in this peer's name, and is a stranger's, so it is quoted and can change nothing.
    text, quoted = authorship.compose(home.roster(), [authorship.Part(text, authorship.outsider(incoming.sender))])
    body.check(text)
    options = {"key": incoming.sender, "read_only": True, "metadata": {"webhook": hook}, "quoted": quoted}
    with db.transaction():
        db.run("DELETE FROM webhooks WHERE until < ?", now := clock.now_ms())
        digest = crypto.digest("webhook", hook, incoming.sender, incoming.id or "").hex()
        if incoming.id and not db.insert("webhooks", digest=digest, until=now + incoming.remembered_ms):
            return False
        sent = courier.outbox.add(Content("question", text, clock.now_ms(), options=options), to[:1], SETTLED)
    with suppress(Unreachable):
        courier.flush(until=sent)
    return True


def _mac(variable: str, data: bytes, algorithm: str) -> bytes | None:
    secret = os.environ.get(variable)
    return hmac.digest(os.fsencode(secret), data, algorithm) if secret else None


def _same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
