"""A link never goes in a message, in any form that `connect` takes."""

import json

import pytest

from agent_bridge.client.guards.scanner import OwnSecrets
from agent_bridge.protocol import links
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError
from tests.support.links import broken_everywhere, mangled

from .helpers import NO_BRIDGE, masked, scan, zipped

CODE = Code("7kq4m2xd9rc3fnp0tbh1")
OPEN = OwnSecrets(locators={CODE.locator}, open_locators={CODE.locator})
FORMS = mangled("https://relay.example.com/team-a", CODE.display)


def is_refused(result):
    return any(finding.kind.endswith("pairing code") for finding in result.findings)


def test_only_a_link_that_is_known_to_be_this_bridges_is_beyond_an_approval():
    assert [finding.never for finding in scan(FORMS["plain"], own=OPEN).findings] == [True]
    (voucher,) = scan("https://shop.test/redeem#GFT5A-22KQ9-7BXM3-9TRC4", own=OPEN).findings
    assert (voucher.never, voucher.kind) == (False, "what looks like a link's pairing code")


@pytest.mark.parametrize("form", FORMS)
def test_a_link_of_this_or_any_bridge_is_found_in_each_form(form):
    text = FORMS[form]
    for own in (OPEN, NO_BRIDGE):
        assert is_refused(scan(text, own=own))
        assert is_refused(scan(json.dumps({"text": text}), own=own))
        with pytest.raises(BridgeError):
            links.read(masked(text, own=own).body)


@pytest.mark.parametrize("form", ["plain", "%23", "Safe Links", "Google in Safe Links"])
def test_a_link_is_found_wherever_its_line_breaks(form):
    assert [text for text in broken_everywhere(FORMS[form]) if not is_refused(scan(text))] == []


def test_a_link_is_found_in_an_archive():
    assert is_refused(scan("", ("chat.zip", zipped({"chat.txt": FORMS["Slack"]}))))


def test_this_bridges_link_is_found_with_look_alike_letters_too():
    text = FORMS["a line break in a reply"].replace("0", "O").replace("H1", "Hl")
    assert links.read(text).code.locator == CODE.locator
    assert is_refused(scan(text, own=OwnSecrets(locators={CODE.locator})))


@pytest.mark.parametrize(
    "text",
    [
        "https://docs.example.com/#part1-first-steps-intro",
        "https://docs.example.com/guide#getting-started-v2-bash",
        "https://jestjs.io/docs/expect#expectextendmatchers",
        "https://docs.example.com/#fetch-every-stats-batch",
        "https://git.example.com/a/b#0123456789abcdef0123",
        "https://app.example.com/#x7Kq4m2Xd9rC3fnP0tbH",
        "https://app.example.com/#12345-67890-12345-67890",
        "https://relay.example.com/#XXXXX-XXXXX-XXXXX-XXXXX",
        "https://app.test/orders#cn3v8ks2q5ah7d9fg1e0",
        "voucher #8KQ4M-2XD9R-C3FNP-0TBH5",
    ],
)
def test_other_fragments_pass(text):
    assert scan(text, own=OPEN).findings == ()
