"""send, retract, inbox and log."""

from typing import Annotated

from typer import Argument, Option

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import handover, history, plain, threads
from agent_bridge.client.folder import Home
from agent_bridge.client.handover import LAST_THREAD
from agent_bridge.client.json_text import fields_of
from agent_bridge.client.records import Message
from agent_bridge.client.sending import NO_LISTENER
from agent_bridge.integrations import agent
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import SavedForLater

from . import output
from .shared import (
    END_TURN,
    MaxBody,
    at_most_one,
    duration,
    given_body,
    home_of,
    how_to_listen,
    message_lines,
    next_step,
    open_bridge,
)


def send(
    type_: Annotated[str, Option("--type", help="Such as question, bug_report or fix_ready.")],
    to: Annotated[list[str] | None, Option(help="A role, a peer id or '*'. May be repeated.")] = None,
    thread: Annotated[str | None, Option(help="By default the last one sent to or read.")] = None,
    new_thread: Annotated[bool, Option("--new-thread", help="Send with no thread, and forget it.")] = False,
    reply_to: Annotated[str | None, Option(help="A message id. Fills in thread and recipient.")] = None,
    body: Annotated[str | None, Option(help="JSON or text.")] = None,
    body_file: Annotated[str | None, Option(help="Read the body from a file; - is stdin.")] = None,
    file: Annotated[list[str] | None, Option(help="Attach a file. May be repeated.")] = None,
    expires: Annotated[str | None, Option(help="Unread after this long, such as 30m, it wakes nobody.")] = None,
    redact: Annotated[bool, Option("--redact", help="Mask secrets instead of refusing them.")] = False,
    allow_secret: Annotated[
        str | None, Option(metavar="APPROVAL_ID", help="Send a secret that your user approved.")
    ] = None,
) -> None:
    """Send a message."""
    at_most_one({"--thread": thread, "--new-thread": new_thread or None})
    at_most_one({"--redact": redact or None, "--allow-secret": allow_secret})
    life = None if expires is None else duration("--expires", expires)
    content = given_body(body, body_file) or ""
    bridge = open_bridge()
    home = home_of(bridge)
    agent.adopt_if_free(home)
    try:
        sent = bridge.send(
            type_,
            content,
            to=to,
            thread="" if new_thread else thread,
            default_thread=home.journal.get(LAST_THREAD),
            reply_to=reply_to,
            files=file or (),
            expires=life,
            redact=redact,
            allow_secret=allow_secret,
        )
    except SavedForLater as saved:
        handover.remember_thread(home, saved.thread, forget=new_thread)
        raise
    handover.remember_thread(home, sent.thread, forget=new_thread)
    lines = [plain.sent_line(home.roster(), sent)]
    if threads.is_resting(home.journal, home.roster()):
        lines.append(next_step(home.command("report")))
    warnings = [said for warning in sent.warnings if (said := _for_this_agent(home, warning))]
    output.show(fields_of(sent) | {"warnings": warnings}, lines, warnings)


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


def _for_this_agent(home: Home, warning: str) -> str | None:
    """A background `wait` is not every agent's way to listen."""
    if not warning.startswith(NO_LISTENER) or (step := how_to_listen(home)) == home.command("wait"):
        return warning
    return None if step == END_TURN else f"{NO_LISTENER} To get one, {step}"
