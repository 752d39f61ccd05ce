"""Stands in for a model's server that fails. It notes every job that it is asked about, as evidence of what ran."""

import json
import random
import re
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

FAULTS = ("500", "429", "hangs up", "breaks off", "says nothing")
_AGENT = re.compile(r"You are (\w+), a headless agent")
_JOB = re.compile(r"job-\d+")


class Asked(NamedTuple):
    agent: str
    job: str
    at: float
    is_answered: bool


class FailingModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, seed, failing_share):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.failing_share = failing_share
        self.down_for = set()
        """The agents whose every request fails."""
        self.asked = []
        self.faults = Counter()
        self.random = random.Random(seed)
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*arguments)

    def fault_for(self, agent):
        if agent in self.down_for:
            return "401"
        return self.random.choice(FAULTS) if self.random.random() < self.failing_share else None


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request["messages"]
        agent = _AGENT.search(json.dumps(messages[0]))[1]
        found = _JOB.findall(json.dumps([message for message in messages if message["role"] == "user"][-1]))
        job = found[0] if found else "self-check"
        fault = model.fault_for(agent)
        wants_limit = agent == "analyst" and found and messages[-1]["role"] != "tool"
        model.asked.append(Asked(agent, job, time.time(), is_answered=not fault and not wants_limit))
        if fault:
            model.faults[fault] += 1
            self._fail(fault)
        elif wants_limit:
            self._call_the_method(request)
        else:
            self._answer(f"Finished {job} as {agent} .")

    def _fail(self, fault):
        if fault.isdigit():
            self.send_response(int(fault))
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(b'{"error": {"message": "The stand-in is failing."}}')
        elif fault == "breaks off":
            self._start()
            self._send({"content": "I was just "})
        elif fault == "says nothing":
            self.server.closing.wait(120)

    def _call_the_method(self, request):
        assert "method" in [tool["function"]["name"] for tool in request["tools"]]
        arguments = {"peer": "refunds", "method": "refunds.limit", "params": {"country": "DE"}}
        function = {"name": "method", "arguments": json.dumps(arguments)}
        self._start()
        self._send({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]})
        self._finish("tool_calls")

    def _answer(self, text):
        self._start()
        for word in text.split():
            self._send({"content": f"{word} "})
            time.sleep(self.server.random.uniform(0, 0.4))
        self._finish("stop")

    def _start(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()

    def _finish(self, reason):
        self._send({}, reason, usage={"prompt_tokens": 100, "completion_tokens": 5})
        self.wfile.write(b"data: [DONE]\n\n")

    def _send(self, delta, reason=None, **more):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], **more}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.flush()
