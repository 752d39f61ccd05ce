"""The `query` command."""

from agent_bridge.api.hub import QUERY_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner, show_merged
from agent_bridge.cli.hub_arguments import Files, PeerNames, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation


def query(
    call: Invocation,
    prompt: Prompt,
    to: PeerNames,
    timeout: Seconds = QUERY_TIMEOUT,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Ask several peers read-only, and take what comes in time."""
    with hub_with_spinner(call, "Asking") as hub:
        merged = hub.query(read_prompt(call, prompt), to, timeout=timeout, files=file or (), redact=redact)
    show_merged(call.output, merged)
