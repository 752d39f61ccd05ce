"""Keeping an unprompted agent from using this folder's service peers.

A persistent agent does whatever its owner asks, and a coordinator reads all mail. `ask` therefore has no allow rule,
and `send`, `task` and `--as` must not be a way round its prompt.
"""

from collections.abc import Iterable

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config.caller import Caller
from agent_bridge.protocol.errors import BridgeError

_FIX = "Ask them. If they agree, run the command with --confirm first: agent-bridge --confirm COMMAND …"


def refuse_request(peer_dir: PeerDir, to: Iterable[str]) -> None:
    """Raise if an unprompted agent is giving work to one of this folder's persistent agents."""
    if peer_dir.caller is not Caller.UNPROMPTED_AGENT:
        return
    for member in (peer_dir.roster().members[peer] for peer in to):
        if member.service and not member.observer and peer_dir.shares_folder_with(member.id):
            cause = f"{member.role} is your user's own agent, and giving it work needs their consent."
            raise BridgeError("needs_consent", cause, _FIX)


def refuse_acting_as(peer_dir: PeerDir) -> None:
    """Raise if an unprompted agent has picked a service peer with `--as`."""
    if peer_dir.caller is Caller.UNPROMPTED_AGENT and peer_dir.is_service:
        raise BridgeError("needs_consent", f"Acting as {peer_dir.role} needs your user's consent.", _FIX)
