"""What `close` does on the host: it ends the bridge, and sees to the relay that served it."""

import dataclasses

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import changes, services
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.records import Departure

from . import startup, stopped_relay, supervisor
from .control import Control
from .host import current_host
from .tunnels.table import PROVIDERS


def end_bridge(mailbox: Mailbox, *, force: bool) -> Departure:
    """Close the bridge. The host's own relay stops by itself once it is no longer needed, or with `force`, now."""
    host = mailbox.peer_dir
    if host.state.is_on_team_relay:
        return _announce_end(mailbox, force=force)
    control = Control(host.state_dir.path)
    with supervisor.setting_up(control):
        mailbox.engine.inbound.recover_roster()
        warnings = []
        if not (force or host.ended or control.is_running()):
            # The relay is down, as after a reboot, and the others can learn only from it that the bridge is closed.
            warnings = _restart_relay(control, mailbox)
        departure = _announce_end(mailbox, force=force)
        process_records.forget(host.context, host.peer_id, Kind.RELAY)
        # The folder may host a newer bridge, which needs the same relay.
        if force and current_host(host.state_dir) is None:
            _stop_relay(control, mailbox)
        return dataclasses.replace(departure, warnings=(*departure.warnings, *warnings))


def _restart_relay(control: Control, mailbox: Mailbox) -> list[str]:
    """Start the relay, but no tunnel whose new address nobody would know. Return warnings."""
    wanted = control.wanted()
    if wanted.tunnel and wanted.tunnel_path and not PROVIDERS[wanted.tunnel].keeps_address:
        startup.restart(control, mailbox, wanted._replace(tunnel_path=None))
        return ["The tunnel's address has gone, so peers that came through it cannot learn of this. Tell their users."]
    startup.restart(control, mailbox, wanted)
    return []


def _announce_end(mailbox: Mailbox, *, force: bool) -> Departure:
    departure = changes.leave(mailbox, force=force)
    return services.hear_of_close(mailbox, departure)


def _stop_relay(control: Control, mailbox: Mailbox) -> None:
    host = mailbox.peer_dir
    supervisor.stop(control)
    mailbox.engine.deliveries.abandon_relayed()
    if not host.roster().closed:
        # The relay was not reached, and would otherwise keep this bridge open when it next starts.
        stopped_relay.restore_roster(control, host)
        stopped_relay.close_bridge(control, host)
