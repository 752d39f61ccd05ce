"""The `brief` command."""

from typing import Annotated

from typer import Option

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents import conversations, listening
from agent_bridge.presentation import brief_text
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol import names
from agent_bridge.records import Status
from agent_bridge.states import Activity

_THREADS_SHOWN = 5


def brief(
    call: Invocation,
    take_over: Annotated[
        bool, Option("--take-over", help="Make the conversation that runs this the one that mail wakes.")
    ] = False,
) -> None:
    """Say in under 1,000 characters who you are, the peers, the threads, what is open, and the next step."""
    peer = call.open_peer()
    if take_over:
        peer.require_membership()
        listening.adopt(peer)
        peer.conversation.expect_mail()
    status = peer.status()
    threads = peer.conversation.recent_threads(_THREADS_SHOWN)
    step = _next_step(peer, status)
    fields = fields_of(status) | {"threads": threads, "next": step}
    call.output.show(fields, brief_text.lines(peer.roster(), status, threads, step))


def _next_step(peer: LocalPeer, status: Status) -> str:
    if status.ended and status.unread and status.presence != Activity.PAUSED:
        return peer.command("wait --timeout 0")
    if status.ended:
        return f"nothing. The history is in: {peer.command('log')}"
    if conversations.is_outsider(peer):
        return f"nothing, unless your user asks you to take the bridge over: {peer.command('brief --take-over')}"
    if status.presence == Activity.PAUSED:
        return f"your user has paused mail. To hear it afterwards: {listening.next_step(peer)}"
    if peer.runs_relay and not status.reachable:
        return "start this machine's relay: agent-bridge up"
    if owed := next((request for request in status.owed if request.read), None):
        log = f"log --thread {owed.thread}" if owed.thread else "log"
        reply = " or ".join(peer.conversation.types_that_answer(owed.type))
        return f"reply to {names.short(owed.id)} with {reply}. To read it again: {peer.command(log)}"
    if peer.conversation.is_resting() and not status.unread:
        return peer.command("report")
    return listening.next_step(peer)
