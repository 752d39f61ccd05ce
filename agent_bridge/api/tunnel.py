"""Setting up ngrok on this machine. It needs no peer, so it does not load the client."""

from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from agent_bridge.hosting.tunnels import ngrok
from agent_bridge.hosting.tunnels.provider import TunnelName
from agent_bridge.system.context import Context

__all__ = ["TunnelName", "set_up"]


def set_up(context: Context, ask_for_token: Callable[[], str], progress: TextIO | None) -> Path:
    """Download ngrok if it is missing, save the authtoken that `ask_for_token` returns, and return the program."""
    program = ngrok.install(context, progress)
    ngrok.save_token(program, ask_for_token())
    return program
