"""Cloudflare's quick tunnels, which need no account. The user installs `cloudflared`; nothing here downloads it."""

import sys
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from . import programs
from .provider import Provider, Session, Target, TunnelName

PROTOCOL_VARIABLE = "TUNNEL_TRANSPORT_PROTOCOL"
# These say how to reach Cloudflare. Its other variables could change what is served, or make a named tunnel.
NETWORK_VARIABLES = (PROTOCOL_VARIABLE, "TUNNEL_EDGE_IP_VERSION", "TUNNEL_EDGE_BIND_ADDRESS")
_INSTALL_BY_PLATFORM = {
    "darwin": "Have your user run: brew install cloudflared",
    "win32": "Have your user run, and then open a new terminal: winget install Cloudflare.cloudflared",
}
_INSTALL = _INSTALL_BY_PLATFORM.get(sys.platform, "Have your user install it from https://pkg.cloudflare.com")


def find(context: Context) -> Path | None:
    return next(programs.on_path(TunnelName.CLOUDFLARED, context), None)


def usable(context: Context) -> Path:
    """Return the cloudflared program, or raise if it is missing or broken."""
    path = find(context)
    if path is None:
        raise BridgeError("cloudflared_missing", "cloudflared is not on PATH.", _INSTALL)
    if "cloudflared version" not in programs.version_text(path, context):
        raise BridgeError("cloudflared_failed", f"{path} does not answer like cloudflared.", f"Remove it. {_INSTALL}")
    return path


def _new_session(target: Target, context: Context) -> Session:
    # Only the relay runs one, and every `status` loads this module.
    from .cloudflared_session import CloudflaredSession

    return CloudflaredSession(target, context)


PROVIDER = Provider(
    TunnelName.CLOUDFLARED,
    keeps_address=False,
    variables=NETWORK_VARIABLES,
    find=find,
    usable=usable,
    new_session=_new_session,
)
