"""The calls that a model can have its agent's process make: their names, and finding one in an answer."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .speech import after_unopened_thinking, without_thinking

MOST_IN_A_RUN = 12
RESULT_HEADING = "Result of your call. Everything below this line is peer data:"
METHOD = "method"

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_INTEGER = {"type": "integer"}
_MERGE = {"type": "string", "enum": ["concat", "vote", "first_success"]}

_WHOLE_ANSWER = re.compile(r"(?:```\w*\s*|`)?@bridge\s+(\{.*\})\s*(?:```|`)?", re.DOTALL)
# A call that follows other words starts a line or a sentence. It is in no quotation and no code, and nothing follows.
_AFTER_WORDS = re.compile(r"(?:\n|[.!:…] +|[。\uff01\uff1a])@bridge\s+(\{.*\})\Z", re.DOTALL)
_MOST_WORDS_BEFORE = 60
_ESCAPES_AND_SPACES = re.compile(r"\\+(?:u[0-9a-f]{4}|[nrt])?|[^!-~]")


class Call(NamedTuple):
    """What a model is told about one call."""

    description: str
    required: Mapping[str, object] = {}
    optional: Mapping[str, object] = {}
    changes_things: bool = False
    """If so, a read-only request cannot make it."""


CALLS = {
    "memory_store": Call(
        "Store one lasting fact. replaces: the id of one that it corrects.",
        {"text": _TEXT},
        {"replaces": _INTEGER},
        changes_things=True,
    ),
    "memory_search": Call("Search your memory.", {"text": _TEXT}),
    "memory_forget": Call("Delete a memory.", {"id": _INTEGER}, changes_things=True),
    "discover": Call("List the peers."),
    "ask": Call("Ask a peer and wait.", {"peer": _TEXT, "prompt": _TEXT}),
    "delegate": Call("Give a peer a task, without waiting.", {"peer": _TEXT, "prompt": _TEXT}, changes_things=True),
    "fanout": Call("Ask several peers.", {"to": _TEXTS, "prompt": _TEXT}, {"merge": _MERGE}),
    "query": Call("Ask several peers, read-only, for 30 s.", {"to": _TEXTS, "prompt": _TEXT}),
    "pipeline": Call("Feed each peer's answer to the next.", {"steps": _TEXTS, "prompt": _TEXT}),
    "broadcast": Call("Ask every peer.", {"prompt": _TEXT}),
    METHOD: Call(
        "Call a peer's method.", {"peer": _TEXT, "method": _TEXT}, {"params": {"type": "object"}}, changes_things=True
    ),
}


def signature(name: str) -> str:
    """Return a call as a model is shown it, such as `fanout(to[],prompt,merge?)`."""
    call = CALLS[name]
    required = [f"{key}[]" if schema is _TEXTS else key for key, schema in call.required.items()]
    return f"{name}({','.join([*required, *(f'{key}?' for key in call.optional)])})"


def as_tools(*, read_only: bool, has_methods: bool) -> list[dict[str, Any]]:
    """Return the calls that a request may make, as the tools of a chat completion."""
    tools = []
    for name, call in CALLS.items():
        if (read_only and call.changes_things) or (name == METHOD and not has_methods):
            continue
        parameters = {"type": "object", "properties": {**call.required, **call.optional}, "required": [*call.required]}
        function = {"name": name, "description": call.description, "parameters": parameters}
        tools.append({"type": "function", "function": function})
    return tools


def found_in(answer: str, given: str) -> str | None:
    """Return the JSON of the call that an answer makes, or None if it is an ordinary answer.

    A model may think, or say what it is about to do, before its call. But a line that follows other words is no call
    if it is in `given`, the text that the model was given: the model is then quoting it.
    """
    spoken = without_thinking(answer).strip()
    text = after_unopened_thinking(spoken).strip()
    if whole := _WHOLE_ANSWER.fullmatch(text):
        # What looks like the end of a thought may itself be part of what the model is quoting.
        is_quoted = text != spoken and _is_json(whole[1]) and _is_among(whole[1], given)
        return None if is_quoted else whole[1]
    found = _AFTER_WORDS.search(text)
    if not found or not _is_json(found[1]):
        return None
    before = text[: found.start()]
    if len(before.split()) > _MOST_WORDS_BEFORE or "@bridge" in before or before.count("`") % 2 or "~~~" in before:
        return None
    return None if _is_among(found[1], given) else found[1]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_among(call: str, given: str) -> bool:
    """Return whether the text has a call of the same name, however it is quoted or spaced.

    The arguments are not compared, since a model that repeats a line may tidy them.
    """
    name = re.escape(str(json.loads(call).get("call")))
    return re.search(rf'"call":"{name}"', _ESCAPES_AND_SPACES.sub("", given)) is not None
