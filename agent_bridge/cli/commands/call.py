"""The `call` command."""

from typing import Annotated

from typer import Argument

from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner
from agent_bridge.cli.hub_arguments import PeerName, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import styled
from agent_bridge.presentation import json_text
from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError


def call(
    invocation: Invocation,
    peer: PeerName,
    method: Annotated[str, Argument(metavar="METHOD", help="The name that it was registered under.")],
    params: Annotated[str, Argument(metavar="[PARAMS]", help="A JSON object or array, or - for stdin.")] = "{}",
    timeout: Seconds = DEFAULT_TIMEOUT,
) -> None:
    """Call a method that an agent has registered from Python."""
    text = read_prompt(invocation, params)
    if not body.is_json(text):
        cause = f"PARAMS is not a JSON object or array ({body.syntax_error(text) or 'it is a plain value'})."
        raise BridgeError("usage", cause, """Give it like '{"amount": 5}'.""")
    with hub_with_spinner(invocation, f"Calling {peer}") as hub:
        result = hub.call(peer, method, body.value(text), timeout=timeout)
    invocation.output.show({"result": result}, [styled(json_text.dumps(result), "json")])
