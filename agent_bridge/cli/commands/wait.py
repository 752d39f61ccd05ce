"""The `wait` command."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from agent_bridge.api.conversation import SETTLE_SECONDS
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cli.arguments import MaxBody, Timeout, seconds
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.message_text import message_lines, renderer_for
from agent_bridge.cli.output import next_step
from agent_bridge.cli.transfer_text import showing_transfers
from agent_bridge.coding_agents import conversations, listening
from agent_bridge.coding_agents.clients import claude
from agent_bridge.protocol.errors import BridgeError, ListenerRunning, TimedOut, Unreachable

# Gemini CLI loses the output of a background command that ends within a moment of its start.
_SHORTEST_RING_SECONDS = 1.0


def wait(
    call: Invocation,
    timeout: Timeout = None,
    settle: Annotated[
        float | None, Option(min=0, callback=seconds, help="Most seconds to collect a batch. By default 3.")
    ] = None,
    max_body: MaxBody = None,
    takeover: Annotated[bool, Option("--takeover", help="Replace the listener that is running.")] = False,
    # `send --wait` gives this. Its caller has typed no `wait`, and must not be told to repeat what it did type.
    after_send: Annotated[bool, Option("--after-send", hidden=True)] = False,
) -> None:
    """Block until there is mail, and print it. Run it in a background shell."""
    peer = call.open_peer()
    lifeline = listening.Lifeline(call.context, call.daemon.join_if_new)
    _refuse_discarded_output(call)
    call.daemon.start_for_listener(peer)
    again = _same_again(call, {"--timeout": timeout, "--settle": settle, "--max-body": max_body})
    if listening.speaks_as_user(call.context) and timeout != 0 and not call.output.is_json:
        peer.conversation.finish_sending()
        _ring_once(call, peer, lifeline, math.inf if timeout is None else timeout)
        return
    listening.refuse_unseen_turn(peer)
    needs_ring = listening.needs_ring(peer)
    if timeout is None:
        # An agent that needs a ring is not woken by this process's exit, so it must not be left blocking.
        timeout = 0 if needs_ring else listening.default_timeout(call.context)
    renderer = renderer_for(peer, max_body)
    listener = peer.conversation.listen(lambda _: lifeline.check(), takeover=takeover, expendable=True, ends_burst=True)
    with listener:
        listening.adopt(peer)
        with _advising(peer, again, needs_ring=needs_ring), showing_transfers(call.output, peer):
            batch = listener.take(renderer, timeout, SETTLE_SECONDS if settle is None else settle)
        if batch.cycle_ended:
            step = peer.command("report")
        elif needs_ring and not batch.more:
            step = listening.next_step(peer)
        else:
            step = peer.command(again)
        is_flagged_rearm = again != "wait" and step == peer.command(again) and not after_send
        lines = [*message_lines(renderer, batch.messages, more=batch.more), *batch.grants]
        lines.append(next_step("the same wait" if is_flagged_rearm else step))
        lifeline.check(now=True)
        fields = {"messages": batch.messages, "more": batch.more, "grants": batch.grants, "next": step}
        call.output.show(fields, lines, note=batch.note)
        call.flush_mail(peer, batch.messages, exit_code=0)
        listener.confirm(batch)


def _ring_once(call: Invocation, peer: LocalPeer, lifeline: listening.Lifeline, timeout: float) -> None:
    """Wait as a doorbell, and print the fixed line in place of the mail."""
    started = time.monotonic() - call.context.waited
    if not call.context.noted("has rung"):
        listening.adopt(peer)
    call.context.note("has rung", True)

    def check() -> None:
        lifeline.check()
        if conversations.is_outsider(peer):
            raise ListenerRunning("replaced", "Another conversation has taken the bridge over.", "Do not re-arm.")

    with peer.waking.doorbell(check, lock_timeout=timeout) as doorbell:
        doorbell.await_ring(timeout)
        time.sleep(max(0, started + _SHORTEST_RING_SECONDS - time.monotonic()))
        call.output.show({}, [peer.waking.fixed_line()])


def _refuse_discarded_output(call: Invocation) -> None:
    if claude.session_of(call.context) and call.output.is_discarded():
        fix = "Run it with your tool's background option, without `&` or a redirection."
        raise BridgeError("output_discarded", "Its output goes to the null device, so mail would be lost.", fix)


def _same_again(call: Invocation, flags: dict[str, float | None]) -> str:
    """Return the arguments that listen again in the same way."""
    words = ["wait", *(f"{flag} {value:.15g}" for flag, value in flags.items() if value is not None)]
    if call.output.is_json:
        words.append("--json")
    return " ".join(words)


@contextmanager
def _advising(peer: LocalPeer, again: str, *, needs_ring: bool) -> Iterator[None]:
    """Add to a timeout or an outage whether the agent should run `wait` again."""
    try:
        yield
    except TimedOut as quiet:
        step = f"Do not re-arm; {listening.next_step(peer)}" if needs_ring else f"Listen again: {peer.command(again)}"
        raise TimedOut(quiet.code, quiet.message, f"This is normal. {step}") from None
    except Unreachable as outage:
        # The next `wait` would fail at once, and each exit costs the agent a turn.
        if needs_ring or outage.code == "sandbox":
            raise Unreachable(outage.code, outage.message, f"Do not re-arm. {outage.fix}") from None
        raise
