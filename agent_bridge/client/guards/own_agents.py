"""Keeping an unprompted agent from using this folder's service peers.

A persistent agent does whatever its owner asks, and a coordinator reads all mail. `ask` therefore has no allow rule,
and `send`, `task` and `--as` must not be a way round its prompt.
"""

from collections.abc import Iterable

from agent_bridge.client.caller import Caller
from agent_bridge.client.folder import Home
from agent_bridge.protocol.errors import BridgeError

_FIX = "Ask them. If they agree, run the command with --confirm first: agent-bridge --confirm COMMAND …"


def refuse_request(home: Home, to: Iterable[str]) -> None:
    """Raise if an unprompted agent is giving work to one of this folder's persistent agents."""
    if home.caller is not Caller.UNPROMPTED_AGENT:
        return
    for member in (home.roster().members[peer] for peer in to):
        if member.service and not member.observer and (home.path.parent / member.id).exists():
            cause = f"{member.role} is your user's own agent, and giving it work needs their consent."
            raise BridgeError("needs_consent", cause, _FIX)


def refuse_acting_as(home: Home) -> None:
    """Raise if an unprompted agent has picked a service peer with `--as`."""
    if home.caller is Caller.UNPROMPTED_AGENT and home.is_service:
        raise BridgeError("needs_consent", f"Acting as {home.role} needs your user's consent.", _FIX)
