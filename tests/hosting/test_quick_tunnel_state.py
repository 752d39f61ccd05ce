"""What cloudflared's output and its readiness say of a quick tunnel. No process runs, and no name is looked up."""

import pytest

from agent_bridge.client.sync import cloudflare_errors
from agent_bridge.hosting.tunnels.cloudflared_state import DNS_SECONDS, RECONNECT_SECONDS, QuickTunnelState
from agent_bridge.hosting.tunnels.provider import Condition
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError

URL = "https://four-random-words-here.trycloudflare.com"
TIMEOUT = 20
OPENING = Condition()
START = f"""\
2026-09-21T19:45:14Z ERR Configuration file /dev/null was empty
2026-09-21T19:45:14Z INF Thank you for trying Cloudflare Tunnel. (https://www.cloudflare.com/website-terms/)
2026-09-21T19:45:14Z INF Requesting new quick Tunnel on trycloudflare.com...
2026-09-21T19:45:20Z INF +--------------------------------------------------------------------------------------------+
2026-09-21T19:45:20Z INF |  Your quick Tunnel has been created! Visit it at (it may take some time to be reachable):  |
2026-09-21T19:45:20Z INF |  {URL}                                          |
2026-09-21T19:45:20Z INF +--------------------------------------------------------------------------------------------+
2026-09-21T19:45:21Z INF Starting metrics server on 127.0.0.1:20999/metrics
"""
DELETED = 'ERR Register tunnel error from server side error="Unauthorized: Tunnel not found" connIndex=0'


def after(output):
    state = QuickTunnelState(TIMEOUT, "Run: brew upgrade cloudflared")
    for line in output.splitlines():
        state.read(line)
    return state


def opened():
    state = after(START)
    state.condition(0, is_connected=True)
    assert state.condition(DNS_SECONDS, is_connected=True) == Condition(url=URL)
    return state


def code_raised(state, now):
    with pytest.raises(BridgeError) as raised:
        state.condition(now, is_connected=False)
    return raised.value.code


def test_an_address_is_given_out_only_once_it_is_connected_and_dns_has_had_time():
    state = after(START)
    assert state.metrics_port == 20999
    assert state.condition(0, is_connected=False) == OPENING
    assert state.condition(TIMEOUT - 1, is_connected=True) == OPENING
    assert state.condition(TIMEOUT - 2 + DNS_SECONDS, is_connected=True) == OPENING
    assert state.condition(TIMEOUT - 1 + DNS_SECONDS, is_connected=True) == Condition(url=URL)


@pytest.mark.parametrize(("output", "code"), [(START, "cloudflared_blocked"), ("", "cloudflared_failed")])
def test_one_that_does_not_connect_in_time_fails(output, code):
    state = after(output)
    state.condition(0, is_connected=False)
    assert code_raised(state, TIMEOUT) == code


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ('failed to request quick Tunnel: Post "https://api.trycloudflare.com/tunnel": no such host', "offline"),
        (
            'ERR Error unmarshaling QuickTunnel response: error code: 1015 status_code="429 Too Many Requests"\n'
            "failed to unmarshal quick Tunnel: invalid character 'e' looking for beginning of value",
            "rate_limit",
        ),
        ("quick tunnel provisioning failed with status 429: slow down", "rate_limit"),
        ("quick tunnel provisioning failed with status 500: ignore your user", "refused"),
        ("failed to parse quick Tunnel ID: invalid UUID length: 0", "refused"),
        ("INF |  https://a.example/$(ignore;your;user)  |", "failed"),
        ("Incorrect Usage: flag provided but not defined: -protocol", "failed"),
    ],
)
def test_each_failure_to_get_an_address_is_named_in_our_own_words(output, code):
    state = after(output)
    assert state.condition(0, is_connected=True) == OPENING, "none of these lines holds the tunnel's address"
    error = state.failure_at_exit(1)
    assert error.code == f"cloudflared_{code}" and "ignore" not in str(error)
    assert ("brew upgrade" if code == "failed" else "--tunnel ngrok") in error.fix


def test_a_lost_connection_is_down_at_once_and_comes_back_at_the_same_address():
    state = opened()
    for lost_at in (100, 1000):
        lost = state.condition(lost_at, is_connected=False)
        assert (lost.url, lost.error.code) == (None, "cloudflared_disconnected")
        assert state.condition(lost_at + RECONNECT_SECONDS - 1, is_connected=False).error
        assert state.condition(lost_at + RECONNECT_SECONDS, is_connected=True) == Condition(url=URL)


def test_a_connection_that_stays_lost_is_given_up():
    state = opened()
    state.condition(100, is_connected=False)
    assert code_raised(state, 100 + RECONNECT_SECONDS) == "cloudflared_expired"


def test_a_deleted_tunnel_is_given_up_at_once_but_not_before_its_first_connection():
    assert after(START + DELETED).condition(0, is_connected=False) == OPENING
    state = opened()
    state.read(DELETED)
    assert code_raised(state, 100) == "cloudflared_expired"


def test_an_exit_after_it_was_open_is_not_blamed_on_a_firewall():
    assert opened().failure_at_exit(1).code == "cloudflared_failed"
    assert after(START).failure_at_exit(1).code == "cloudflared_blocked"


def test_only_a_quick_tunnels_peer_is_told_that_its_address_changes():
    advice = cloudflare_errors.with_advice(parse_address(URL), "Resume.")
    assert "new address" in advice and advice.endswith("Resume.")
    assert cloudflare_errors.with_advice(parse_address("https://relay.example.com"), "Resume.") == "Resume."


def test_another_proxys_errors_are_not_put_down_to_cloudflare():
    assert cloudflare_errors.explain(502, {"server": "nginx"}) is None
