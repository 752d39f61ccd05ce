"""Starting and stopping a peer's dashboard process from a command, and opening its page."""

import os
import sys
import webbrowser
from pathlib import Path
from typing import NamedTuple

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.supervision import Kind
from agent_bridge.system import network, processes
from agent_bridge.system.context import Context

DEFAULT_PORT = 7879
_TOKEN_BYTES = 16


class Link(NamedTuple):
    """Where a dashboard is, and the token that opens it.

    Both stay in the status file when the process ends, so that an open page finds the next one.
    """

    token: str
    port: int
    """Zero if this peer has never had a dashboard."""

    @property
    def url(self) -> str:
        return f"http://{network.LOOPBACK}:{self.port}/?t={self.token}"


def read_link(peer: LocalPeer) -> Link:
    """Return the link in the status file. If that holds no token, each call makes up a new one."""
    stored = peer.dashboard_process.read()
    token = stored.get("token")
    if not isinstance(token, str) or len(token) < 2 * _TOKEN_BYTES:
        token = os.urandom(_TOKEN_BYTES).hex()
    port = stored.get("port")
    if not isinstance(port, int) or not 0 < port < 65536:
        port = 0
    return Link(token, port)


def start(peer: LocalPeer, port: int | None) -> Link:
    """Start the dashboard, and return its link.

    One that runs is kept, unless it is of another version, or on another port than the one asked for.
    """
    process = peer.dashboard_process
    with process.alone():
        link = read_link(peer)
        if process.pid() and port in (None, 0, link.port) and not process.is_outdated():
            return link
        if port and port != link.port:
            # The port is tried before the old process is stopped, so that a taken port leaves that one running.
            network.listen_on_first([port]).close()
        arguments = [str(peer.state_folder), peer.peer_id, "" if port is None else str(port)]
        process.start("agent_bridge.dashboard.daemon", arguments)
        link = read_link(peer)
        peer.supervision.remember(Kind.DASHBOARD, process.read()["pid"], port=link.port)
        return link


def stop(peer: LocalPeer) -> bool:
    """Stop this peer's dashboard, and any that the folder's former peers have left. Returns whether one ran."""
    former_peers = [other for other in peer.neighbours() if other.ended]
    stopped = False
    for owner in (peer, *former_peers):
        process = owner.dashboard_process
        with process.alone():
            owner.supervision.forget(Kind.DASHBOARD)
            stopped |= process.stop()
    return stopped


def open_browser(context: Context, url: str) -> bool:
    """Open an address in the user's browser, and return whether there is one."""
    if not _has_browser(context):
        return False
    # The browser gets a process of its own, since it would hold on to the caller's output, and may not return.
    child = processes.start_detached("webbrowser", ["-t", url], Path(context.cwd.anchor), context)
    processes.reap_later(child)
    return True


def _has_browser(context: Context) -> bool:
    if context.env.get("BROWSER"):
        return True
    # Without a screen, Python would pick a text browser, which has no terminal to run in.
    if sys.platform == "linux" and not (context.env.get("DISPLAY") or context.env.get("WAYLAND_DISPLAY")):
        return False
    try:
        webbrowser.get()
    except webbrowser.Error:
        return False
    return True
