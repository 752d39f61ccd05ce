"""Starting and stopping a peer's dashboard process, from a command. Only its lock says whether it lives."""

import os
import sys
import webbrowser
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.folder import Home
from agent_bridge.system import network, processes
from agent_bridge.system.background import Background

DEFAULT_PORT = 7879


class Card(NamedTuple):
    """Token and port outlive the process, so that an open page finds the next one."""

    token: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{network.LOOPBACK}:{self.port}/?t={self.token}"


def process_of(home: Home) -> Background:
    return home.dashboard


def read_card(home: Home) -> Card:
    """Without a stored token, it has a new one each time."""
    stored = process_of(home).read()
    token, port = stored.get("token"), stored.get("port")
    has_token, has_port = isinstance(token, str) and len(token) >= 32, isinstance(port, int) and 0 < port < 65536
    return Card(stored["token"] if has_token else os.urandom(16).hex(), stored["port"] if has_port else 0)


def start(home: Home, port: int | None) -> Card:
    """One that runs is kept, unless it is of another version, or on another port than the one asked for."""
    process = process_of(home)
    with process.alone():
        card = read_card(home)
        if process.pid() and port in (None, 0, card.port) and not process.is_outdated():
            return card
        if port and port != card.port:
            # Before the old one goes, so that a taken port leaves it as it was.
            network.listen_on_first([port]).close()
        process.start(
            "agent_bridge.dashboard.daemon", [str(home.folder.path), home.peer_id, "" if port is None else str(port)]
        )
        return read_card(home)


def stop(home: Home) -> bool:
    """This peer's, and any that peers who have ended left behind. Returns whether one ran."""
    stopped = False
    for process in map(process_of, (home, *(other for other in home.folder.peers() if other.ended))):
        with process.alone():
            stopped = process.stop() or stopped
    return stopped


def open_browser(url: str) -> bool:
    """False where there is none to open."""
    # Without a screen, Python would pick a text browser, which has no terminal to run in.
    if sys.platform == "linux" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    try:
        webbrowser.get()
    except webbrowser.Error:
        return False
    # In a process of its own, since a browser would hold on to the caller's output, and may not return.
    processes.start_detached("webbrowser", ["-t", url], Path(Path.cwd().anchor))
    return True
