"""A request to the model as one list of items, whichever API it was made in."""

import json
from typing import NamedTuple


class Item(NamedTuple):
    role: str
    """`user`, `system`, `developer`, `model`, or `tool` for a tool's result."""
    text: str


def items_of(request):
    if "contents" in request:
        return [Item("system", json.dumps(request.get("systemInstruction"))), *_gemini(request["contents"])]
    if "input" in request:
        return [Item("system", request.get("instructions", "")), *map(_responses, request["input"])]
    return [Item("system", json.dumps(request.get("system"))), *_messages(request["messages"])]


def news_in(items):
    """Return what has been added since the model last spoke."""
    last = max((n for n, item in enumerate(items) if item.role == "model"), default=0)
    return items[last + 1 :]


def _text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _gemini(contents):
    for content in contents:
        for part in content["parts"]:
            yield Item("tool" if "functionResponse" in part else content["role"], _text(part.get("text", part)))


def _responses(item):
    if item["type"].endswith("_output"):
        return Item("tool", _text(item["output"]))
    role = item.get("role", "assistant")
    return Item("model" if role == "assistant" else role, _text(item))


def _messages(messages):
    for message in messages:
        content = message["content"]
        for block in content if isinstance(content, list) else [{"text": content}]:
            role = "tool" if block.get("type") == "tool_result" else message["role"]
            yield Item("model" if role == "assistant" else role, _text(block.get("text", block)))
