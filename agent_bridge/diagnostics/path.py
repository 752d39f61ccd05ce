"""Checks on the way to the other peers: the relay, the tunnel, the clock and real sealed messages."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from agent_bridge.client.mailbox import probe
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.sync import transfers
from agent_bridge.client.sync.path import Path, PathMemory, PollMode
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.client.sync.transport import GLANCE_SECONDS
from agent_bridge.presentation import presence_text, wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Peer
from agent_bridge.system import clock, sandbox

from . import tunnel
from .check import Check, Verdict, fail, failed, ok, warn

# Requests survive any error of the clock, but codes expire and mail shows its age by this machine's.
_CLOCK_WARNING_MS = 60_000
_TICK_SECONDS = 0.05
_CHECK_TUNNEL = "The relay runs, so check this machine's network and DNS. For a new tunnel: agent-bridge down, then up"


def examine(mailbox: Mailbox) -> Iterator[Check]:
    """Yield the checks in order, and stop at one without which the rest would say nothing."""
    peer_dir = mailbox.peer_dir
    try:
        mailbox.engine.sync(presence=True)
    except BridgeError as error:
        yield failed("tunnel" if error.code.startswith("tunnel_") else "relay", error)
        yield fail("round trip", "Not tried without the relay.", "Mend that first.")
        return
    yield ok("relay", str(peer_dir.address))
    tunnel_check, public_address = tunnel.examine(peer_dir)
    yield tunnel_check
    yield _clock(mailbox)
    round_trip, path = _round_trip(mailbox, public_address)
    yield round_trip
    if path:
        yield _path(path)
    others = mailbox.peers()
    if others and round_trip.status is Verdict.OK:
        yield _peers(mailbox, others)


def _clock(mailbox: Mailbox) -> Check:
    # In a sandbox, all that is known is what a refusal by the relay once showed.
    offset = mailbox.peer_dir.state.clock_offset
    with suppress(BridgeError), closing(mailbox.engine.relay.new_transport(mailbox.peer_dir.address)) as transport:
        offset = transport.check_health(GLANCE_SECONDS) - clock.now_ms()
    if abs(offset) < _CLOCK_WARNING_MS:
        return ok("clock", "agrees with the relay's")
    detail = f"It is {wording.span(abs(offset))} {'behind' if offset > 0 else 'ahead of'} the relay's."
    verdict = Verdict.FAIL if abs(offset) > limits.CLOCK_SKEW_MS else Verdict.WARN
    return Check("clock", verdict, detail, "Turn on automatic date and time, here and on the host.")


def _has_heard(subscription: Subscription) -> bool:
    """Wait for this process's own poll to catch up, since another process may have fetched the probe."""
    deadline = time.monotonic() + probe.TIMEOUT_SECONDS
    while (poll := subscription.mail) and not poll.is_settled and time.monotonic() < deadline:
        subscription.changed.wait(_TICK_SECONDS)
        subscription.changed.clear()
    return poll is not None and poll.is_settled and poll.is_connected


def _path(path: Path) -> Check:
    if path.mode is PollMode.SYNCS:
        detail = "A proxy holds replies back, and the relay is too old to work with that, so mail comes late."
        return warn("path", detail, "Have the host, or the relay's operator, upgrade agent-bridge.")
    is_limited = path.is_limited(clock.now_ms())
    if path.mode is PollMode.BATCHES:
        found = "holds replies back and cuts long requests" if is_limited else "holds replies back"
        return ok("path", f"it is very slow or a proxy {found}, so each poll ends with its mail or after {path.hold} s")
    if is_limited:
        return ok("path", f"streams; a proxy cuts long requests, so each poll ends after {path.hold} s")
    return ok("path", "streams")


def _round_trip(mailbox: Mailbox, public_address: Address | None) -> tuple[Check, Path | None]:
    """Return the check, and the kind of path that its poll found."""
    # The host's own way to its relay is loopback, which proves nothing about its peers' way.
    if public_address and not sandbox.blocks_network(mailbox.peer_dir.context.env):
        mailbox = mailbox.mailboxes.open(mailbox.peer_dir, public_address)
    started = time.monotonic()
    behind = warn(
        "round trip", "It would have to wait behind a large transfer.", "Run this again once `status` shows none."
    )
    if any(transfers.slow(mailbox.peer_dir)):
        return behind, None
    with mailbox.subscribe(Demand.PROBE) as subscription:
        try:
            probe.round_trip(mailbox)
        except BridgeError as error:
            if any(transfers.slow(mailbox.peer_dir)):
                return behind, None
            if public_address and error.code == "relay_unreachable":
                return fail("round trip", error.message, _CHECK_TUNNEL), None
            return failed("round trip", error), None
        check = ok("round trip", f"sealed, relayed and opened in {(time.monotonic() - started) * 1000:.0f} ms")
        if not _has_heard(subscription):
            return check, None
    return check, PathMemory(mailbox.peer_dir).recall(mailbox.engine.relay.address)


def _peers(mailbox: Mailbox, others: tuple[Peer, ...]) -> Check:
    listening = [peer for peer in others if peer.listening]
    answered = probe.ping(mailbox, [peer.peer_id for peer in listening], probe.TIMEOUT_SECONDS)
    fix = "Ask their user to run: agent-bridge doctor"
    if deaf := [peer.role for peer in listening if peer.peer_id not in answered]:
        return fail("peers", f"Connected, and no answer to a sealed probe: {', '.join(deaf)}.", fix)
    if absent := [f"{peer.role} ({presence_text.of_record(peer)})" for peer in others if not peer.listening]:
        return warn("peers", f"Not listening now: {', '.join(absent)}.", f"If that lasts: {fix.lower()}")
    return ok("peers", f"{', '.join(peer.role for peer in others)} answered a sealed probe")
