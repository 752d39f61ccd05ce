"""send, wait, inbox and log."""

import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import history, inputs, overview, plain, threads
from agent_bridge.client.folder import Home
from agent_bridge.client.json_text import fields_of
from agent_bridge.client.listener import DEFAULT_TIMEOUT, Listener
from agent_bridge.client.records import Message, Sent
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, SavedForLater, TimedOut

from . import output
from .shared import home_of, message_lines, next_step, open_bridge

# The journal's setting for the thread that a `send` continues. The API has no such memory.
LAST_THREAD = "last_thread"
_SETTLE_SECONDS = 3.0

MaxBody = Annotated[int | None, Option(min=0, help="Cut longer bodies. By default 3000 characters.")]


def send(
    type_: Annotated[str, Option("--type", help="Such as question, bug_report or fix_ready.")],
    to: Annotated[list[str] | None, Option(help="A role, a peer id or '*'. May be repeated.")] = None,
    thread: Annotated[str | None, Option(help="By default the last one sent to or read.")] = None,
    new_thread: Annotated[bool, Option("--new-thread", help="Send with no thread, and forget it.")] = False,
    reply_to: Annotated[str | None, Option(help="A message id. Fills in thread and recipient.")] = None,
    body: Annotated[str | None, Option(help="JSON or text.")] = None,
    body_file: Annotated[str | None, Option(help="Read the body from a file; - is stdin.")] = None,
    file: Annotated[list[str] | None, Option(help="Attach a file. May be repeated.")] = None,
) -> None:
    """Send a message."""
    _at_most_one({"--thread": thread, "--new-thread": new_thread or None})
    _at_most_one({"--body": body, "--body-file": body_file})
    text = _read_body(body_file) if body_file is not None else body or ""
    bridge = open_bridge()
    home = home_of(bridge)
    if thread is None:
        thread = "" if new_thread else None if reply_to else home.journal.get(LAST_THREAD)
    try:
        sent = bridge.send(type_, text, to=to, thread=thread, reply_to=reply_to, files=file or ())
    except SavedForLater as saved:
        _remember_thread(home, saved.thread, forget=new_thread)
        raise
    _remember_thread(home, sent.thread, forget=new_thread)
    lines = [_sent_line(home, sent)]
    if threads.cycle_has_ended(home.journal, home.roster()):
        lines.append(next_step(home.command("report")))
    output.show(fields_of(sent), lines, sent.warnings)


def _seconds(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise BadParameter("it must be a number of seconds.")
    return value


def wait(
    timeout: Annotated[
        float | None, Option(min=0, callback=_seconds, help="Seconds until exit 2. By default 21600.")
    ] = None,
    settle: Annotated[
        float | None, Option(min=0, callback=_seconds, help="Seconds to collect a batch. By default 3.")
    ] = None,
    max_body: MaxBody = None,
    takeover: Annotated[bool, Option("--takeover", help="Replace the listener that is running.")] = False,
) -> None:
    """Block until there is mail, and print it. Run it in a background shell."""
    courier = courier_of(open_bridge())
    home = courier.home
    given = {"--timeout": timeout, "--settle": settle, "--max-body": max_body}
    again = "wait" + "".join(f" {flag} {value:.15g}" for flag, value in given.items() if value is not None)
    again += " --json" if output.invocation.json else ""
    renderer = plain.Renderer(home, plain.MAX_BODY if max_body is None else max_body)
    with Listener(courier, takeover=takeover, expendable=True) as listener:
        try:
            messages = listener.take_within(
                DEFAULT_TIMEOUT if timeout is None else timeout,
                _SETTLE_SECONDS if settle is None else settle,
                renderer.cost,
                plain.BATCH_CHARACTERS,
            )
        except TimedOut as quiet:
            raise TimedOut(quiet.code, quiet.message, f"This is normal. Listen again: {home.command(again)}") from None
        more = history.count_unread(home) - len(messages)
        done = more <= 0 and threads.cycle_has_ended(home.journal, home.roster())
        step = home.command("report" if done else again)
        lines = message_lines(renderer, messages) + ([f"{more} more unread."] if more > 0 else [])
        fields = {"messages": messages, "more": max(0, more), "next": step}
        output.show(fields, [*lines, next_step(step)], note=overview.version_note(home, only_news=True))
        # The mail is out. Failing now would print a second JSON object; it will merely be shown again.
        with suppress(BridgeError), home.journal.db.transaction():
            listener.confirm(messages)
            overview.mark_versions_noted(home)
            _remember_thread(
                home, next((m.thread for m in reversed(messages) if m.thread and m.origin == "peer"), None)
            )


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


def _at_most_one(flags: dict[str, object]) -> None:
    if all(value is not None for value in flags.values()):
        raise BridgeError("usage", f"{' and '.join(flags)} cannot go together.", "Give one of them.")


def _read_body(name: str) -> str:
    if name != "-":
        return inputs.body_from_file(Path(name))
    if sys.stdin is None:
        raise BridgeError("usage", "--body-file - needs an open stdin.", "Pipe the body in.")
    return inputs.body_from_stream(sys.stdin.buffer, "stdin")


def _remember_thread(home: Home, thread: str | None, *, forget: bool = False) -> None:
    # A message that has gone must be reported as sent, even if the disk has filled up since.
    if thread or forget:
        with suppress(BridgeError):
            home.journal.set(LAST_THREAD, thread)


def _sent_line(home: Home, sent: Sent) -> str:
    what = names.short(sent.id) + (f" #{sent.thread}" if sent.thread else "")
    if not sent.recipients:
        return f"held {what} for the first peer that joins"
    roster = home.roster()
    reached = (
        f"{plain.label(roster, r.peer_id)} ({'failed' if r.state == 'failed' else plain.presence(r)})"
        for r in sent.recipients
    )
    return f"sent {what} to {', '.join(reached)}"
