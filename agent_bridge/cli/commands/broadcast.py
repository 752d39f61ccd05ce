"""The `broadcast` command."""

from typing import Annotated

from typer import Option

from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner, show_merged
from agent_bridge.cli.hub_arguments import Files, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation


def broadcast(
    call: Invocation,
    prompt: Prompt,
    race: Annotated[bool, Option("--race", help="Return with the first success, and cancel the rest.")] = False,
    timeout: Seconds = DEFAULT_TIMEOUT,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Ask every other peer."""
    with hub_with_spinner(call, "Asking everyone") as hub:
        merged = hub.broadcast(read_prompt(call, prompt), race=race, timeout=timeout, files=file or (), redact=redact)
    show_merged(call.output, merged)
