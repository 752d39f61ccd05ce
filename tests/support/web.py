"""A small HTTP server on loopback that records what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Recorder(ThreadingHTTPServer):
    """`replies` holds a status and a text for each request. The last one is repeated."""

    def __init__(self, world, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.replies, self.requests = f"http://127.0.0.1:{self.server_port}", list(replies), []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        world.closers += [self.server_close, self.shutdown]

    @property
    def bodies(self):
        return [json.loads(data) for _, data in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
        status, text = self.server.replies.pop(0) if len(self.server.replies) > 1 else self.server.replies[0]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
