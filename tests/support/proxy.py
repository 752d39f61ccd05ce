"""A loopback proxy in front of a real relay. It records everything, and can play a hostile relay."""

import http.client
import select
import socket
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from agent_bridge.protocol import event_stream, wire
from agent_bridge.protocol.encoding import pack
from agent_bridge.protocol.wire import Update

_HOP_HEADERS = ("connection", "content-length", "transfer-encoding", "date", "server")


class Request(NamedTuple):
    operation: str
    headers: dict
    body: bytes


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.replies = [], []
        self.recording = True
        self.answer = lambda request: None
        """Returns (status, headers, body) to answer in the relay's place."""
        self.drops_reply = lambda request: False
        self.before_reply = lambda request: None
        """Is called once the relay has answered, and may hold the answer back."""
        self.rewrite = lambda request, update: update
        self.most_polls = 0
        """The most polls that its clients have had open at once."""
        self._polls = []
        self._polls_lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Either end may be killed at any moment."""

    def no_upstream(self):
        return 502, {}, b"Bad Gateway"

    @property
    def traffic(self):
        return b"".join([*(repr(r.headers).encode() + r.body for r in self.requests), *self.replies])

    def forward(self, request):
        """Hand a recorded request to the relay, and return the status and body of its reply."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.upstream_port, timeout=60)) as upstream:
            upstream.request("POST", f"/v1/{request.operation}", request.body, request.headers)
            response = upstream.getresponse()
            return response.status, response.read()

    def count_poll(self, connection):
        with self._polls_lock:
            self._polls = [*filter(_is_open, self._polls), connection]
            self.most_polls = max(self.most_polls, len(self._polls))

    def seen(self, operation):
        return [request for request in self.requests if request.operation == operation]


def _is_open(connection):
    """A client sends nothing after its poll's request, so a connection that can be read from has been closed."""
    try:
        readable, _, _ = select.select([connection], [], [], 0)
    except (OSError, ValueError):
        return False
    return not readable


def _as_events(data):
    return event_stream.encode(data)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        proxy = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path.rsplit("/", 1)[-1], headers, self.rfile.read(int(headers.get("content-length", 0))))
        if proxy.recording:
            proxy.requests.append(request)
        if request.operation == "poll":
            proxy.count_poll(self.connection)
        if answer := proxy.answer(request):
            return self._reply(*answer)
        with closing(http.client.HTTPConnection("127.0.0.1", proxy.upstream_port, timeout=60)) as upstream:
            try:
                upstream.request(self.command, self.path, request.body, headers)
                connection, response = upstream.sock, upstream.getresponse()
            except (OSError, http.client.HTTPException):
                return self._reply(*proxy.no_upstream())
            proxy.before_reply(request)
            if proxy.drops_reply(request):
                self.close_connection = True
                return None
            reply_headers = {k: v for k, v in response.getheaders() if k.lower() not in _HOP_HEADERS}
            if request.operation == "poll" and response.status == 200:
                return self._stream(request, response, reply_headers, connection)
            body = response.read()
            if response.status == 200 and self.command == "POST":
                body = self._rewritten(request, body)
            return self._reply(response.status, reply_headers, body)

    do_GET = do_POST

    def _rewritten(self, request, data):
        if self.server.recording:
            self.server.replies.append(data)
        return self.server.rewrite(request, Update.decode(data)).encode()

    def _reply(self, status, headers, body):
        self._start(status, {**headers, "content-length": len(body)})
        self.wfile.write(body)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, request, response, headers, upstream):
        def pass_on_hangup():
            with suppress(OSError):
                self.connection.recv(1)
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)

        self._start(200, {**headers, "connection": "close"})
        threading.Thread(target=pass_on_hangup, daemon=True).start()
        chunks = iter(lambda: response.read1(65536), b"")
        as_events = response.getheader("content-type") == event_stream.MEDIA_TYPE
        for frame in wire.frames(event_stream.decode(chunks) if as_events else chunks):
            data = pack([frame and self._rewritten(request, frame)])
            self.wfile.write(_as_events(data) if as_events else data)

    def log_message(self, *_):
        pass
