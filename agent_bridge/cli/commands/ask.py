"""The `ask` command."""

from typing import Annotated

from typer import Option

from agent_bridge.agents.records import Answer
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cli.hub_arguments import Files, Key, PeerName, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.live_answer import OnOutput, ask_and_show
from agent_bridge.presentation import plain, presence_text
from agent_bridge.protocol import names
from agent_bridge.states import Activity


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
    asker = call.open_peer()
    hub = asker.hub
    hub.on_warning = call.output.warnings.append
    text = read_prompt(call, prompt)

    def asking(on_output: OnOutput) -> Answer:
        return hub.ask(
            peer, text, timeout=timeout, thread=thread, key=key, on_output=on_output, files=file or (), redact=redact
        )

    if call.output.is_terminal:
        call.output.to_stderr(_absences(asker, peer))
    ask_and_show(call.output, f"Asking {peer}", asking)


def _absences(asker: LocalPeer, name: str) -> list[str]:
    """Return a line if the peer's agent will not hear the question now, since a person would watch a spinner."""
    return [
        f"{plain.marked(one.role)} is not listening ({presence_text.of_peer(one)}), so the answer may take long. "
        "Ctrl-C takes the question back; `agent-bridge send --type question` leaves one without waiting."
        for one in asker.status().peers
        if name.lower() in (one.role, names.short(one.peer_id), one.peer_id)
        and not one.service
        and one.presence not in (Activity.LISTENING, Activity.WORKING)
    ]
