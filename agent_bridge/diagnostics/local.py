"""Checks on what is on this machine: the state folder, the sandbox and mail that nobody takes."""

import sys

from agent_bridge.client.guards import loops
from agent_bridge.client.mailbox import pause
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync import courier
from agent_bridge.presentation import shell
from agent_bridge.system import clock, sandbox
from agent_bridge.system.context import Context

from .check import Check, fail, failed, ok, warn

_UNANSWERED_RING_MS = 60_000


def state_folder(peer_dir: PeerDir) -> Check:
    """Raises if the keys cannot be read, or the journal cannot be written."""
    path = peer_dir.state_dir.path
    shown = peer_dir.context.shown(path)
    _ = peer_dir.identity
    if not peer_dir.journal.is_intact():
        fix = f"Restore it from a backup, or move {peer_dir.path} away and pair again."
        return fail("state folder", "The journal is damaged.", fix)
    peer_dir.state.checked_at = clock.now_ms()
    if sys.platform != "win32" and path.stat().st_mode & 0o077:
        return fail("state folder", f"Other users can open {shown}.", f"Run: chmod -R go= {shell.quote(shown)}")
    if not (path / ".gitignore").exists():
        fix = f"Save a file {shown}/.gitignore with the one line: *"
        return fail("state folder", "Its keys could be committed.", fix)
    if sys.platform == "win32" and not path.is_relative_to(peer_dir.context.home):
        detail = f"{shown} has its project's permissions, and outside your profile those often let other users in."
        return warn("state folder", detail, "If others use this machine, move the project under your user folder.")
    return ok("state folder", f"{shown}, as {peer_dir.role}")


def sandbox_around(context: Context, peer_dir: PeerDir | None) -> Check:
    if not sandbox.is_present(context.env):
        return ok("sandbox", "none")
    if not sandbox.blocks_network(context.env):
        fix = "Have your user run `agent-bridge host` and the ring in their own terminal."
        return warn("sandbox", "It allows the network, and ends background processes.", fix)
    if peer_dir and peer_dir.has_courier():
        return ok("sandbox", f"no network; the {'daemon' if peer_dir.has_daemon() else 'ring'} moves the mail")
    return failed("sandbox", courier.sandboxed(context, peer_dir))


def listener(peer_dir: PeerDir) -> Check | None:
    """Return None if nothing is listening, since what that means depends on the coding agent."""
    if pause.current(peer_dir.journal):
        return warn("listener", "Mail is paused, and wakes nobody.", f"To end that: {peer_dir.command('unpause')}")
    if paused := peer_dir.journal.loops.paused():
        return warn("listener", "A thread is paused.", loops.warning(peer_dir, paused[0]))
    if not peer_dir.has_ring():
        return ok("listener", "running") if peer_dir.is_listening() else None
    oldest = peer_dir.journal.inbox.backlog().oldest_stored_at
    if oldest and clock.now_ms() - oldest > _UNANSWERED_RING_MS:
        return warn("listener", "A ring has gone unanswered.", f"Run: {peer_dir.command('wait --timeout 0')}")
    return ok("listener", "a ring is running")
