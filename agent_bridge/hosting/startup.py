"""Bringing the host's own relay up on the network that the user asked for. The caller holds the setup lock."""

from contextlib import closing
from typing import NamedTuple

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import changes, pairing
from agent_bridge.client.storage import process_records
from agent_bridge.client.sync import ngrok_errors
from agent_bridge.client.sync.http.relay import HttpTransport
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.system import network
from agent_bridge.system.context import Context

from . import address_changes, addresses, stopped_relay, supervisor
from .control import Actual, Control, Wanted, environment_digest
from .network_flags import Network
from .tunnels import ngrok
from .tunnels.provider import Provider
from .tunnels.table import PROVIDERS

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
    old_tunnel = _open_tunnel(control)
    tunnel_failure = None
    if wanted.tunnel:
        try:
            wanted = wanted._replace(tunnel_path=_prepare_tunnel(context, control, PROVIDERS[wanted.tunnel]))
        except BridgeError as error:
            if flags.required_tunnel:
                raise
            tunnel_failure = error
    actual = supervisor.ensure(context, control, wanted)
    warnings = []
    if wanted.tunnel_path:
        actual = supervisor.await_tunnel(context, control)
        try:
            warnings += _check_tunnel(context, control, actual)
        except BridgeError as error:
            tunnel_failure = error
    if tunnel_failure and flags.required_tunnel:
        restored = before._replace(has_been_public=old_tunnel is not None)
        _roll_back(context, control, restored, has_bridge=has_bridge)
        if has_bridge and old_tunnel and not old_tunnel.keeps_address:
            cause = f"{tunnel_failure.message} The earlier tunnel is being opened again, at a new address."
            raise BridgeError(tunnel_failure.code, cause, tunnel_failure.fix)
        raise tunnel_failure

    if tunnel_failure:
        # Close the tunnel, since an address that answers nobody must not be handed out.
        actual = supervisor.ensure(context, control, wanted._replace(tunnel_path=None))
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
    old_url = address_changes.read(control).known or control.actual().tunnel_url
    wanted = control.wanted()._replace(stop=False, port=host.address.port, has_been_public=True)
    supervisor.ensure(host.context, control, wanted)
    pairing.register(host, mailbox.engine.relay.transport(), control.token())
    if not (wanted.tunnel and wanted.tunnel_path):
        return []
    if PROVIDERS[wanted.tunnel].find(host.context) is None:
        return [
            f"It has no tunnel, because {wanted.tunnel} was not found. Put that on PATH, and run: agent-bridge host"
        ]
    new_url = supervisor.await_tunnel(host.context, control).tunnel_url
    if old_url and new_url and new_url != old_url:
        return [
            f"Its address has changed. {address_changes.STALE_LINKS} Peers run: {address_changes.resume_line(new_url)}"
        ]
    return []


def _open_tunnel(control: Control) -> Provider | None:
    """Return the provider whose tunnel the relay has open now."""
    if not control.is_running():
        return None
    actual = control.actual()
    return next((provider for provider in PROVIDERS.values() if actual.has_open(provider.name)), None)


def _prepare_tunnel(context: Context, control: Control, provider: Provider) -> str:
    """Return the path of the provider's program, or raise. Stop a relay that could not open its tunnel."""
    if _open_tunnel(control) is provider and (path := control.wanted().tunnel_path):
        # An open tunnel stays, even for a caller whose PATH lacks the program. Its address might not come back.
        return path
    program = provider.usable(context)
    actual = control.actual()
    # The user may have changed a variable to mend the tunnel, and a relay of an earlier release may have our version.
    if actual.environment != environment_digest(context) or not actual.can_run(provider.name):
        supervisor.stop(control)
    return str(program)


def _roll_back(context: Context, control: Control, before: Wanted, *, has_bridge: bool) -> None:
    """Put the relay back as it was. Without a bridge, it then stops by itself."""
    wanted = before.repeated() if has_bridge else Wanted(tunnel=None, domain=before.domain)
    supervisor.ensure(context, control, wanted)


def _check_tunnel(context: Context, control: Control, actual: Actual) -> list[str]:
    """Raise if the relay's tunnel is of no use, and otherwise return warnings."""
    if not actual.tunnel_url:
        raise _why_not_open(context, control, actual)
    try:
        with closing(HttpTransport(parse_address(actual.tunnel_url), lambda: "")) as transport:
            transport.check_health(_PROBE_SECONDS)
    except Unreachable as error:
        # Over its quota a tunnel still opens, and only a request through it shows that it is useless.
        if error.code == ngrok_errors.QUOTA:
            raise BridgeError(error.code, error.message, error.fix) from None
        # The fault may be this machine's alone, such as a resolver that has not heard of a new name.
        return [
            f"{actual.tunnel} is connected, but a request through it from here failed. {error.message}"
            " A new address can take minutes to work everywhere. To try again: agent-bridge doctor"
        ]
    return []


def _why_not_open(context: Context, control: Control, actual: Actual) -> BridgeError:
    if not actual.tunnel_error:
        return BridgeError("tunnel_failed", "The tunnel did not open.", f"See {context.shown(control.log)}")
    error = BridgeError(*actual.tunnel_error)
    if error.code in ngrok.COLLISIONS and (others := _other_projects_on_ngrok(context)):
        return BridgeError(error.code, f"{error.message} ngrok is open for {', '.join(others)}.", error.fix)
    return error


def _other_projects_on_ngrok(context: Context) -> list[str]:
    controls = {folder.parent: Control(folder) for folder in process_records.known_folders(context)}
    return [str(project) for project, control in controls.items() if _open_tunnel(control) is ngrok.PROVIDER]
