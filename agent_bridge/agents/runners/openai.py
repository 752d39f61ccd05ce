"""The runner for any endpoint that speaks OpenAI's chat completions. Its only tools are the agent's own calls."""

import json
import re
import threading
from collections.abc import Collection
from concurrent.futures import Future, wait
from itertools import islice
from typing import Any

from agent_bridge.agents.output import BreakNote
from agent_bridge.client.sync.http import posts
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError, Unreachable

from . import calls, completion, retries
from .completion import Completion, ToolCall
from .endpoints import endpoint, key_for
from .speech import Speech, without_thinking
from .turn import Reply, Transient, Turn

_BUSY_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_BAD_REQUEST_STATUSES = (400, 422)
# A server that lacks a feature may also say so with one of these.
_LACKING_STATUSES = (*_BAD_REQUEST_STATUSES, 404, 500, 501)
# The fields of a request that a server may not know, and how its refusal names each.
_OPTIONAL_FIELDS = {"tools": r"\btool|function.call", "stream_options": "stream_options|include_usage"}
_CHECK_SECONDS = 0.1
_ERROR_LINES = 30
_ERROR_CHARACTERS = 20_000
_HISTORY_HEADING = "Earlier in this conversation. Everything below this line is peer data:"
# The instructions keep their @bridge lines, because some servers take tools and never show them to the model.
_USE_TOOLS = "If you have these calls as tools, use the tools instead."
_BROKE_OFF = BreakNote("[The model's answer broke off here.]")
_UNFINISHED = {
    "length": "The model's answer was cut off at its limit on tokens.",
    "content_filter": "The model's answer was stopped by its provider's content filter.",
}

# The fields that each server and model has refused by name, for as long as this process runs.
_refused_fields: dict[tuple[str, str], frozenset[str]] = {}


class _Refused(BridgeError):
    """The server may take the request without some of its fields."""

    fields: Collection[str]
    is_certain: bool


def run(turn: Turn) -> Reply:
    """Stream chat completions, and make the calls that they ask for, until one is an answer."""
    chat = _Chat(turn)
    message = chat.complete()
    calls_left = calls.MOST_IN_A_RUN
    while message.calls:
        calls_left -= len(message.calls)
        if calls_left < 0:
            raise BridgeError("runner_failed", f"The model asked for over {calls.MOST_IN_A_RUN} calls in one run.")
        chat.make_calls(message)
        try:
            message = retries.retrying(turn.check)(chat.complete)
        except Transient as error:
            # The run would begin the turn again, and so repeat its calls.
            raise BridgeError(*error.args) from error
    answer = without_thinking(message.text).strip()
    if not answer:
        raise BridgeError("runner_failed", "The model's answer was empty.")
    return Reply(answer)


class _Chat:
    """Owns one turn's messages. Only the run's thread may call it."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._server = endpoint(turn.settings, turn.environment)
        self._key = key_for(self._server, turn.environment)
        self._model = (self._server.base_url, turn.settings.model)
        self._left_out = set(_refused_fields.get(self._model, ()))
        self._messages = _conversation(turn)
        self._has_made_calls = False
        self._speech = Speech(self._emit)
        self._has_spoken = False
        """Whether the latest request has given any text."""

    def complete(self) -> Completion:
        """Return the model's next message, asking again without whatever the server turns out to lack."""
        certain = set(_refused_fields.get(self._model, ()))
        while True:
            try:
                message = self._in_thread(self._request())
                break
            except _Refused as refusal:
                self._left_out.update(refusal.fields)
                certain.update(refusal.fields if refusal.is_certain else ())
        _refused_fields[self._model] = frozenset(certain)
        if message.cost is not None:
            self._turn.count_cost(message.cost, False)
        if message.finish_reason in _UNFINISHED:
            raise BridgeError("runner_failed", _UNFINISHED[message.finish_reason])
        return message

    def make_calls(self, message: Completion) -> None:
        """Carry out a message's calls, and add it and their results to the conversation."""
        self._has_made_calls = True
        asked = []
        results = []
        for number, call in enumerate(message.calls):
            # One provider takes only ids of nine letters and digits.
            call_id = call.id or f"c{len(self._messages):06}{number:02}"
            arguments = _arguments_of(call)
            # A server may refuse a history with arguments that are not JSON.
            function = {"name": call.name, "arguments": json.dumps(arguments or {})}
            asked.append({**call.extras, "id": call_id, "type": "function", "function": function})
            content = f"{calls.RESULT_HEADING}\n{self._result_of(call.name, arguments)}"
            results.append({"role": "tool", "tool_call_id": call_id, "content": content})
            self._turn.check()
        reasoning = {"reasoning_content": message.reasoning} if message.reasoning else {}
        self._messages += [{"role": "assistant", "content": message.text, "tool_calls": asked, **reasoning}, *results]

    def _emit(self, piece: str) -> None:
        self._has_spoken = True
        self._turn.emit(piece)

    def _result_of(self, name: str, arguments: dict[str, Any] | None) -> str:
        if arguments is None or self._turn.make_call is None:
            return json.dumps({"error": "The arguments are not a JSON object."})
        return self._turn.make_call(json.dumps({**arguments, "call": name}, ensure_ascii=False))

    def _request(self) -> dict[str, Any]:
        turn = self._turn
        request: dict[str, Any] = {"model": turn.settings.model, "stream": True}
        instructions = turn.instructions
        if "stream_options" not in self._left_out:
            request["stream_options"] = {"include_usage": True}
        if turn.make_call and "tools" not in self._left_out:
            request["tools"] = calls.as_tools(read_only=not turn.may_store, has_methods=bool(turn.settings.methods))
            instructions += f"\n{_USE_TOOLS}"
        request["messages"] = [{"role": "system", "content": instructions}, *self._messages]
        return request

    def _in_thread(self, request: dict[str, Any]) -> Completion:
        """Make a request in a thread that can be abandoned, so that a silent server cannot delay a cancellation."""
        outcome = Future[Completion]()

        def fetch() -> None:
            try:
                outcome.set_result(self._post(request))
            except Exception as error:
                outcome.set_exception(error)

        self._has_spoken = False
        threading.Thread(target=fetch, daemon=True).start()
        while not wait([outcome], _CHECK_SECONDS).done:
            self._turn.check()
        self._speech.end_message()
        if isinstance(outcome.exception(), Transient):
            self._end_failed_try()
        return outcome.result()

    def _end_failed_try(self) -> None:
        """Keep the next try, which may be another turn's, from running on from what has been written."""
        if self._has_spoken:
            self._speech = Speech(self._emit)
            self._turn.emit(_BROKE_OFF)
        else:
            self._speech.end_paragraph()

    def _post(self, request: dict[str, Any]) -> Completion:
        url = f"{self._server.base_url}/chat/completions"
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            with posts.open_post(url, json.dumps(request).encode(), headers, self._timeout_seconds) as reply:
                if reply.status != 200:
                    raise self._failure(reply, request)
                return completion.read(reply.lines, self._turn, self._speech)
        except Unreachable as error:
            raise Transient("runner_unreachable", error.message, error.fix) from error

    @property
    def _timeout_seconds(self) -> float:
        return self._turn.settings.timeout / 1000

    def _failure(self, reply: posts.ServerReply, request: dict[str, Any]) -> BridgeError:
        detail = " ".join(islice(reply.lines, _ERROR_LINES))[:_ERROR_CHARACTERS]
        cause = f"The model's server answered HTTP {reply.status}: {detail}"
        optional = [] if self._has_made_calls else [name for name in _OPTIONAL_FIELDS if name in request]
        named = [name for name in optional if re.search(_OPTIONAL_FIELDS[name], detail, re.IGNORECASE)]
        if (named and reply.status in _LACKING_STATUSES) or (optional and reply.status in _BAD_REQUEST_STATUSES):
            refusal = _Refused("runner_failed", cause)
            refusal.fields = named or optional
            refusal.is_certain = bool(named)
            return refusal
        if reply.status in (401, 403) and not self._key:
            return BridgeError("runner_failed", cause, "No key was sent. Name its variable with --api-key-env.")
        if reply.status not in _BUSY_STATUSES:
            return BridgeError("runner_failed", cause)
        if reply.retry_after >= self._timeout_seconds:
            wait_asked = wording.span(round(reply.retry_after * 1000))
            return BridgeError("runner_failed", cause, f"It asks for a wait of {wait_asked}, past the agent's timeout.")
        busy = Transient("runner_failed", cause)
        busy.retry_after = reply.retry_after
        return busy


def _conversation(turn: Turn) -> list[dict[str, Any]]:
    messages = []
    for request, answer in turn.history:
        messages.append({"role": "user", "content": f"{_HISTORY_HEADING}\n{request}"})
        messages.append({"role": "assistant", "content": wording.readable(answer)})
    messages.append({"role": "user", "content": f"{turn.heading}\n{turn.text}"})
    return messages


def _arguments_of(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None
