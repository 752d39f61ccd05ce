"""What `host`, `code` and `close` do on the machine that runs the relay."""

import os
import shutil
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from agent_bridge.client import edge, membership, pairing, roles, services
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.client.pairing import Applicant
from agent_bridge.client.records import Departure, Invitation
from agent_bridge.client.schema import TEAM_RELAY
from agent_bridge.client.transport import Transport
from agent_bridge.protocol import names
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError, Invalid, Unreachable
from agent_bridge.system import clock, files, network

from . import ngrok, supervisor
from .control import Actual, Control, Wanted, environment_digest
from .held_invitations import HeldInvitations

_PROBE_SECONDS = 5
_UNKNOWN_HISTORY = (
    "This machine has no record of this bridge's roster. If this folder came from a backup, later joins and kicks are"
    " unknown here until a peer that saw them connects. Have every peer run `agent-bridge status` before anyone uses a"
    " code, and before you send, kick or close."
)


class Network(NamedTuple):
    """With none of the three flags, a running bridge keeps its network, and a new one gets ngrok."""

    lan: bool = False
    ngrok: bool = False
    local: bool = False
    domain: str | None = None
    port: int | None = None
    relay: str | None = None
    """A team's relay, in place of all of those."""


class Hosting(NamedTuple):
    courier: Courier
    relay_pid: int | None
    moved: bool
    """Peers that had joined may need `resume`."""
    role_inferred: bool
    warnings: list[str]


def host(folder: Folder, applicant: Applicant, flags: Network, *, private: bool) -> Hosting:
    applicant = applicant.checked()
    control = Control(folder.path)
    _check(flags)
    recovery_warnings = _recover(folder, control)
    # Before anything is created, so that a refusal leaves nothing behind.
    inferred = None if applicant.role or _current_host(folder) else roles.infer(folder.project)
    current = _current_host(folder)
    leaves = current if current and current.journal.get(TEAM_RELAY) else None
    if leaves and flags.port is not None and flags._replace(port=None) == Network():
        fix = "Drop --port, or add --local, --lan or --ngrok to move it to this machine."
        raise BridgeError("usage", "This bridge is on a team's relay, so it has no port here.", fix)
    if flags.relay is not None or (leaves and flags == Network()):
        return _on_team_relay(
            folder, applicant._replace(role=applicant.role or inferred), flags.relay, private, inferred is not None
        )
    folder.create()
    with supervisor.setting_up(control):
        home = _current_host(folder)
        before = addresses(control)
        if control.is_outdated():
            supervisor.stop(control)
        if home:
            _restore_storage(control, home)
        actual, warnings = _start(control, flags, has_bridge=home is not None)
        loopback = Address("http", network.LOOPBACK, actual.port)
        moved = home is not None and addresses(control) != before
        if home is None:
            role = applicant.role or inferred or roles.infer(folder.project)
            home = pairing.found(folder, loopback, role, applicant.name, observer=not private)
        else:
            warnings += _unchangeable(home, applicant, private) + (_fetch_before_moving(home) if leaves else [])
        membership.move(home, loopback)
        home.journal.set(TEAM_RELAY, None)
        courier = Courier(home)
        pairing.register(home, courier.transport(), control.token())
    courier.sync()
    if current:
        courier.intake.copy_roster()
    return Hosting(courier, actual.pid, moved, inferred is not None, warnings + recovery_warnings)


def _recover(folder: Folder, control: Control) -> list[str]:
    """Catch up from the roster's copy, in case the folder was restored from a backup. Returns warnings."""
    home = _current_host(folder)
    if home is None:
        return []
    with closing(Courier(home)) as courier:
        is_known = courier.intake.recover_roster()
    if home.ended and not home.journal.get(TEAM_RELAY):
        with supervisor.setting_up(control):
            _close_in_storage(control, home)
        return ["This folder's last bridge has been closed since its backup was made, so this is a new one."]
    return [] if is_known or home.journal.get(TEAM_RELAY) else [_UNKNOWN_HISTORY]


def _restore_storage(control: Control, home: Home) -> None:
    """Give a stopped relay the host's roster before it serves, so that a kicked peer is not a peer for a moment."""
    if control.is_running():
        return
    from agent_bridge.relay.service import Relay
    from agent_bridge.relay.sqlite_store import SqliteStore

    # The relay meets any fault of its storage again when it starts, and reports it then.
    with suppress(BridgeError), closing(SqliteStore(control.database)) as store:
        Relay(store, control.token()).restore_entries(home.roster().bridge_id, home.journal.entries(0))


def _on_team_relay(folder: Folder, applicant: Applicant, url: str | None, private: bool, inferred: bool) -> Hosting:
    """Nothing runs on this machine. A bridge that was elsewhere moves, and its peers mend it as after a restore."""
    known, token = _current_host(folder), os.environ.get("AGENT_BRIDGE_RELAY_TOKEN", "").strip()
    address = known.address if known and url is None else parse_address(url or "")
    moved = known is not None and (known.address != address or not known.journal.get(TEAM_RELAY))
    ask = "Ask the relay's operator for its token, and set AGENT_BRIDGE_RELAY_TOKEN to it."
    if not token and (moved or not known):
        raise BridgeError("no_token", "Creating a bridge on a team's relay needs its token.", ask)
    home = known or pairing.found(folder, address, str(applicant.role), applicant.name, observer=not private)
    try:
        if token:
            with closing(Transport(address, lambda: "Check the address, and that the relay is running.")) as transport:
                pairing.register(home, transport, token)
    except BridgeError as error:
        if not known:
            shutil.rmtree(home.path)
        if error.code in ("not_allowed", "rate_limited"):
            raise BridgeError("wrong_token", f"The relay at {address} did not accept the token.", ask) from None
        raise
    was_own = known and not known.journal.get(TEAM_RELAY)
    warnings = [*_unchangeable(home, applicant, private), *(_fetch_before_moving(home) if moved else ())]
    membership.move(home, address)
    home.journal.set(TEAM_RELAY, 1)
    if was_own:
        with supervisor.setting_up(control := Control(folder.path)):
            supervisor.stop(control)
            _close_in_storage(control, home, forget=True)
    (courier := Courier(home)).sync()
    return Hosting(courier, None, moved, inferred, warnings)


def _fetch_before_moving(home: Home) -> list[str]:
    """The old relay may hold the only word of a peer that joined. Returns warnings."""
    with closing(Courier(home)) as courier:
        if not home.journal.get(TEAM_RELAY):
            with supervisor.setting_up(control := Control(home.folder.path)):
                if not control.is_running():
                    _revive(control, courier, control.wanted()._replace(lan=False, ngrok=False, ngrok_path=None))
            courier.sync()
            return []
        warnings = ["The old relay still answers peers, so they get no error until they resume. Tell each of them."]
        return warnings if courier.try_sync() else ["The old relay is unreachable. Whoever joined lately pairs again."]


def _revive(control: Control, courier: Courier, wanted: Wanted) -> None:
    _restore_storage(control, courier.home)
    actual = supervisor.ensure(control, wanted._replace(stop=False, port=None))
    membership.move(courier.home, Address("http", network.LOOPBACK, actual.port))
    pairing.register(courier.home, courier.transport(), control.token())


def addresses(control: Control) -> list[Address]:
    """Where others reach this folder's relay, the most public first. Empty while it is down."""
    if not control.is_running():
        return []
    actual = control.actual()
    found = [parse_address(actual.tunnel_url)] if actual.tunnel_url else []
    found += [Address("http", host, actual.port) for host in (network.lan_hosts() if actual.lan else [])]
    return found or [Address("http", network.LOOPBACK, actual.port)]


def advertised(home: Home) -> tuple[list[Address], list[str]]:
    """The host's addresses, and a warning if its tunnel is down."""
    if home.journal.get(TEAM_RELAY):
        return [home.address], []
    control = Control(home.folder.path)
    found = addresses(control)
    error = control.actual().tunnel_error if found else None
    return found or [home.address], [f"The tunnel is down. {BridgeError(*error)}"] if error else []


def invite(courier: Courier, role: str | None, *, observer: bool) -> Invitation:
    home = courier.home
    bridge = home.roster().bridge_id
    held = HeldInvitations(Control(home.folder.path))
    is_held = not home.journal.get(TEAM_RELAY) and held.are_accepted_for(bridge)
    hold = partial(held.add, bridge) if is_held else None
    code, expires_at = membership.invite(courier, role, observer=observer, hold=hold)
    found, warnings = advertised(courier.home)
    named_role = None if role is None else names.role(role)
    for holder in (
        member for member in home.roster().present if member.role == named_role and member.id != home.peer_id
    ):
        short = names.short(holder.id)
        kick = home.command(f"kick {short}")
        warnings.append(f"{short} is {named_role} already. To replace it, run `{kick}`, then make a new code.")
    return Invitation(
        address=str(found[0]),
        addresses=tuple(map(str, found)),
        code=code.display,
        connect=f"agent-bridge connect {found[0].argument} --code {code.display}"
        + (f" --role {named_role}" if named_role else ""),
        local_only=found[0] == courier.home.address and found[0].host in (network.LOOPBACK, "localhost", "::1"),
        expires_at=clock.to_datetime(expires_at),
        warnings=tuple(warnings),
    )


def close(courier: Courier, *, force: bool) -> Departure:
    """The relay stops by itself once it is no longer needed."""
    home = courier.home
    if home.journal.get(TEAM_RELAY):
        return services.hear_of_close(home, membership.leave(courier, force=force))
    control = Control(home.folder.path)
    with supervisor.setting_up(control):
        courier.intake.recover_roster()
        if not (force or home.ended or control.is_running()):
            # After a reboot: the others can learn that the bridge is closed only from a relay.
            _revive(control, courier, control.wanted())
        departure = services.hear_of_close(home, membership.leave(courier, force=force))
        if force and _current_host(home.folder) is None:
            supervisor.stop(control)
            courier.outbox.abandon_relayed()
            if not home.roster().closed:
                # The relay was not told, and would otherwise keep this bridge open when it next starts.
                _restore_storage(control, home)
                _close_in_storage(control, home)
        return departure


def _close_in_storage(control: Control, home: Home, *, forget: bool = False) -> None:
    from agent_bridge.protocol import entries
    from agent_bridge.relay.service import Relay
    from agent_bridge.relay.sqlite_store import SqliteStore

    if control.database.exists() and not control.is_running():
        with suppress(BridgeError), closing(SqliteStore(control.database)) as store:
            if forget:
                with store.transaction(home.roster().bridge_id):
                    store.purge(home.roster().bridge_id)
            Relay(store, control.token()).write_entry(
                home.roster().bridge_id, lambda roster: entries.write(roster, home.identity, "closed", clock.now_ms())
            )


def _current_host(folder: Folder) -> Home | None:
    return next((home for home in folder.peers() if not home.ended and home.is_host), None)


def _check(flags: Network) -> None:
    if flags.relay is not None and flags._replace(relay=None) != Network():
        raise BridgeError(
            "usage", "With --relay, nothing is served from this machine.", "Drop the other network flags."
        )
    if flags.local and (flags.lan or flags.ngrok or flags.domain):
        raise BridgeError("usage", "--local means loopback only.", "Drop it, or drop --lan, --ngrok and --domain.")
    if flags.port is not None and not 0 <= flags.port < 65536:
        raise BridgeError("usage", "--port is from 1 to 65535, or 0 for any.", "Give another, or none.")
    if flags.domain:
        _domain(flags.domain)


def _domain(typed: str) -> str:
    with suppress(Invalid):
        address = parse_address(typed if "://" in typed else f"https://{typed}")
        if "." in address.host and not address.path and address.port in (80, 443):
            return address.host
    raise BridgeError("bad_domain", "--domain is not a domain name.", "Give one like name.ngrok-free.dev.")


def _start(control: Control, flags: Network, *, has_bridge: bool) -> tuple[Actual, list[str]]:
    # This makes a relative AGENT_BRIDGE_DATA absolute for the relay, which starts in another folder.
    files.data_folder()
    before = control.wanted()
    insists = flags.ngrok or bool(flags.domain)
    kept = before if has_bridge else Wanted()
    chosen = flags.lan or flags.ngrok or flags.local
    wanted = Wanted(
        lan=flags.lan if chosen else kept.lan,
        ngrok=insists or (not chosen and kept.ngrok),
        domain=before.domain if flags.domain is None else (flags.domain and _domain(flags.domain)) or None,
        port=flags.port,
    )
    problem = None
    if wanted.ngrok:
        try:
            wanted = wanted._replace(ngrok_path=str(ngrok.usable()))
        except BridgeError as error:
            if insists:
                raise
            problem = error
        actual = control.actual()
        if wanted.ngrok_path and not actual.tunnel_url and actual.environment != environment_digest():
            supervisor.stop(control)
    actual = supervisor.ensure(control, wanted)
    warnings = []
    if wanted.ngrok_path:
        actual = supervisor.await_tunnel(control)
        problem = _tunnel_problem(actual)
    if problem and insists:
        # Back to how things were. Without a bridge, the relay then stops by itself.
        supervisor.ensure(
            control, before._replace(stop=False, port=None) if has_bridge else Wanted(ngrok=False, domain=before.domain)
        )
        raise problem
    if problem:
        # An address that answers nobody must not be handed out.
        actual = supervisor.ensure(control, wanted._replace(ngrok_path=None))
        offer = "" if wanted.lan else " Or, for peers on this network: agent-bridge host --lan"
        warnings.append(f"No tunnel. {problem.message} {problem.fix.rstrip('.')}.{offer}")
    if wanted.lan and not network.lan_hosts():
        warnings.append("This machine is on no network, so --lan reaches nobody yet.")
    return actual, warnings


def _tunnel_problem(actual: Actual) -> BridgeError | None:
    if not actual.tunnel_url:
        return BridgeError(*actual.tunnel_error) if actual.tunnel_error else ngrok.failure("")
    # Over its quota a tunnel still opens, and only a request through it shows that it is useless.
    try:
        with closing(Transport(parse_address(actual.tunnel_url), str)) as transport:
            transport.check_health(_PROBE_SECONDS)
    except Unreachable as error:
        if error.code == edge.QUOTA:
            return BridgeError(error.code, error.message, error.fix)
    return None


def _unchangeable(home: Home, applicant: Applicant, private: bool) -> list[str]:
    me = home.roster().members[home.peer_id]
    if applicant.role in (None, me.role) and applicant.name in (None, me.name) and not (private and me.observer):
        return []
    return [
        f"This bridge exists already, with you as {me.role}. To change --role, --name or --private,"
        f" first run: {home.command('close')}"
    ]
