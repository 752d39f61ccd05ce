"""wait, hook and ring: the three ways in which mail wakes an agent."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from agent_bridge.api import courier_of
from agent_bridge.client import handover, plain
from agent_bridge.client.listener import Listener
from agent_bridge.integrations import agent
from agent_bridge.protocol.errors import BridgeError, TimedOut, Unreachable

from . import output
from .shared import MaxBody, Timeout, how_to_listen, message_lines, next_step, open_bridge, refuse_in_sandbox, seconds

_WAKE = 2


def wait(
    timeout: Timeout = None,
    settle: Annotated[
        float | None, Option(min=0, callback=seconds, help="Seconds to collect a batch. By default 3.")
    ] = None,
    max_body: MaxBody = None,
    takeover: Annotated[bool, Option("--takeover", help="Replace the listener that is running.")] = False,
) -> None:
    """Block until there is mail, and print it. Run it in a background shell."""
    courier, lifeline = courier_of(open_bridge()), agent.Lifeline()
    home = courier.home
    given = {"--timeout": timeout, "--settle": settle, "--max-body": max_body}
    again = "wait" + "".join(f" {flag} {value:.15g}" for flag, value in given.items() if value is not None)
    again += " --json" if output.invocation.json else ""
    needs_ring = home.has_ring() or "CODEX_THREAD_ID" in os.environ
    if "CLAUDE_CODE_SESSION_ID" in os.environ and output.is_discarded():
        fix = "Run it with your tool's background option, without `&` or a redirection."
        raise BridgeError("output_discarded", "Its output goes to the null device, so mail would be lost.", fix)
    if timeout is None:
        # An agent that needs a ring is not woken by this process's exit, so it must not be left blocking.
        timeout = 0 if needs_ring else agent.default_timeout()
    renderer = plain.Renderer(home, plain.MAX_BODY if max_body is None else max_body)
    with Listener(courier, takeover=takeover, expendable=True, check=lambda _: lifeline.check()) as listener:
        agent.adopt(home)
        try:
            batch = handover.take(
                home, listener, renderer, timeout, handover.SETTLE_SECONDS if settle is None else settle
            )
        except TimedOut as quiet:
            step = f"Do not re-arm; {how_to_listen(home)}" if needs_ring else f"Listen again: {home.command(again)}"
            raise TimedOut(quiet.code, quiet.message, f"This is normal. {step}") from None
        except Unreachable as outage:
            # It would fail again at once, and each exit costs the agent a turn.
            if needs_ring or outage.code == "sandbox":
                outage.fix = f"Do not re-arm. {outage.fix}"
            raise
        step = how_to_listen(home) if needs_ring and not batch.more else home.command(again)
        step = home.command("report") if batch.cycle_ended else step
        lines = message_lines(renderer, batch.messages) + ([f"{batch.more} more unread."] if batch.more else [])
        lifeline.check(now=True)
        fields = {"messages": batch.messages, "more": batch.more, "next": step}
        output.show(fields, [*lines, next_step(step)], note=batch.note)
        handover.confirm(home, listener, batch)


def hook() -> None:
    """Claude Code's Stop hook, which `setup` installs. It wakes the conversation with the mail."""
    from agent_bridge.integrations import hook

    event: object = None
    with suppress(ValueError, OSError):
        event = json.loads(sys.stdin.buffer.read()) if sys.stdin and not sys.stdin.isatty() else {}
    event = event if isinstance(event, dict) else {}
    session = event.get("session_id") or os.environ.get("CLAUDE_CODE_SESSION_ID")
    places = [Path(str(place)) for place in (event.get("cwd"), os.environ.get("CLAUDE_PROJECT_DIR")) if place]
    try:
        if session and hook.run(str(session), [*places, Path.cwd()], output.tell_claude):
            raise Exit(_WAKE)
    except BridgeError as error:
        # Any exit but 0 and 2 is shown to the user, and only the user can mend these.
        if error.code != "agent_gone":
            raise BridgeError(error.code, error.message, error.fix) from error


def ring(
    client: Annotated[Literal["codex"] | None, Argument(metavar="[codex]", help="Wake a Codex thread.")] = None,
    command: Annotated[
        str | None, Option("--exec", help="Run this shell command instead. It gets one fixed line on stdin.")
    ] = None,
    thread: Annotated[str | None, Option(help="By default the Codex thread that last used the bridge.")] = None,
) -> None:
    """Fetch and send mail for an agent, and wake it. Run it in your own terminal, outside any sandbox."""
    from agent_bridge.integrations.bells import CodexBell, CommandBell
    from agent_bridge.integrations.ring import Ring

    if (client is None) == (not command) or (command and thread):
        raise BridgeError("usage", "Name one way to wake the agent.", "Either `ring codex` or `ring --exec CMD`.")
    refuse_in_sandbox(even_with_network=True)
    courier = courier_of(open_bridge())
    bell = CommandBell(command) if command else CodexBell(courier.home, thread)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    Ring(courier, bell, output.progress).run()
