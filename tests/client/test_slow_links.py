"""Links and proxies that take the bytes at once and answer late. The time limits are scaled down."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge import BridgeError, SavedForLater
from agent_bridge.client.sync import engine, outbound, upload
from agent_bridge.protocol import limits
from agent_bridge.protocol.wire import Call
from tests.relay.test_http import post, signed
from tests.support import release
from tests.support.projects import until
from tests.support.proxy import Proxy

LARGE = "x" * 200_000


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(outbound, "SEND_SECONDS", 0.3)
    monkeypatch.setattr(upload, "_FIRST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(upload, "_LONGEST_PAUSE_SECONDS", 0.1)


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def is_large(request):
    return len(request.body) > len(LARGE)


def received(project):
    return [message.text for message in project.api().inbox() if message.origin == "peer"]


def test_a_proxy_that_passes_an_upload_on_slowly_gets_it_once(backend, mobile, proxy):
    proxy.answer = lambda request: is_large(request) and time.sleep(1)
    assert mobile.api().send("question", LARGE).state == "relayed"
    assert (len(proxy.seen("send")), received(backend)) == (1, [LARGE])


def test_an_upload_whose_answer_never_comes_is_found_at_the_relay(backend, mobile, proxy, gate):
    proxy.before_reply = lambda request: is_large(request) and gate.wait(60)
    assert mobile.api().send("question", LARGE).state == "relayed"
    assert len(proxy.seen("send")) == 1


@release.needed
@pytest.mark.faults
def test_a_released_relay_is_asked_before_an_upload_is_repeated(world):
    backend = release.use(world.project("backend"))
    invitation = backend.host()
    proxy = Proxy(backend.port)
    world.closers.append(proxy.close)
    mobile = world.project("mobile")
    mobile.connect(invitation, "mobile", address=proxy.address)
    proxy.drops_reply = is_large
    assert mobile.api().send("question", LARGE).state == "relayed"
    assert len(proxy.seen("send")) == 1


def test_a_gateway_that_times_out_and_goes_on_forwarding_gets_it_once(backend, mobile, proxy, monkeypatch):
    def time_out(request):
        time.sleep(0.2)
        threading.Timer(0.5, proxy.forward, [request]).start()
        return 504, {}, b""

    monkeypatch.setattr(upload, "_PROMPT_SECONDS", 0.1)
    proxy.answer = lambda request: is_large(request) and time_out(request)
    assert mobile.api().send("question", LARGE).state == "relayed"
    assert len(proxy.seen("send")) == 1


@pytest.mark.no_daemon(reason="needs mail that stays unsent between commands")
def test_an_upload_that_arrived_before_an_outage_is_not_repeated_by_the_next_command(backend, mobile, proxy):
    def fail_from_the_upload_on(request):
        if is_large(request):
            proxy.forward(request)
        return proxy.seen("send") and (502, {}, b"")

    proxy.answer = fail_from_the_upload_on
    with pytest.raises(SavedForLater):
        mobile.api().send("question", LARGE)
    proxy.answer = lambda _: None
    mobile.mailbox.engine.flush()
    assert (len(proxy.seen("send")), mobile.api().log()[-1].state) == (1, "relayed")


def test_an_upload_that_is_given_up_on_is_not_called_undelivered_and_may_turn_up(backend, mobile, proxy):
    proxy.answer = lambda request: is_large(request) and (502, {}, b"")
    with pytest.raises(BridgeError, match="is not known to have reached backend"):
        mobile.api().send("question", LARGE)
    proxy.forward(proxy.seen("send")[0])
    assert [message.type for message in mobile.api().inbox()] == ["arrived_late"]
    assert [message.state for message in mobile.api().log() if message.text == LARGE] == ["relayed"]


def test_a_queue_that_another_process_is_moving_is_no_outage(backend, mobile, proxy, monkeypatch):
    proxy.answer = lambda _: (502, {}, b"")
    for text in "abcd":
        with pytest.raises(SavedForLater) as saved:
            mobile.api().send("question", text)
    proxy.answer = lambda _: None
    other = mobile.mailbox

    def let_the_other_send_one():
        time.sleep(0.2)
        other.engine._outbound._send(other.journal.outbox.next_due(), 1)
        return False

    waiting = mobile.mailbox.engine
    monkeypatch.setattr(waiting._outbound, "_send_if_free", let_the_other_send_one)
    waiting.flush(until=saved.value.id)
    assert received(backend) == list("abcd")


@pytest.mark.faults
def test_mail_behind_another_processs_upload_is_saved_and_follows_it(backend, mobile, proxy, gate, monkeypatch):
    proxy.answer = lambda request: is_large(request) and not gate.wait(60)
    with ThreadPoolExecutor() as pool:
        uploading = pool.submit(mobile.api().send, "question", LARGE)
        until(lambda: proxy.seen("send"))
        with pytest.raises(SavedForLater, match="still sending"):
            mobile.api().send("question", "behind")
        monkeypatch.setattr(outbound, "SEND_SECONDS", 30)
        gate.set()
        uploading.result()
    assert (len(proxy.seen("send")), received(backend)) == (2, [LARGE, "behind"])


def test_the_relay_allows_a_large_request_the_time_that_a_slow_link_needs(host):
    late = -limits.CLOCK_SKEW_MS - limits.MINUTE_MS
    answers = []
    for size in (10, 1_000_000):
        body = Call(envelope=bytes(size)).encode()
        answers.append(post(host, "send", body, signed(host, "send", body, skew=late))[1])
    assert answers == ["clock", "malformed"]


@pytest.mark.faults
def test_mail_arrives_through_a_proxy_that_is_silent_until_it_has_the_whole_reply(backend, mobile, proxy, monkeypatch):
    monkeypatch.setattr(engine, "GLANCE_SECONDS", 1)
    backend.api().send("question", LARGE)
    proxy.before_reply = lambda request: Call.decode(request.body).fetch and time.sleep(1.2)
    assert received(mobile) == [LARGE]
