"""The `delegate` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.arguments import seconds
from agent_bridge.cli.hub_arguments import Files, PeerName, Prompt, Redact, read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol import names


def delegate(
    call: Invocation,
    peer: PeerName,
    prompt: Prompt,
    callback: Annotated[str | None, Option(metavar="URL", help="This machine posts the outcome there.")] = None,
    priority: Annotated[str, Option(help="urgent, high, medium or low.")] = "medium",
    timeout: Annotated[
        float | None, Option(min=0, callback=seconds, help="Wait this long for the peer to take it up, or exit 2.")
    ] = None,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Hand a peer a task, and print its id without waiting for the result."""
    source = call.open_peer()
    if callback:
        call.daemon.start()
    hub = source.hub
    hub.on_warning = call.output.warnings.append
    task = hub.delegate(
        peer, read_prompt(call, prompt), callback=callback, priority=priority, files=file or (), redact=redact
    )
    if timeout is not None:
        with call.output.spinner(f"Waiting for {peer}"):
            task = source.tasks.wait(task.id, timeout, until_taken=True)
    secret_file = None
    note = None
    if callback:
        secret_file = source.callback_secret_file
        note = f"The callback is signed with the secret in {wording.escape(call.context.shown(secret_file))}"
    warnings = [warning for warning in source.tasks.cautions(task) if warning not in call.output.warnings]
    fields = fields_of(task) | {"callback_secret_file": secret_file, "warnings": warnings}
    call.output.show(fields, [names.short(task.id)], warnings, note)
