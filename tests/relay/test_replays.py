"""A signed request is good for one use, and honest repeats still get through."""

import json

import pytest

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import Call
from agent_bridge.relay import replays
from agent_bridge.relay.service import Relay
from tests.support import needs, release
from tests.support.proxy import Proxy
from tests.support.team import TeamRelay

from .test_http import BODY, post, signed
from .test_service import Stage


def refusal(proxy, request):
    status, body = proxy.forward(request)
    return status, json.loads(body)["error"]["code"]


def test_captured_requests_are_refused_even_after_a_restart(backend, mobile, proxy):
    mobile.send("captured")
    backend.api().send("question", "later")
    captured = [proxy.seen(operation)[-1] for operation in ("sync", "send")]
    assert [refusal(proxy, request) for request in captured] == [(401, "replayed")] * 2
    backend.kill_relay()
    backend.host()
    assert [refusal(proxy, request) for request in captured] == [(401, "replayed")] * 2


@pytest.mark.parametrize("operation", ["sync", "send", "append", "poll"])
def test_another_process_on_the_same_storage_refuses_a_copy(store, operation):
    stage = Stage(store)
    other = Relay(store, "token", now_us=lambda: stage.now * 1000)
    _, envelope, wraps = stage.cast.mail("mobile", "frontend")
    request = stage.who("mobile"), Call(fetch=True, envelope=envelope, wraps=wraps)
    method = operation.replace("poll", "open_poll")
    getattr(stage.relay, method)(*request)
    with pytest.raises(Invalid, match="made before"):
        getattr(other, method)(*request)


@pytest.mark.faults
@needs.postgres
def test_a_request_to_one_postgresql_worker_is_refused_by_another(world, cluster):
    database = cluster.new_database()
    first = TeamRelay(world, database)
    second = TeamRelay(world, database)
    backend = world.project("backend")
    first.host(backend)
    headers = signed(backend, "sync")
    assert [post(relay, "sync", BODY, headers) for relay in (first, second)] == [(200, None), (401, "replayed")]


def test_a_refused_request_is_used_up_too(host):
    junk = Call(entries=(b"junk",)).encode()
    headers = signed(host, "append", junk)
    assert [post(host, "append", junk, headers)[1] for _ in range(2)] == ["malformed", "replayed"]


def test_a_request_that_was_refused_for_being_early_is_no_good_once_its_time_comes(store):
    stage = Stage(store)
    early = stage.who("mobile")._replace(time=stage.now + 60 * limits.MINUTE_MS)
    stage.relay.record_refused("sync", early)
    stage.now = early.time
    stage.relay.prune(early.bridge)
    with pytest.raises(Invalid, match="made before"):
        stage.relay.sync(early, Call(fetch=True))


def test_old_nonces_go_and_a_request_that_outlives_its_own_is_refused(store):
    stage = Stage(store)
    old = stage.who("mobile")
    stage.relay.sync(old, Call())
    stage.now += replays.RECORD_LIFE_MS + limits.MINUTE_MS
    stage.sync("mobile")
    assert len(store._db.rows("SELECT 1 FROM nonces")) == 1
    with pytest.raises(Invalid, match="5 minutes"):
        stage.relay.sync(old, Call(fetch=True))


def test_a_lost_reply_is_followed_by_a_request_that_is_signed_afresh(backend, mobile, proxy):
    proxy.requests.clear()
    proxy.drops_reply = lambda request: len(proxy.seen(request.operation)) == 1
    assert mobile.api().send("question", "once").state == "relayed"
    nonces = [request.headers["bridge-nonce"] for request in proxy.requests]
    assert len(set(nonces)) == len(nonces) == 4
    assert backend.wait().bodies == ["once"]


def test_a_load_balancer_that_repeats_a_request_does_no_harm(backend, mobile, proxy):
    def pass_on_twice(request):
        if request.operation == "send" and len(proxy.seen("send")) == 1:
            proxy.forward(request)

    proxy.answer = pass_on_twice
    assert mobile.api().send("question", "once").state == "relayed"
    assert backend.wait().bodies == ["once"]


@release.needed
def test_a_released_peer_that_repeats_a_request_after_a_lost_reply_loses_nothing(world, host):
    proxy = Proxy(host.port)
    world.closers.append(proxy.close)
    mobile = release.use(world.project("mobile"))
    mobile.connect(host.invitation, "mobile", address=proxy.address)
    host.api().send("question", "for mobile")
    proxy.requests.clear()
    proxy.drops_reply = lambda request: len(proxy.seen(request.operation)) == 1
    assert mobile.send("for backend")["state"] == "relayed"
    assert proxy.seen("send")[0] == proxy.seen("send")[1], "it did repeat itself"
    assert refusal(proxy, proxy.seen("sync")[0])[0] == 401
    assert (mobile.wait().bodies, host.wait().bodies) == (["for mobile"], ["for backend"])
