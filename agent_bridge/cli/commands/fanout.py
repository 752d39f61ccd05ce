"""The `fanout` command."""

from typing import Annotated, Literal

from typer import Option

from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner, show_merged
from agent_bridge.cli.hub_arguments import Files, PeerNames, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation


def fanout(
    call: Invocation,
    prompt: Prompt,
    to: PeerNames,
    merge: Annotated[Literal["concat", "vote", "best", "first_success"], Option(help="How to merge.")] = "concat",
    judge: Annotated[str | None, Option(metavar="PEER", help="Who picks the best.")] = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Ask several peers at once, and merge their answers."""
    with hub_with_spinner(call, "Asking") as hub:
        merged = hub.fanout(
            read_prompt(call, prompt), to, merge=merge, judge=judge, timeout=timeout, files=file or (), redact=redact
        )
    show_merged(call.output, merged)
