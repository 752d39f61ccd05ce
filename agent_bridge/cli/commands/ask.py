"""The `ask` command."""

from typing import Annotated

from typer import Option

from agent_bridge.agents.records import Answer
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.hub_arguments import Files, Key, PeerName, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.live_answer import OnOutput, ask_and_show


def ask(
    call: Invocation,
    peer: PeerName,
    prompt: Prompt,
    thread: Annotated[str | None, Option(help="Each thread is a conversation of its own.")] = None,
    key: Key = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Ask one peer, and wait for its answer. A terminal shows an agent's output as it is made."""
    hub = call.open_peer().hub
    hub.on_warning = call.output.warnings.append
    text = read_prompt(call, prompt)

    def asking(on_output: OnOutput) -> Answer:
        return hub.ask(
            peer, text, timeout=timeout, thread=thread, key=key, on_output=on_output, files=file or (), redact=redact
        )

    ask_and_show(call.output, f"Asking {peer}", asking)
