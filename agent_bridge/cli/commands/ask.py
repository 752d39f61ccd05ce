"""The `ask` command."""

from typing import Annotated

from typer import Option

from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner, show_answer
from agent_bridge.cli.hub_arguments import Key, PeerName, Prompt, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation


def ask(
    call: Invocation,
    peer: PeerName,
    prompt: Prompt,
    thread: Annotated[str | None, Option(help="Each thread is a conversation of its own.")] = None,
    key: Key = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
) -> None:
    """Ask one peer, and wait for its answer."""
    with hub_with_spinner(call, f"Asking {peer}") as hub:
        answer = hub.ask(peer, read_prompt(call, prompt), timeout=timeout, thread=thread, key=key)
    show_answer(call.output, answer)
