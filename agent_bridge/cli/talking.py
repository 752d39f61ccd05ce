"""retract, inbox and log."""

from typing import Annotated

from typer import Argument, Option

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import history, plain
from agent_bridge.client.records import Message
from agent_bridge.protocol import names

from . import output
from .shared import (
    MaxBody,
    home_of,
    message_lines,
    open_bridge,
)


def retract(message: Annotated[str, Argument(metavar="MSG", help="The id of a message of yours.")]) -> None:
    """Keep a sent message from waking anyone who has not read it."""
    bridge = open_bridge()
    read_by = bridge.retract(message)
    retracted = history.find(home_of(bridge), message).id
    warnings = [f"Already read by {', '.join(read_by)}. If it matters, send a correction."] if read_by else []
    fields = {"id": retracted, "read_by": read_by, "warnings": warnings}
    output.show(fields, [f"retracted {names.short(retracted)}"], warnings)


def inbox(max_body: MaxBody = None) -> None:
    """Show unread mail, and leave it unread."""
    bridge = open_bridge()
    _show_messages(bridge, bridge.inbox(), max_body, "No unread mail.", as_history=False)


def log(
    n: Annotated[int, Option("--n", "-n", min=1, help="How many of the latest.")] = 20,
    thread: Annotated[str | None, Option(help="Only this thread.")] = None,
    search: Annotated[str | None, Option(help="Only messages with all these words.")] = None,
    max_body: MaxBody = None,
) -> None:
    """Show the history, with the state of each sent message."""
    bridge = open_bridge()
    _show_messages(bridge, bridge.log(n, thread=thread, search=search), max_body, "No messages.", as_history=True)


def _show_messages(
    bridge: Bridge, messages: list[Message], max_body: int | None, nothing: str, *, as_history: bool
) -> None:
    courier = courier_of(bridge)
    warnings = [str(courier.failure)] if courier.failure else []
    lines = []
    if not output.invocation.json:
        renderer = plain.Renderer(courier.home, plain.MAX_BODY if max_body is None else max_body, as_history=as_history)
        # `log` prints as many as were asked for. An inbox can hold any number.
        shown = messages if as_history else plain.within(messages, renderer.cost, plain.BATCH_CHARACTERS)
        lines = message_lines(renderer, shown) or [nothing]
        lines += [f"{len(messages) - len(shown)} more unread."] if len(shown) < len(messages) else []
    output.show({"messages": messages, "warnings": warnings}, lines, warnings)
