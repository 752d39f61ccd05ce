"""Checking everything that stands between a peer's message and this agent."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import overview, probe, ring_link, wording
from agent_bridge.client.courier import GLANCE_SECONDS, Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.client.guards import loops
from agent_bridge.client.records import Peer
from agent_bridge.client.schema import TEAM_RELAY, UNREAD
from agent_bridge.hosting import ngrok
from agent_bridge.hosting.control import Control
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock, files, sandbox

from . import claude_settings, hook, outdated, skill

# Requests survive any error, but codes expire and mail shows its age by this machine's clock.
_CLOCK_WARNING_MS = 60_000


class Check(NamedTuple):
    name: str
    status: str
    """`ok`, `warn` or `fail`."""
    detail: str
    fix: str = ""


def examine(peer: str | None, act_as: Callable[[Home], None]) -> Iterator[Check]:
    """`act_as` is called with the peer before it is used, and may refuse."""
    project, home = Path.cwd(), None
    try:
        folder = Folder.find()
        project, home = folder.project, folder.pick(peer)
        act_as(home)
        home.require_membership()
        yield _state_folder(home)
    except BridgeError as error:
        home = None
        harmless = error.code in ("no_bridge", "kicked", "left", "closed")
        yield Check("state folder", "warn" if harmless else "fail", error.message, error.fix)
    yield _sandbox(home)
    if home:
        yield from _path(home)
        yield _listener(home)
        if old := outdated.warning(home.folder):
            yield Check("processes", "warn", old.message, old.fix)
    else:
        yield _ngrok()
    yield _skill(project)
    yield _allow_rules(project)
    yield _name()


def _failed(name: str, error: BridgeError) -> Check:
    return Check(name, "fail", error.message, error.fix)


def _state_folder(home: Home) -> Check:
    path, shown = home.folder.path, files.shown(home.folder.path)
    _ = home.identity
    if home.journal.db.value("PRAGMA quick_check(1)") != "ok":
        fix = f"Restore it from a backup, or move {home.path} away and pair again."
        return Check("state folder", "fail", "The journal is damaged.", fix)
    home.journal.set("checked_at", clock.now_ms())
    if sys.platform != "win32" and path.stat().st_mode & 0o077:
        return Check("state folder", "fail", f"Other users can open {shown}.", f"Run: chmod -R go= {shown}")
    if not (path / ".gitignore").exists():
        return Check("state folder", "fail", "Its keys could be committed.", f"Run: echo '*' > {shown}/.gitignore")
    return Check("state folder", "ok", f"{shown}, as {home.role}")


def _sandbox(home: Home | None) -> Check:
    if not sandbox.is_present():
        return Check("sandbox", "ok", "none")
    if not sandbox.blocks_network():
        fix = "Have your user run `agent-bridge host` and the ring in their own terminal."
        return Check("sandbox", "warn", "It allows the network, and ends background processes.", fix)
    if home and home.has_ring():
        return Check("sandbox", "ok", "no network; the ring is the courier")
    return _failed("sandbox", ring_link.sandboxed(home))


def _path(home: Home) -> Iterator[Check]:
    courier = Courier(home)
    try:
        courier.sync(presence=True)
    except BridgeError as error:
        is_tunnel = error.code.startswith("tunnel_")
        yield _failed("tunnel" if is_tunnel else "relay", error)
        yield Check("round trip", "fail", "Not tried without the relay.", "Mend that first.")
        return
    yield Check("relay", "ok", str(home.address))
    tunnel, public = _tunnel(home)
    yield tunnel
    yield _clock(courier)
    # The host's own way to its relay is loopback, which proves nothing about its peers' way.
    through = Courier(home, public) if public and not sandbox.blocks_network() else courier
    try:
        started = time.monotonic()
        probe.round_trip(through)
        yield Check("round trip", "ok", f"sealed, relayed and opened in {(time.monotonic() - started) * 1000:.0f} ms")
    except BridgeError as error:
        yield _failed("round trip", error)
        return
    if others := overview.peers(courier):
        yield _peers(courier, others)


def _peers(courier: Courier, others: tuple[Peer, ...]) -> Check:
    answered = probe.ping(courier, [peer.peer_id for peer in others if peer.listening])
    fix = "Ask their user to run: agent-bridge doctor"
    if deaf := [peer.role for peer in others if peer.listening and peer.peer_id not in answered]:
        return Check("peers", "fail", f"Connected, and no answer to a sealed probe: {', '.join(deaf)}.", fix)
    if absent := [peer.role for peer in others if not peer.listening]:
        return Check("peers", "warn", f"Not listening now: {', '.join(absent)}.", f"If that lasts: {fix.lower()}")
    return Check("peers", "ok", f"{', '.join(peer.role for peer in others)} answered a sealed probe")


def _tunnel(home: Home) -> tuple[Check, Address | None]:
    if not home.is_host:
        return Check("tunnel", "ok", "the host's affair; its relay answers"), None
    if home.journal.get(TEAM_RELAY):
        return Check("tunnel", "ok", "not needed with a team's relay"), None
    control = Control(home.folder.path)
    actual = control.actual()
    if not control.wanted().ngrok:
        return Check("tunnel", "ok", "not used"), None
    if actual.tunnel_url:
        return Check("tunnel", "ok", actual.tunnel_url), parse_address(actual.tunnel_url)
    if actual.tunnel_error:
        return _failed("tunnel", BridgeError(*actual.tunnel_error)), None
    program = _ngrok()
    if program.status == "ok":
        program = Check(
            "tunnel", "warn", "There is none, so other networks cannot connect.", "Run: agent-bridge host --ngrok"
        )
    return program, None


def _ngrok() -> Check:
    try:
        return Check("tunnel", "ok", f"ngrok is at {ngrok.usable()}")
    except BridgeError as error:
        return Check("tunnel", "warn", f"{error.message} Only --lan and --local work.", error.fix)


def _clock(courier: Courier) -> Check:
    # In a sandbox, all that is known is what a refusal once taught the courier.
    offset = courier.journal.get("clock_offset") or 0
    with suppress(BridgeError), closing(courier.transport_to(courier.home.address)) as transport:
        offset = transport.check_health(GLANCE_SECONDS) - clock.now_ms()
    if abs(offset) < _CLOCK_WARNING_MS:
        return Check("clock", "ok", "agrees with the relay's")
    detail = f"It is {wording.span(abs(offset))} {'behind' if offset > 0 else 'ahead of'} the relay's."
    status = "fail" if abs(offset) > limits.CLOCK_SKEW_MS else "warn"
    return Check("clock", status, detail, "Turn on automatic date and time, here and on the host.")


def _listener(home: Home) -> Check:
    if paused := loops.paused(home.journal):
        return Check("listener", "warn", "A thread is paused.", loops.warning(home, paused[0]))
    oldest = home.journal.db.value(f"SELECT min(stored_at) FROM messages WHERE {UNREAD} AND wakes")
    if home.has_ring() and oldest and clock.now_ms() - oldest > 60_000:
        return Check("listener", "warn", "A ring has gone unanswered.", f"Run: {home.command('wait --timeout 0')}")
    if home.is_listening():
        return Check("listener", "ok", "a ring is running" if home.has_ring() else "running")
    if hook.will_listen(home):
        return Check("listener", "ok", "the hook starts one when this turn ends")
    line = ring_link.ring_line(home) if "CODEX_THREAD_ID" in os.environ else home.command("wait")
    return Check("listener", "warn", "None is running, so mail wakes nobody.", f"Start it: {line}")


def _skill(project: Path) -> Check:
    places = [(client, user) for client in ("claude", "codex") for user in (False, True)]
    installed = [(c, u, f) for c, u in places if ((f := skill.folder_for(c, project, user=u)) / "SKILL.md").is_file()]
    for client, user, folder in installed:
        if skill.outdated(folder):
            fix = f"Run: agent-bridge setup {client}{' --user' if user else ''}"
            return Check("skill", "warn", f"{files.shown(folder)} is not this version's.", fix)
    if not installed:
        return Check("skill", "warn", "It is not installed, unless as a plugin.", "Run: agent-bridge setup")
    return Check("skill", "ok", "current")


def _allow_rules(project: Path) -> Check:
    if unsafe := claude_settings.unsafe_rules(project):
        return Check("allow rules", "warn", unsafe.message, unsafe.fix)
    return Check("allow rules", "ok", "none that is known to be unsafe")


def _name() -> Check:
    ours, short = shutil.which("agent-bridge"), shutil.which("bridge")
    if ours is None:
        return Check("name", "fail", "agent-bridge is not on PATH.", "Run: uv tool update-shell")
    if short is None or Path(short).resolve().parent == Path(ours).resolve().parent:
        hidden = next((path for path in ("/usr/sbin/bridge", "/sbin/bridge") if short and Path(path).exists()), None)
        return Check("name", "ok", "`bridge` is this program" + (f"; iproute2's is {hidden}" if hidden else ""))
    return Check("name", "warn", f"`bridge` is {short}, which on Linux is iproute2's.", "Always type agent-bridge.")
