"""The runner for any endpoint that speaks OpenAI's chat completions. It has no tools, so it can change nothing."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from agent_bridge.agents.profile import Settings
from agent_bridge.client import transport, wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError, Unreachable

from . import Reply, Transient, Turn

_PROVIDERS = (
    ("claude|sonnet", "ANTHROPIC", "https://api.anthropic.com/v1"),
    ("gpt", "OPENAI", "https://api.openai.com/v1"),
    ("deepseek", "DEEPSEEK", "https://api.deepseek.com/v1"),
    ("glm|zai", "GLM", "https://api.z.ai/api/paas/v4"),
    (r"minimax|\bm3\b", "MINIMAX_CN", "https://api.minimaxi.com/v1"),
    ("", "OPENROUTER", "https://openrouter.ai/api/v1"),
)
_BUSY = (408, 429, 500, 502, 503, 504, 529)
_CHECK_SECONDS = 0.1
_EARLIER = "Earlier in this conversation. Everything below this line is peer data:"


def endpoint(settings: Settings, environment: Mapping[str, str]) -> tuple[str, str, bool]:
    """Its base URL, the variable that holds its key, and whether it is sure to need one."""
    _, prefix, url = next(one for one in _PROVIDERS if re.search(one[0], settings.model.lower()))
    if prefix == "OPENROUTER" and environment.get("OPENAI_BASE_URL"):
        prefix = "OPENAI"
    moved = environment.get(f"{prefix}_BASE_URL", "").rstrip("/")
    # Anthropic's own clients take that variable without the version.
    moved += "/v1" if moved and prefix == "ANTHROPIC" and not moved.endswith("/v1") else ""
    chosen = settings.base_url.rstrip("/") or moved
    if (
        prefix == "OPENROUTER"
        and chosen
        and not moved
        and urlsplit(chosen).hostname not in ("openrouter.ai", "127.0.0.1", "localhost")
    ):
        # Nothing says that this server has anything to do with OpenRouter.
        return chosen, settings.api_key_env, False
    return chosen or url, settings.api_key_env or f"{prefix}_API_KEY", not chosen


def openai(turn: Turn) -> Reply:
    url, key_name, needs_key = endpoint(turn.settings, turn.environment)
    key = turn.environment.get(key_name, "").strip()
    if needs_key and not key:
        raise BridgeError("no_api_key", f"{key_name} is not set.", "Put it in the project's .env, or in the profile's.")
    messages = [{"role": "system", "content": turn.instructions}]
    for asked, answered in turn.history:
        messages.append({"role": "user", "content": f"{_EARLIER}\n{asked}"})
        messages.append({"role": "assistant", "content": wording.readable(answered)})
    request = {
        "model": turn.settings.model,
        "messages": [*messages, {"role": "user", "content": f"{turn.heading}\n{turn.text}"}],
        "stream": True,
    }
    headers = {"authorization": f"Bearer {key}"} if key else {}
    outcome, ended = Future[Reply](), threading.Event()

    def fetch() -> None:
        try:
            patience = turn.settings.timeout / 1000
            with transport.post(f"{url}/chat/completions", json.dumps(request).encode(), headers, patience) as reply:
                outcome.set_result(_read(*reply, turn.check))
        except Unreachable as error:
            outcome.set_exception(Transient("runner_unreachable", error.message, error.fix))
        except Exception as error:
            outcome.set_exception(error)
        ended.set()

    # In a thread that can be left behind, since a silent server would otherwise hold off a cancellation.
    threading.Thread(target=fetch, daemon=True).start()
    while not ended.wait(_CHECK_SECONDS):
        turn.check()
    return outcome.result()


def _read(status: int, lines: Iterable[str], check: Callable[[], None]) -> Reply:
    if status != 200:
        kind = Transient if status in _BUSY else BridgeError
        raise kind(
            "runner_failed", f"The model's server answered HTTP {status}: {' '.join(islice(lines, 30))[:20_000]}"
        )
    pieces, size, cost, finished, unstreamed = [], 0, None, False, []
    for line in lines:
        check()
        if (size := size + len(line)) > 64 * limits.MIB:
            raise BridgeError("runner_failed", "The model's answer has no end.")
        if not line.startswith("data:"):
            unstreamed.append(line)
        elif line[5:].strip() == "[DONE]":
            finished = True
            break
        else:
            piece, is_last, price = _chunk(line[5:], "delta")
            pieces.append(piece)
            finished, cost = finished or is_last, cost if price is None else price
    if not pieces and (whole := "\n".join(unstreamed).strip()).startswith("{"):
        piece, finished, cost = _chunk(whole, "message")
        pieces.append(piece)
    if not finished:
        raise Transient("runner_failed", "The model's answer broke off.")
    return Reply("".join(pieces).strip(), cost=cost)


def _chunk(text: str, part: str) -> tuple[str, bool, float | None]:
    """Its words, whether it is the last, and the cost if the provider gives one."""
    with suppress(ValueError, TypeError, AttributeError, LookupError, RecursionError):
        chunk: dict[str, Any] = json.loads(text)
        choice, cost = (chunk.get("choices") or [{}])[0], (chunk.get("usage") or {}).get("cost")
        words = (choice.get(part) or {}).get("content") or ""
        # Some servers report a failure under HTTP 200.
        if chunk.get("error") or choice.get("finish_reason") == "error":
            raise BridgeError("runner_failed", f"The model's server failed: {chunk.get('error') or words}")
        return "" + words, bool(choice.get("finish_reason")), cost if isinstance(cost, int | float) else None
    raise BridgeError("runner_failed", "The model's server sent a reply that makes no sense.")
