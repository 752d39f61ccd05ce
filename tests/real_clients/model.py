"""Stands in for a hosted model: it answers the Messages, Responses, Gemini and Chat Completions APIs from a script."""

import json
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """A step is text, a (tool, input) pair, an HTTP status, or a function of the request that returns one of those."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.turns, self.unscripted = [], [], 0
        self.past_the_script = self._say_ok
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *arguments):
        # A client that is interrupted hangs up.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*arguments)

    def _say_ok(self, _request):
        self.unscripted += 1
        return "ok"

    def next_step(self, request):
        # Clients also ask for titles and summaries, which must not use up a step.
        if not request.get("tools") or "single-line task title" in json.dumps(request):
            return "ok"
        if "CRITICAL: Respond with TEXT ONLY" in json.dumps(request.get("messages", [])[-2:]):
            return "<summary>Some work was done.</summary>"
        self.turns.append(request)
        step = self.steps.pop(0) if self.steps else self.past_the_script
        return step(request) if callable(step) else step


def _anthropic(request, step, key):
    if isinstance(step, str):
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": step[0], "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": request.get("model"), "content": []}
    yield (
        "message_start",
        {"message": message | {"stop_reason": None, "usage": {"input_tokens": 9, "output_tokens": 1}}},
    )
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}}
    yield "message_stop", {}


def _openai(_request, step, key):
    if isinstance(step, str):
        item = {
            "type": "message",
            "role": "assistant",
            "id": f"msg_{key}",
            "content": [{"type": "output_text", "text": step}],
        }
    else:
        item = {"type": "function_call", "call_id": f"call_{key}", "name": step[0], "arguments": json.dumps(step[1])}
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    yield "response.created", {"response": {"id": key}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": key, "usage": usage}}


def _gemini(request, step, key):
    if isinstance(step, str):
        part = {"text": step}
    else:
        part = {"functionCall": {"id": f"call_{key}", "name": step[0], "args": step[1]}}
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    # Gemini CLI compresses a history only if this count says that it would gain by it.
    tokens = len(json.dumps(request)) // 4
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 1, "totalTokenCount": tokens + 1}
    yield None, {"responseId": key, "candidates": [candidate], "usageMetadata": usage}


def _server_sent(kind, data):
    if kind is None:
        return f"data: {json.dumps(data)}\n\n"
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"


_DIALECTS = {"messages": _anthropic, "responses": _openai, "streamGenerateContent": _gemini}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        endpoint = self.path.partition("?")[0].rpartition("/")[2].rpartition(":")[2]
        if dialect := _DIALECTS.get(endpoint):
            self._stream(dialect, request, self.server.next_step(request))
        elif endpoint == "generateContent":
            ((_, reply),) = _gemini(request, "ok", "aside")
            self._answer(200, "application/json", json.dumps(reply))
        elif endpoint == "completions":
            self._chat(request, {"role": "assistant", "content": self.server.next_step(request)})
        else:
            status = 200 if endpoint in ("count_tokens", "countTokens") else 404
            self._answer(status, "application/json", '{"input_tokens": 9, "totalTokens": 9}')

    do_GET = do_HEAD = do_POST

    def _stream(self, dialect, request, step):
        if isinstance(step, int):
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": "scripted failure"}}
            self._answer(step, "application/json", json.dumps(error))
            return
        events = dialect(request, step, uuid.uuid4().hex[:12])
        self._answer(200, "text/event-stream", "".join(_server_sent(*event) for event in events))

    def _chat(self, request, said):
        choice = {"index": 0, "delta": said, "message": said, "finish_reason": "stop"}
        reply = json.dumps({"id": "1", "created": 0, "model": request["model"], "choices": [choice]})
        if request.get("stream"):
            self._answer(200, "text/event-stream", f"data: {reply}\n\ndata: [DONE]\n\n")
        else:
            self._answer(200, "application/json", reply)

    def _answer(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
