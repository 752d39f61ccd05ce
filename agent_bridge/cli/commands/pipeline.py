"""The `pipeline` command."""

from typing import Annotated

from typer import Option

from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner, show_piped
from agent_bridge.cli.hub_arguments import Files, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation


def pipeline(
    call: Invocation,
    prompt: Prompt,
    step: Annotated[list[str], Option(metavar="PEER[:PREFIX]", help="May be repeated.")],
    accumulate: Annotated[bool, Option("--accumulate", help="Pass on the prompt and all earlier outputs.")] = False,
    timeout: Seconds = DEFAULT_TIMEOUT,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Feed each peer's output to the next. It stops at the first failure."""
    with hub_with_spinner(call, f"{len(step)} steps") as hub:
        piped = hub.pipeline(
            read_prompt(call, prompt), step, accumulate=accumulate, timeout=timeout, files=file or (), redact=redact
        )
    show_piped(call.output, piped)
