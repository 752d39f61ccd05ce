"""The real relay process, spoken to by hand."""

import http.client
import json
import os
from contextlib import closing

import pytest

from agent_bridge.protocol import limits, request
from agent_bridge.protocol.wire import Call
from agent_bridge.system import clock
from agent_bridge.system.logs import LOG_BYTES
from tests.support.cast import identity

BODY = Call().encode()


def signed(project, operation, body=BODY, *, skew=0, who=None):
    peer_dir = project.mailbox.peer_dir
    return request.sign(
        who or peer_dir.identity, peer_dir.roster().bridge_id, operation, body, clock.now_ms() + skew, os.urandom(16)
    )


def post(host, operation, body, headers, *, length=None):
    """Return the status and the error code of a request. With `length`, the body is promised and never sent."""
    with closing(http.client.HTTPConnection("127.0.0.1", host.port, timeout=30)) as connection:
        connection.request("POST", f"/v1/{operation}", body, headers | ({"content-length": length} if length else {}))
        response = connection.getresponse()
        return response.status, None if response.status == 200 else json.load(response)["error"]["code"]


def test_a_request_is_bound_to_its_signer_operation_body_and_time(host):
    impostor = signed(host, "sync", who=identity("other")) | {"bridge-peer": host.peer_id}
    assert post(host, "sync", BODY, signed(host, "sync")) == (200, None)
    assert post(host, "sync", BODY, {}) == (400, "malformed")
    assert post(host, "sync", BODY, impostor) == (401, "forged")
    assert post(host, "sync", BODY, signed(host, "sync", who=identity("other"))) == (404, "unknown_peer")
    assert post(host, "append", BODY, signed(host, "sync")) == (401, "forged")
    assert post(host, "sync", Call(fetch=True).encode(), signed(host, "sync")) == (400, "bad_digest")
    assert post(host, "sync", BODY, signed(host, "sync", skew=-6 * 60_000)) == (401, "clock")


def test_a_repeated_poll_is_refused_even_after_a_restart(host):
    headers = signed(host, "poll")
    assert post(host, "poll", BODY, headers) == (200, None)
    host.kill_relay()
    host.host()
    assert post(host, "poll", BODY, headers) == (401, "replayed")


def test_strangers_and_oversize_requests_are_refused_before_the_body_is_read(host):
    assert post(host, "send", None, signed(host, "sync"), length=1000) == (401, "forged")
    assert post(host, "send", None, signed(host, "send"), length=2**31) == (413, "too_large")
    assert post(host, "join", None, {}, length=limits.OPEN_REQUEST_BYTES + 1) == (413, "too_large")


def test_a_body_of_undeclared_length_is_cut_off_at_the_limit(host):
    assert post(host, "join", iter([bytes(9000)] * 2), {}) == (413, "too_large")


def test_failed_attempts_are_limited_without_locking_out_a_peer_or_a_valid_code(world, host):
    wrong = Call(locator="0" * 32).encode()
    answers = [post(host, "lookup", wrong, {}) for _ in range(100)]
    assert answers[0] == (404, "code_wrong") and (429, "rate_limited") in answers
    forged = [post(host, "sync", BODY, signed(host, "append")) for _ in range(20)]
    assert (429, "rate_limited") in forged
    assert post(host, "sync", BODY, signed(host, "sync")) == (200, None)
    assert world.project("mobile").connect(host.invitation, "mobile")["role"] == "mobile"


@pytest.mark.parametrize("operation", ["create", "lookup", "join", "sync", "send", "append", "poll", "nothing"])
def test_junk_gets_a_refusal_and_never_a_crash(host, operation):
    for junk in (b"", b"\xff" * 9, Call(entries=(b"junk",), envelope=b"junk", roster=2**53 - 1).encode()):
        assert post(host, operation, junk, signed(host, operation, junk))[0] < 500
    assert "Traceback" not in host.control.log.read_text()


def test_the_log_stays_bounded(host):
    host.kill_relay()
    host.control.log.write_text("x" * LOG_BYTES)
    host.host()
    assert host.control.log.stat().st_size < 1000
    assert sorted(path.name for path in host.control.path.glob("relay.log*")) == ["relay.log", "relay.log.1"]
