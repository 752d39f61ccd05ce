"""What a peer takes for its host's announcement and proof."""

import pytest

from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.announcement import Announcement, Sought, is_lan_address
from agent_bridge.protocol.errors import Invalid
from tests.support.cast import Cast

NAME = "0" * 32
CHALLENGE = "c" * 32
CAST = Cast("mobile")
SOUGHT = Sought.of(CAST.roster)
HERE = Announcement(SOUGHT.bridge, NAME, parse_address("10.0.0.5"))
NOT_ON_A_LAN = [
    *("127.0.0.1", "::1", "0.0.0.0", "169.254.1.1", "fe80::1", "224.0.0.251", "::ffff:127.0.0.1", "100.64.0.1"),
    *("203.0.113.1", "2001:db8::1", "laptop.local", "x.ngrok-free.dev", "https://10.0.0.5", "http://10.0.0.5/bridge"),
]


@pytest.mark.parametrize("address", ["10.0.0.5", "172.16.0.1:80", "192.168.1.20:65535", "fd77::1"])
def test_the_hosts_announcement_is_read_back(address):
    announcement = HERE._replace(address=parse_address(address))
    assert Announcement.read(SOUGHT, NAME, announcement.text(CAST.host)) == announcement


@pytest.mark.parametrize("address", NOT_ON_A_LAN)
def test_not_even_the_host_can_announce_an_address_that_is_not_on_a_lan(address):
    announcement = HERE._replace(address=parse_address(address))
    assert not is_lan_address(announcement.address)
    with pytest.raises(Invalid):
        Announcement.read(SOUGHT, NAME, announcement.text(CAST.host))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        pytest.param(NAME, HERE.text(CAST["mobile"]), id="signed by another member"),
        pytest.param(NAME, HERE._replace(bridge="f" * 64).text(CAST.host), id="of another bridge"),
        pytest.param(NAME, HERE.text(CAST.host) | {"at": "http://10.0.0.6:7878"}, id="with another address"),
        pytest.param("1" * 32, HERE.text(CAST.host), id="under another name"),
        pytest.param(NAME, {"at": None, "sig": None}, id="keys without values"),
        pytest.param(NAME, {"at": "10.0.0.5", "sig": "\ufffd"}, id="not base64"),
        pytest.param("Printer (2)", {"path": "/"}, id="a real web server"),
    ],
)
def test_anything_else_is_refused(name, text):
    with pytest.raises(Invalid):
        Announcement.read(SOUGHT, name, text)


def test_two_announcements_of_one_address_have_different_signatures():
    assert HERE.text(CAST.host)["sig"] != HERE._replace(name="1" * 32).text(CAST.host)["sig"]


def test_a_proof_holds_for_one_announcement_and_one_challenge():
    HERE.check_proof(SOUGHT, CHALLENGE, HERE.proof(CAST.host, CHALLENGE))
    for wrong in (
        HERE.proof(CAST.host, "d" * 32),
        HERE.proof(CAST["mobile"], CHALLENGE),
        HERE._replace(name="1" * 32).proof(CAST.host, CHALLENGE),
        HERE._replace(address=parse_address("10.0.0.9")).proof(CAST.host, CHALLENGE),
    ):
        with pytest.raises(Invalid):
            HERE.check_proof(SOUGHT, CHALLENGE, wrong)
