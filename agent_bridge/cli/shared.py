"""What several commands need."""

from collections.abc import Sequence

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client.folder import Home
from agent_bridge.client.plain import Renderer
from agent_bridge.client.records import Message

from . import output

_HEADER_STYLES = {"user": "bold magenta", "bridge": "bold yellow", "peer": "bold cyan"}


def open_bridge() -> Bridge:
    return Bridge.open(peer=output.invocation.peer)


def home_of(bridge: Bridge) -> Home:
    return courier_of(bridge).home


def next_step(line: str) -> str:
    return output.command(f"next: {line}")


def message_lines(renderer: Renderer, messages: Sequence[Message]) -> list[str]:
    lines: list[str] = []
    for number, message in enumerate(messages, 1):
        header, body, *files = renderer.render(message).lines(number)
        lines.append(output.styled(header, "bold" if message.direction == "out" else _HEADER_STYLES[message.origin]))
        lines.append(output.styled(body, "json" if message.is_json else ""))
        lines += (output.styled(file, "dim") for file in files)
    return lines
