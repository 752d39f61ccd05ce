"""Bringing the host's own relay up on the network that the user asked for. The caller holds the setup lock."""

from contextlib import closing
from typing import NamedTuple

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import changes, pairing
from agent_bridge.client.sync import ngrok_errors
from agent_bridge.client.sync.http import HttpTransport
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.system import network
from agent_bridge.system.context import Context

from . import addresses, ngrok, stopped_relay, supervisor
from .control import Actual, Control, Wanted, environment_digest
from .network_flags import Network

_PROBE_SECONDS = 5


class Started(NamedTuple):
    """A relay that is serving, and where it falls short of what was asked."""

    actual: Actual
    warnings: list[str]


def start(context: Context, control: Control, flags: Network, *, has_bridge: bool) -> Started:
    """Start or reconfigure the relay, and wait for its tunnel if it is to have one."""
    before = control.wanted()
    # A new bridge takes only the domain from the folder's last one.
    wanted = flags.applied_to(before if has_bridge else Wanted(domain=before.domain))
    tunnel_failure = None
    if wanted.ngrok:
        try:
            wanted = wanted._replace(ngrok_path=str(ngrok.usable(context)))
        except BridgeError as error:
            if flags.requires_tunnel:
                raise
            tunnel_failure = error
        else:
            _stop_if_environment_changed(context, control)
    actual = supervisor.ensure(context, control, wanted)
    if wanted.ngrok_path:
        actual = supervisor.await_tunnel(context, control)
        tunnel_failure = _tunnel_failure(actual)
    if tunnel_failure and flags.requires_tunnel:
        _roll_back(context, control, before, has_bridge=has_bridge)
        raise tunnel_failure

    warnings = []
    if tunnel_failure:
        # Close the tunnel, since an address that answers nobody must not be handed out.
        actual = supervisor.ensure(context, control, wanted._replace(ngrok_path=None))
        offer = "" if wanted.lan else " Or, for peers on this network: agent-bridge host --lan"
        warnings.append(f"No tunnel. {tunnel_failure.message} {tunnel_failure.fix.rstrip('.')}.{offer}")
    if wanted.lan and not network.lan_hosts():
        warnings.append("This machine is on no network, so --lan reaches nobody yet.")
    return Started(actual, warnings)


def restart(control: Control, mailbox: Mailbox, wanted: Wanted) -> None:
    """Start the stopped relay of the mailbox's bridge, on any port, and point the host at it."""
    peer_dir = mailbox.peer_dir
    stopped_relay.restore_roster(control, peer_dir)
    actual = supervisor.ensure(peer_dir.context, control, wanted.repeated())
    changes.move(peer_dir, addresses.loopback(actual))
    pairing.register(peer_dir, mailbox.engine.relay.transport(), control.token())


def restore(control: Control, mailbox: Mailbox) -> list[str]:
    """Start the relay as it last ran, on the same port, in place of any that runs. Return warnings."""
    host = mailbox.peer_dir
    if not mailbox.engine.inbound.recover_roster():
        cause = "This machine has no record of this bridge's roster, so the folder may come from a backup."
        raise BridgeError("unknown_history", cause, "Start it by hand, and heed its warning: agent-bridge host")
    supervisor.stop(control)
    if host.ended:
        stopped_relay.close_bridge(control, host)
        host.require_membership()
    stopped_relay.restore_roster(control, host)
    old_url = control.actual().tunnel_url
    wanted = control.wanted()._replace(stop=False, port=host.address.port, has_been_public=True)
    supervisor.ensure(host.context, control, wanted)
    pairing.register(host, mailbox.engine.relay.transport(), control.token())
    if not wanted.ngrok_path:
        return []
    if ngrok.find(host.context) is None:
        return ["It has no tunnel, because ngrok was not found. Put that on PATH, and run: agent-bridge host"]
    new_url = supervisor.await_tunnel(host.context, control).tunnel_url
    if old_url and new_url and new_url != old_url:
        return [f"Its address has changed. Peers run: agent-bridge resume {parse_address(new_url).argument}"]
    return []


def _stop_if_environment_changed(context: Context, control: Control) -> None:
    """Stop a relay that has no tunnel, if the user has since changed a variable that may be the reason."""
    actual = control.actual()
    if not actual.tunnel_url and actual.environment != environment_digest(context):
        supervisor.stop(control)


def _roll_back(context: Context, control: Control, before: Wanted, *, has_bridge: bool) -> None:
    """Put the relay back as it was. Without a bridge, it then stops by itself."""
    wanted = before.repeated() if has_bridge else Wanted(ngrok=False, domain=before.domain)
    supervisor.ensure(context, control, wanted)


def _tunnel_failure(actual: Actual) -> BridgeError | None:
    """Return why the relay's tunnel is of no use, or None if it works."""
    if not actual.tunnel_url:
        return BridgeError(*actual.tunnel_error) if actual.tunnel_error else ngrok.failure("")
    # Over its quota a tunnel still opens, and only a request through it shows that it is useless.
    try:
        with closing(HttpTransport(parse_address(actual.tunnel_url), lambda: "")) as transport:
            transport.check_health(_PROBE_SECONDS)
    except Unreachable as error:
        if error.code == ngrok_errors.QUOTA:
            return BridgeError(error.code, error.message, error.fix)
    return None
