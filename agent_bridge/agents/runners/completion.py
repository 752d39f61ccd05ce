"""Reading one chat completion, as a stream of server-sent events or as the one object of a server that has none."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError

from . import loose_json
from .speech import Speech
from .token_totals import TokenTotals
from .turn import Transient, Turn

_MOST_CHARACTERS = 64 * limits.MIB


@dataclass
class ToolCall:
    """A call that the model has asked for. `arguments` is meant to be a JSON object."""

    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: dict[str, Any] = field(default_factory=dict)
    """The server's own fields, such as a signature, which it wants back."""


@dataclass
class Completion:
    """One message from the model."""

    text: str = ""
    reasoning: str = ""
    """What some servers send as `reasoning_content`, and want back with the results of the message's calls."""
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str = ""
    cost: float | None = None


def read(lines: Iterable[str], turn: Turn, speech: Speech) -> Completion:
    """Return the message in a reply's lines, and pass on its text and its tokens as they come."""
    reader = _Reader(turn, speech)
    other_lines: list[str] = []
    size = 0
    is_done = False
    for line in lines:
        turn.check()
        size += len(line)
        if size > _MOST_CHARACTERS:
            raise BridgeError("runner_failed", "The model's answer has no end.")
        data = line.removeprefix("data:")
        if data == line:
            other_lines.append(line)
        elif data.strip() == "[DONE]":
            is_done = True
            break
        elif data.strip():
            reader.take(data, "delta")
    unstreamed = "\n".join(other_lines).strip()
    if not reader.has_begun and unstreamed.startswith("{"):
        reader.take(unstreamed, "message")
        is_done = True
    if not (is_done or reader.completion.finish_reason):
        raise Transient("runner_failed", "The model's answer broke off.")
    reader.completion.text = "".join(reader.pieces)
    return reader.completion


class _Reader:
    """Puts a message together from its chunks."""

    def __init__(self, turn: Turn, speech: Speech) -> None:
        self.completion = Completion()
        self.pieces: list[str] = []
        self.has_begun = False
        self._speech = speech
        self._tokens = TokenTotals(turn.count_tokens)
        self._call_at: dict[int, ToolCall] = {}

    def take(self, data: str, content_key: str) -> None:
        """Take one chunk. Its content is under `delta` in a stream, and otherwise under `message`."""
        self.has_begun = True
        try:
            chunk: dict[str, Any] = json.loads(data)
            choice = (chunk.get("choices") or [{}])[0]
            message = choice.get(content_key) or {}
            text = _text_of(message.get("content")) or loose_json.text(message, "refusal")
            for part in message.get("tool_calls") or ():
                self._take_part_of_call(part)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise BridgeError("runner_failed", "The model's server sent a reply that makes no sense.") from None
        self._take_usage(loose_json.nested(chunk, "usage"))
        finish_reason = loose_json.text(choice, "finish_reason")
        # Some servers report a failure under HTTP 200.
        if chunk.get("error") or finish_reason == "error":
            raise BridgeError("runner_failed", f"The model's server failed: {chunk.get('error') or text}")
        self.completion.finish_reason = finish_reason or self.completion.finish_reason
        self.completion.reasoning += loose_json.text(message, "reasoning_content")
        self.pieces.append(text)
        self._speech.add(text)

    def _take_usage(self, usage: dict[str, Any]) -> None:
        self._tokens.report_sum(loose_json.count(usage, "prompt_tokens"), loose_json.count(usage, "completion_tokens"))
        if (cost := loose_json.dollars(usage, "cost")) is not None:
            self.completion.cost = cost

    def _take_part_of_call(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        index = loose_json.count(part, "index")
        call_id = loose_json.text(part, "id")
        name = loose_json.text(function, "name")
        call = self._call_at.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (name and call.name and (call_id != call.id if call_id else "index" not in part)):
            call = self._call_at[index] = ToolCall()
            self.completion.calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.extras |= {key: value for key, value in part.items() if key not in ("index", "id", "type", "function")}


def _text_of(content: Any) -> str:
    """Return the text of a message's content, which may be a list of parts. Parts of other types are left out."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError
    parts = ({"text": part} if isinstance(part, str) else part for part in content)
    return "".join(part["text"] for part in parts if part.get("type", "text") in ("text", "output_text"))
