"""Checking everything that stands between a peer's message and this agent."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from agent_bridge.api import diagnostics
from agent_bridge.api.diagnostics import Check, fail, failed, ok, warn
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.config import notifier
from agent_bridge.config.notifier import Way
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from . import listening, skill
from .client import PROGRAM, Scope
from .clients import claude_settings, codex
from .table import CLIENTS

# These say that the folder is in no bridge, which is nothing to mend.
_HARMLESS_CODES = ("no_bridge", "kicked", "left", "closed")
_IPROUTE2_PATHS = ("/usr/sbin/bridge", "/sbin/bridge")


def examine(project: Project) -> Iterator[Check]:
    context = project.context
    root = context.cwd
    try:
        root = project.root
        peer = project.open()
        peer.require_membership()
        yield peer.diagnostics.state_folder()
    except BridgeError as error:
        is_harmless = error.code in _HARMLESS_CODES
        yield warn("state folder", error.message, error.fix) if is_harmless else failed("state folder", error)
        yield from diagnostics.without_a_peer(context)
    else:
        yield from peer.diagnostics.path()
        yield peer.diagnostics.listener() or _missing_listener(peer)
        if outdated := project.outdated_processes():
            yield warn("processes", outdated.message, outdated.fix)
    yield _skill(context, root)
    yield _hooks(context, root)
    yield _calls(context)
    yield _allow_rules(context, root)
    yield _name(context)


def _missing_listener(peer: LocalPeer) -> Check:
    if listening.hook_will_listen(peer):
        return ok("listener", "the hook starts one when this turn ends")
    line = peer.waking.ring_line() if codex.is_running_this(peer.context) else peer.command("wait")
    return warn("listener", "None is running, so mail wakes nobody.", f"Start it: {line}")


def _skill(context: Context, root: Path) -> Check:
    is_installed = False
    for client in CLIENTS.values():
        for scope in (Scope(context, root, is_user=False), Scope(context, root, is_user=True)):
            folder = skill.folder_for(client, scope)
            if not skill.is_installed(folder):
                continue
            if skill.outdated(folder):
                fix = f"Run: agent-bridge setup {client.name}{' --user' if scope.is_user else ''}"
                return warn("skill", f"{context.shown(folder)} is not this version's.", fix)
            is_installed = True
    if not is_installed:
        return warn("skill", "It is not installed, unless as a plugin.", "Run: agent-bridge setup")
    return ok("skill", "current")


def _hooks(context: Context, root: Path) -> Check:
    installed = []
    for client in CLIENTS.values():
        for scope in (Scope(context, root, is_user=False), Scope(context, root, is_user=True)):
            try:
                settings = client.own_settings(scope) if client.own_settings else None
            except BridgeError:
                # A file that cannot be parsed may be one that `setup` never touched.
                continue
            if settings is None or not settings.is_installed():
                continue
            if not settings.is_current():
                fix = f"Run: agent-bridge setup {client.name}{' --user' if scope.is_user else ''}"
                return warn("hooks", f"Those of {client.name} are not this version's, so it may go deaf.", fix)
            installed.append(client.name)
    if not installed:
        return warn("hooks", "None is installed, unless as a plugin.", "Run: agent-bridge setup")
    if "claude" in installed and (obstacle := claude_settings.obstacle(context, root)):
        return warn("hooks", obstacle.message, obstacle.fix)
    return ok("hooks", f"installed for {', '.join(dict.fromkeys(installed))}")


def _calls(context: Context) -> Check:
    chosen = notifier.load(context)
    if chosen.way is Way.DESKTOP and not chosen.is_available(context):
        return warn("notify", "Nothing can call you when you are needed.", "See: agent-bridge notify")
    if failure := notifier.last_failure(context):
        return warn("notify", f"The last call did not reach you: {failure}", "See: agent-bridge notify")
    return ok("notify", f"{chosen.way}; `agent-bridge notify --test` tries it" if chosen.way is not Way.OFF else "off")


def _allow_rules(context: Context, root: Path) -> Check:
    if unsafe := claude_settings.unsafe_rules(context, root):
        return warn("allow rules", unsafe.message, unsafe.fix)
    return ok("allow rules", "none that is known to be unsafe")


def _name(context: Context) -> Check:
    """Check the program's short name, which iproute2 has too."""
    ours = shutil.which(PROGRAM, path=context.env.get("PATH"))
    short = shutil.which("bridge", path=context.env.get("PATH"))
    if ours is None:
        return fail("name", "agent-bridge is not on PATH.", "Run: uv tool update-shell")
    if short and Path(short).resolve().parent != Path(ours).resolve().parent:
        return warn("name", f"`bridge` is {short}, which on Linux is iproute2's.", "Always type agent-bridge.")
    hidden = next((path for path in _IPROUTE2_PATHS if short and Path(path).exists()), None)
    return ok("name", "`bridge` is this program" + (f"; iproute2's is {hidden}" if hidden else ""))
