"""A chat request, and the one prompt that is made of its messages."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agent_bridge.presentation import wording
from agent_bridge.protocol import crypto
from agent_bridge.protocol.errors import BridgeError

_INSTRUCTING_ROLES = ("system", "developer")


class _Fields(BaseModel):
    # Clients send many settings for sampling, which an agent's profile decides.
    model_config = ConfigDict(strict=True, frozen=True, extra="ignore")


class _Part(_Fields):
    type: str
    text: str | None = None
    refusal: str | None = None


class _Message(_Fields):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type not in ("text", "refusal") for part in self.content):
            raise _unsupported("Only text can be sent here.", "For a file, use: agent-bridge ask AGENT --file PATH")
        return "\n".join(part.text or part.refusal or "" for part in self.content)


class _StreamOptions(_Fields):
    include_usage: bool | None = None


class ChatRequest(_Fields):
    """The fields of `POST /v1/chat/completions` that matter here."""

    model: str | None = None
    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    user: str | None = None
    n: int | None = None
    tool_choice: Any = None
    response_format: dict[str, Any] | None = None

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    @property
    def has_history(self) -> bool:
        """Whether the client keeps the conversation itself, and has sent what the agent said before."""
        return any(message.role == "assistant" for message in self.messages)

    def on_behalf(self, session: str | None) -> str:
        """Return a token for whose memory the request uses, or nothing if it is the token holder's own."""
        if not (self.user or session):
            return ""
        who = {"user": self.user} if self.user else {"session": session}
        return crypto.digest("chat-user", json.dumps(who)).hex()[:32]

    def latest_at(self) -> int:
        """Return where the user's last message starts in the prompt."""
        return len(self.prompt()) - len(self._turns[-1].text)

    @property
    def _turns(self) -> list[_Message]:
        return [message for message in self.messages if message.role not in _INSTRUCTING_ROLES]

    def prompt(self) -> str:
        """Return the messages as one request. Earlier ones are quoted, so that none can pass for another's."""
        instructions = [message.text for message in self.messages if message.role in _INSTRUCTING_ROLES]
        turns = self._turns
        if not turns or turns[-1].role != "user" or not turns[-1].text.strip():
            raise BridgeError("usage", "The last message must be the user's, and have some text.", "Add one.")
        sections = []
        if any(text.strip() for text in instructions):
            sections.append("\n".join(["Instructions for this conversation:", *instructions]))
        if earlier := [f"{message.role}: {wording.quote(message.text)}" for message in turns[:-1]]:
            sections.append("\n".join(["The conversation so far, in which you are the assistant:", *earlier]))
        if not sections:
            return turns[-1].text
        return "\n\n".join([*sections, f"Answer this message from the user:\n{turns[-1].text}"])


def parse(raw: bytes) -> ChatRequest:
    """Return the request in a body. Raises for one that asks for what an agent's answer cannot promise."""
    try:
        request = ChatRequest.model_validate(json.loads(raw))
    except ValidationError as failure:
        # pydantic's own words would quote the caller's text.
        where = ".".join(map(str, failure.errors()[0]["loc"][:3]))
        cause = f"`{where}` is missing or wrong." if where else "The body is not a JSON object."
        raise BridgeError("usage", cause) from None
    except (ValueError, RecursionError):
        raise BridgeError("usage", "The body is not JSON.") from None
    if request.n not in (None, 1):
        raise _unsupported("An agent gives one answer to a request.", "Leave `n` out.")
    if request.tool_choice not in (None, "auto", "none"):
        raise _unsupported("An agent uses its own tools, and never calls the client's.", "Leave `tool_choice` out.")
    if request.response_format and request.response_format.get("type") != "text":
        raise _unsupported("An agent cannot be held to a `response_format`.", "Ask for the format in a message.")
    return request


def _unsupported(cause: str, fix: str) -> BridgeError:
    return BridgeError("unsupported", cause, fix)
