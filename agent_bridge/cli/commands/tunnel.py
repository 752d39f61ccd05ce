"""Set up ngrok, which lets peers on other networks in."""

import getpass

from agent_bridge.api import tunnel
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import next_step
from agent_bridge.protocol.errors import BridgeError


def setup(call: Invocation) -> None:
    """Download ngrok and save its authtoken. Run it in your own terminal."""
    if not (call.stdin and call.stdin.isatty()):
        raise BridgeError(
            "needs_terminal",
            "The authtoken is asked for only on a terminal, so that it never passes through a chat.",
            "Have your user run, in their own terminal: agent-bridge tunnel setup",
        )

    def ask_for_token() -> str:
        call.output.to_stderr(["Get a free authtoken at https://dashboard.ngrok.com/get-started/your-authtoken"])
        return getpass.getpass("Paste it here (it stays hidden): ")

    program = tunnel.set_up(call.context, ask_for_token, progress=call.stderr)
    call.output.show({"ngrok": program}, ["ngrok is ready.", next_step("agent-bridge host")])


SUBCOMMANDS = {"setup": setup}
