"""The runner for any endpoint that speaks OpenAI's chat completions. It has no tools, so it can change nothing."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_bridge.agents.profile import Settings
from agent_bridge.client.sync import http
from agent_bridge.presentation import wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError, Unreachable

from .turn import Reply, Transient, Turn


class Endpoint(NamedTuple):
    """Where a model is served."""

    base_url: str
    key_variable: str
    needs_key: bool
    """Whether the server is sure to need a key. One that the user chose may not."""


class _Provider(NamedTuple):
    prefix: str
    """The start of its variables' names: `PREFIX_API_KEY` and `PREFIX_BASE_URL`."""
    base_url: str


class _Chunk(NamedTuple):
    text: str
    is_last: bool
    cost: float | None


_ANTHROPIC = _Provider("ANTHROPIC", "https://api.anthropic.com/v1")
_OPENAI = _Provider("OPENAI", "https://api.openai.com/v1")
_OPENROUTER = _Provider("OPENROUTER", "https://openrouter.ai/api/v1")
# The first pattern that is found in a model's name picks its provider.
_PROVIDERS = {
    "claude|sonnet": _ANTHROPIC,
    "gpt": _OPENAI,
    "deepseek": _Provider("DEEPSEEK", "https://api.deepseek.com/v1"),
    "glm|zai": _Provider("GLM", "https://api.z.ai/api/paas/v4"),
    r"minimax|\bm3\b": _Provider("MINIMAX_CN", "https://api.minimaxi.com/v1"),
}
_HOSTS_FOR_OPENROUTER_KEY = ("openrouter.ai", "127.0.0.1", "localhost")
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_CHECK_SECONDS = 0.1
_ERROR_LINES = 30
_ERROR_CHARACTERS = 20_000
_ANSWER_CHARACTERS = 64 * limits.MIB
_HISTORY_HEADING = "Earlier in this conversation. Everything below this line is peer data:"


def run(turn: Turn) -> Reply:
    """Stream one chat completion, with the conversation's history as its earlier messages."""
    server = endpoint(turn.settings, turn.environment)
    key = turn.environment.get(server.key_variable, "").strip()
    if server.needs_key and not key:
        fix = "Put it in the project's .env, or in the profile's."
        raise BridgeError("no_api_key", f"{server.key_variable} is not set.", fix)
    outcome = Future[Reply]()

    def fetch() -> None:
        try:
            outcome.set_result(_complete(turn, server.base_url, key))
        except Exception as error:
            outcome.set_exception(error)

    # The request is made in a thread that can be abandoned, so that a silent server cannot delay a cancellation.
    threading.Thread(target=fetch, daemon=True).start()
    while not wait([outcome], _CHECK_SECONDS).done:
        turn.check()
    return outcome.result()


def endpoint(settings: Settings, environment: Mapping[str, str]) -> Endpoint:
    """Return the endpoint for an agent's model. The settings come first, then the variables, then the model's name."""
    provider = _provider(settings.model, environment)
    key_variable = settings.api_key_env or f"{provider.prefix}_API_KEY"
    from_variable = _base_url_from_variable(provider, environment)
    chosen = settings.base_url.rstrip("/") or from_variable
    if not chosen:
        return Endpoint(provider.base_url, key_variable, needs_key=True)
    if provider is _OPENROUTER and not from_variable and urlsplit(chosen).hostname not in _HOSTS_FOR_OPENROUTER_KEY:
        # OpenRouter is only a guess for an unknown model, so its key must not go to an unrelated server.
        key_variable = settings.api_key_env
    return Endpoint(chosen, key_variable, needs_key=False)


def _provider(model: str, environment: Mapping[str, str]) -> _Provider:
    for pattern, provider in _PROVIDERS.items():
        if re.search(pattern, model.lower()):
            return provider
    return _OPENAI if environment.get("OPENAI_BASE_URL") else _OPENROUTER


def _base_url_from_variable(provider: _Provider, environment: Mapping[str, str]) -> str:
    url = environment.get(f"{provider.prefix}_BASE_URL", "").rstrip("/")
    # Anthropic's own clients take ANTHROPIC_BASE_URL without the version.
    if url and provider is _ANTHROPIC and not url.endswith("/v1"):
        return f"{url}/v1"
    return url


def _complete(turn: Turn, base_url: str, key: str) -> Reply:
    request = {"model": turn.settings.model, "messages": _messages(turn), "stream": True}
    body = json.dumps(request).encode()
    headers = {"authorization": f"Bearer {key}"} if key else {}
    timeout = turn.settings.timeout / 1000
    try:
        with http.post(f"{base_url}/chat/completions", body, headers, timeout) as (status, lines):
            if status != 200:
                raise _http_failure(status, lines)
            reply = _read_answer(lines, turn.check)
            turn.emit(reply.text)
            return reply
    except Unreachable as error:
        raise Transient("runner_unreachable", error.message, error.fix) from error


def _messages(turn: Turn) -> list[dict[str, str]]:
    messages = [{"role": "system", "content": turn.instructions}]
    for request, answer in turn.history:
        messages.append({"role": "user", "content": f"{_HISTORY_HEADING}\n{request}"})
        messages.append({"role": "assistant", "content": wording.readable(answer)})
    messages.append({"role": "user", "content": f"{turn.heading}\n{turn.text}"})
    return messages


def _http_failure(status: int, lines: Iterable[str]) -> BridgeError:
    detail = " ".join(islice(lines, _ERROR_LINES))[:_ERROR_CHARACTERS]
    kind = Transient if status in _BUSY_STATUSES else BridgeError
    return kind("runner_failed", f"The model's server answered HTTP {status}: {detail}")


def _read_answer(lines: Iterable[str], check: Callable[[], None]) -> Reply:
    """Read a stream of server-sent events, or the one JSON object of a server that does not stream."""
    chunks: list[_Chunk] = []
    other_lines: list[str] = []
    size = 0
    is_finished = False
    for line in lines:
        check()
        size += len(line)
        if size > _ANSWER_CHARACTERS:
            raise BridgeError("runner_failed", "The model's answer has no end.")
        if not line.startswith("data:"):
            other_lines.append(line)
            continue
        data = line.removeprefix("data:")
        if data.strip() == "[DONE]":
            is_finished = True
            break
        chunks.append(_parse_chunk(data, "delta"))
    unstreamed = "\n".join(other_lines).strip()
    if not chunks and unstreamed.startswith("{"):
        chunks.append(_parse_chunk(unstreamed, "message"))
        is_finished = chunks[0].is_last
    if not (is_finished or any(chunk.is_last for chunk in chunks)):
        raise Transient("runner_failed", "The model's answer broke off.")
    text = "".join(chunk.text for chunk in chunks)
    costs = [chunk.cost for chunk in chunks if chunk.cost is not None]
    return Reply(text.strip(), cost=costs[-1] if costs else None)


def _parse_chunk(data: str, content_key: str) -> _Chunk:
    """Return one piece of an answer. Its text is under `delta` in a stream, and otherwise under `message`."""
    try:
        chunk: dict[str, Any] = json.loads(data)
        choice = (chunk.get("choices") or [{}])[0]
        cost = (chunk.get("usage") or {}).get("cost")
        text = (choice.get(content_key) or {}).get("content") or ""
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        raise _senseless_reply() from None
    # Some servers report a failure under HTTP 200.
    if chunk.get("error") or choice.get("finish_reason") == "error":
        raise BridgeError("runner_failed", f"The model's server failed: {chunk.get('error') or text}")
    if not isinstance(text, str):
        raise _senseless_reply()
    return _Chunk(text, bool(choice.get("finish_reason")), cost if isinstance(cost, int | float) else None)


def _senseless_reply() -> BridgeError:
    return BridgeError("runner_failed", "The model's server sent a reply that makes no sense.")
