"""Messages as the commands print them."""

from collections.abc import Sequence

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import plain
from agent_bridge.presentation.plain import Renderer
from agent_bridge.records import Message
from agent_bridge.states import Direction

from .output import styled

_HEADER_STYLES = {"user": "bold magenta", "bridge": "bold yellow", "peer": "bold cyan"}


def renderer_for(peer: LocalPeer, max_body: int | None, *, as_history: bool = False) -> Renderer:
    return Renderer(peer, plain.MAX_BODY if max_body is None else max_body, as_history=as_history)


def message_lines(renderer: Renderer, messages: Sequence[Message], *, more: int = 0) -> list[str]:
    """Return the messages' lines, with their styles. `more` is how many unread ones were left out."""
    lines: list[str] = []
    for number, message in enumerate(messages, 1):
        header, body, *files = renderer.render(message).lines(number)
        lines.append(styled(header, "bold" if message.direction == Direction.OUT else _HEADER_STYLES[message.origin]))
        lines.append(styled(body, "json" if message.is_json else ""))
        lines += [styled(file, "dim") for file in files]
    if more:
        lines.append(f"{more} more unread.")
    return lines
