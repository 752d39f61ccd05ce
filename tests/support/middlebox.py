"""A loopback reverse proxy that holds replies back or cuts long requests, as real ones do. It reads no body."""

import http.client
import select
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from enum import StrEnum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_HOP_HEADERS = ("connection", "content-length", "transfer-encoding", "date", "server")
_BUFFER_BYTES = 4096


class Holds(StrEnum):
    NOTHING = "nothing"
    EVERYTHING = "whole replies"
    BODY = "bodies"
    BUFFER = "until 4 KiB"
    ALL_BUT_EVENTS = "all but text/event-stream"


class Cuts(StrEnum):
    SILENTLY = "silence"
    """It drops the relay's side, and tells the client nothing."""
    WITH_CLOSE = "close"
    WITH_RESET = "reset"
    WITH_504 = "504"
    """Once the reply has begun, it can only close."""


class Middlebox(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, world, upstream_port, holds=Holds.NOTHING, cuts=None, after=30):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.holds = holds
        self.cuts = cuts
        self.after = after
        self.delay = 0
        """The seconds for which each request waits."""
        self.requests = Counter()
        self.cut_count = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        world.closers += [self.server_close, self.shutdown]

    def handle_error(self, request, client_address):
        """Either end may be killed at any moment."""


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        box = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        box.requests[self.path.rsplit("/", 1)[-1]] += 1
        time.sleep(box.delay)
        self._has_begun = False
        self._is_cut = False
        with closing(http.client.HTTPConnection("127.0.0.1", box.upstream_port)) as upstream:
            try:
                # A forward proxy is given the whole URL.
                upstream.request(self.command, urlsplit(self.path).path, body, dict(self.headers))
                threading.Thread(target=self._watch, args=(upstream.sock,), daemon=True).start()
                self._pass_on(upstream.getresponse())
            except (OSError, http.client.HTTPException):
                self._fail(box.cuts if self._is_cut else Cuts.WITH_504)

    do_GET = do_POST

    def _watch(self, upstream):
        """End the relay's side when the client hangs up, or when the request has lasted too long."""
        with suppress(OSError, ValueError):
            has_hung_up, _, _ = select.select(
                [self.connection], [], [], self.server.after if self.server.cuts else None
            )
            self._is_cut = not has_hung_up
            upstream.shutdown(socket.SHUT_RDWR)

    def _pass_on(self, response):
        holds = self.server.holds
        if holds is Holds.ALL_BUT_EVENTS:
            is_events = response.getheader("content-type", "").startswith("text/event-stream")
            holds = Holds.NOTHING if is_events else Holds.EVERYTHING
        if holds is not Holds.EVERYTHING:
            self._begin(response)
        held = bytearray()
        while piece := response.read1(65536):
            held += piece
            ready = {Holds.NOTHING: len(held), Holds.BUFFER: len(held) - len(held) % _BUFFER_BYTES}.get(holds, 0)
            self.wfile.write(held[:ready])
            del held[:ready]
        self._begin(response)
        self.wfile.write(held)

    def _begin(self, response):
        if not self._has_begun:
            self._has_begun = True
            self.send_response(response.status)
            for name, value in response.getheaders():
                if name.lower() not in _HOP_HEADERS:
                    self.send_header(name, value)
            self.end_headers()

    def _fail(self, how):
        self.server.cut_count += self._is_cut
        if how is Cuts.SILENTLY:
            self.connection.recv(1)
        elif how is Cuts.WITH_RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        elif how is Cuts.WITH_504 and not self._has_begun:
            self.send_error(504)

    def log_message(self, *_):
        pass
