"""tunnel setup."""

import getpass
import sys

import typer

from agent_bridge.hosting import ngrok
from agent_bridge.protocol.errors import BridgeError

from . import output

tunnel = typer.Typer(name="tunnel", help="Set up ngrok, which lets peers on other networks in.")


@tunnel.command()
def setup() -> None:
    """Download ngrok and save its authtoken. Run it in your own terminal."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise BridgeError(
            "needs_terminal",
            "The authtoken is asked for only on a terminal, so that it never passes through a chat.",
            "Have your user run, in their own terminal: agent-bridge tunnel setup",
        )
    program = ngrok.install()
    print("Get a free authtoken at https://dashboard.ngrok.com/get-started/your-authtoken", file=sys.stderr)
    ngrok.save_token(program, getpass.getpass("Paste it here (it stays hidden): "))
    output.show({"ngrok": program}, ["ngrok is ready.", output.command("next: agent-bridge host")])
