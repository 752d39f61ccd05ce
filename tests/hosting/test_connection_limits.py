"""What one connection can cost any of our servers. Deadlines are tested on a clock that the test moves."""

import asyncio
import http.client
import socket
import threading
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from agent_bridge.system import http_limits, serving
from agent_bridge.system.http_limits import HEAD_SECONDS, STALL_SECONDS
from tests.support.projects import until
from tests.support.team import TeamRelay

MIB = 2**20
GET = b"GET / HTTP/1.1\r\nhost: x\r\n\r\n"
STREAM = b"GET /stream HTTP/1.1\r\nhost: x\r\n\r\n"
CHUNKED = b"POST /v1/join HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n"
FLOODS = {
    "request line": (b"GET /", b"a"),
    "one header": (b"GET / HTTP/1.1\r\nx: ", b"a"),
    "header name": (b"GET / HTTP/1.1\r\n", b"a"),
    "small headers": (b"GET / HTTP/1.1\r\n", b"a:b\r\n"),
    "large headers": (b"GET / HTTP/1.1\r\n", b"a: " + b"b" * 8000 + b"\r\n"),
    "blank lines": (b"", b"\r\n"),
    "second request": (GET + b"GET / HTTP/1.1\r\nx: ", b"a"),
    "chunk size": (CHUNKED, b"0"),
    "one chunk extension": (CHUNKED + b"1;", b"a"),
    "many chunk extensions": (CHUNKED, b"1;" + b"a" * 8000 + b"\r\nx\r\n"),
    "one trailer": (CHUNKED + b"0\r\nx: ", b"a"),
    "many trailers": (CHUNKED + b"0\r\n", b"a:b\r\n"),
    "pipelined requests": (STREAM, GET),
}


def post(length, path="/"):
    return f"POST {path} HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n".encode()


def is_cut_off(connection, filler, most_mib=32):
    """Send the filler until the server hangs up. The bound is far above what the kernel's buffers hold."""
    block = filler * (MIB // len(filler))
    try:
        for _ in range(most_mib):
            connection.sendall(block)
    except ConnectionError:
        return True
    return False


def reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def is_closed(connection):
    with suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


class Site:
    """The shared server around a small application, with a clock that moves only when it is told to."""

    def __init__(self, cleanup):
        self.now = 0.0
        self.sweeps = 0
        self.received = 0
        self.streams = 0
        self.is_busy = False
        self._cleanup = cleanup
        self._listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._server = serving.Server(self, finish_seconds=0)

    def start(self):
        thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(setattr, self._server, "should_exit", True)

    def time_of_sweep(self):
        self.sweeps += 1
        return self.now

    def advance(self, seconds):
        """Let the server read what has been sent, then move the clock, and let the server act on that."""
        self._await_sweep()
        self.now += seconds
        self._await_sweep()

    def _await_sweep(self):
        finished = self.sweeps + 2
        until(lambda: self.sweeps >= finished)

    def connect(self, data=b""):
        connection = socket.create_connection(self._listener.getsockname(), timeout=30)
        self._cleanup.enter_context(connection)
        connection.sendall(data)
        return connection

    @property
    def connections(self):
        return len(self._server.server_state.connections)

    async def __call__(self, scope, receive, send):
        while self.is_busy:
            await asyncio.sleep(0.01)
        message = {"more_body": scope["path"] != "/unread"}
        while message.get("more_body"):
            message = await receive()
            self.received += len(message.get("body", b""))
        await send({"type": "http.response.start", "status": 200})
        if scope["path"] == "/stream":
            self.streams += 1
            while (await receive())["type"] != "http.disconnect":
                pass
            self.streams -= 1
        body = bytes(32 * MIB) if scope["path"] == "/large" else b"%d" % self.received
        await send({"type": "http.response.body", "body": body})


@pytest.fixture
def site(monkeypatch):
    with ExitStack() as cleanup:
        site = Site(cleanup)
        monkeypatch.setattr(http_limits, "time", SimpleNamespace(monotonic=lambda: site.now))
        monkeypatch.setattr(serving, "time", SimpleNamespace(monotonic=site.time_of_sweep))
        monkeypatch.setattr(serving, "TICKS_PER_SWEEP", 1)
        site.start()
        yield site


@pytest.mark.parametrize("flood", FLOODS)
def test_a_request_without_end_is_cut_off(site, flood):
    start, filler = FLOODS[flood]
    assert is_cut_off(site.connect(start), filler)


def test_a_body_that_was_answered_unread_is_not_discarded_for_ever(site):
    assert is_cut_off(site.connect(post(2**40, "/unread")), b"a", most_mib=128)


def test_an_early_answer_reaches_a_client_that_first_sends_its_whole_body(site):
    assert reply(site.connect(post(8 * MIB, "/unread") + bytes(8 * MIB))) == (200, b"0")


def test_the_refusal_names_the_limit(site):
    connection = site.connect(b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * 200)
    assert reply(connection) == (400, b"The request has more than 128 headers.")


def test_each_request_on_a_connection_may_have_large_headers(site):
    connection = site.connect()
    for _ in range(3):
        connection.sendall(b"GET / HTTP/1.1\r\ncookie: " + b"a" * 60_000 + b"\r\n\r\n")
        assert reply(connection)[0] == 200


def test_a_body_may_come_in_many_small_chunks(site):
    assert reply(site.connect(CHUNKED + b"1\r\nx\r\n" * 50_000 + b"0\r\n\r\n")) == (200, b"50000")


def test_a_few_pipelined_requests_are_all_answered(site):
    connection = site.connect(GET * 7 + b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n")
    with connection.makefile("rb") as replies:
        assert replies.read().count(b"200 OK") == 8


def test_a_stream_with_a_request_behind_it_ends_with_its_connection(site):
    connection = site.connect(STREAM + GET)
    until(lambda: site.streams == 1)
    connection.close()
    assert until(lambda: site.streams == 0)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HT", GET + b"G", STREAM + b"G", post(100, "/unread") + b"a"],
    ids=["silent", "half a head", "second request", "behind a stream", "answered body"],
)
def test_a_connection_that_stalls_is_dropped(site, sent):
    site.connect(sent)
    site.advance(HEAD_SECONDS + 1)
    assert site.connections == 0


def test_blank_lines_do_not_keep_a_connection_alive(site):
    connection = site.connect(GET)
    reply(connection)
    connection.sendall(b"\r\n")
    site.advance(HEAD_SECONDS + 1)
    assert is_closed(connection)


@pytest.mark.parametrize(
    ("start", "seconds"), [(b"GET / HTTP/1.1\r\nx: ", HEAD_SECONDS), (post(100), STALL_SECONDS)], ids=["head", "body"]
)
def test_dripping_bytes_does_not_put_off_the_deadline(site, start, seconds):
    connection = site.connect(start)
    site.advance(0.6 * seconds)
    assert site.connections == 1
    connection.sendall(b"a")
    site.advance(0.6 * seconds)
    assert is_closed(connection)


def test_a_fast_start_does_not_pay_for_a_long_stall(site):
    connection = site.connect(post(2 * MIB) + bytes(MIB))
    until(lambda: site.received == MIB)
    site.advance(STALL_SECONDS + 1)
    assert is_closed(connection)


def test_a_slow_upload_arrives(site):
    connection = site.connect(post(3 * 50_000))
    for _ in range(3):
        site.advance(50)
        connection.sendall(bytes(50_000))
    assert reply(connection) == (200, b"150000")


def test_an_upload_is_not_blamed_for_a_busy_server(site):
    site.is_busy = True
    connection = site.connect(post(100_001) + bytes(100_000))
    site.advance(10 * STALL_SECONDS)
    site.is_busy = False
    connection.sendall(b"a")
    assert reply(connection) == (200, b"100001")


def test_a_head_is_sent_though_no_body_follows_it(site):
    assert site.connect(STREAM).recv(4096).startswith(b"HTTP/1.1 200")


def test_a_quiet_stream_stays_open(site):
    site.connect(STREAM)
    site.advance(24 * 3600)
    assert (site.connections, site.streams) == (1, 1)


def test_a_client_that_never_reads_is_dropped(site):
    connection = site.connect(b"GET /large HTTP/1.1\r\n\r\n")
    connection.recv(1)
    site.advance(STALL_SECONDS + 1)
    site.advance(STALL_SECONDS + 1)
    assert site.connections == 0


def test_a_slow_download_arrives(site):
    connection = site.connect(b"GET /large HTTP/1.1\r\n\r\n")
    response = http.client.HTTPResponse(connection)
    response.begin()
    size = 0
    for _ in range(3):
        size += len(response.read(6 * MIB))
        site.advance(50)
    assert size + len(response.read()) == 32 * MIB


@pytest.fixture(params=["team relay", "host's relay", "dashboard"])
def port(request, world):
    if request.param == "team relay":
        return TeamRelay(world, world.root / "relay.db").port
    host = request.getfixturevalue("host")
    return urlsplit(host.dashboard()).port if request.param == "dashboard" else host.port


def test_each_program_cuts_off_endless_headers_and_goes_on_serving(port):
    start, filler = FLOODS["large headers"]
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(start)
        assert is_cut_off(connection, filler)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/v1/health")
        assert connection.getresponse().status < 500


@pytest.mark.faults
def test_a_relay_drops_silent_connections_and_keeps_its_listener(world):
    relay = TeamRelay(world, world.root / "relay.db")
    backend = world.project("backend")
    relay.host(backend)
    mobile = world.join(backend, "mobile")
    listener = mobile.listen()
    with ExitStack() as cleanup:
        address = ("127.0.0.1", relay.port)
        silent = [cleanup.enter_context(socket.create_connection(address, timeout=60)) for _ in range(300)]
        assert all(map(is_closed, silent))
    backend.send("still there?")
    assert listener.finish().bodies == ["still there?"]
