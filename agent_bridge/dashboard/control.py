"""Starting and stopping a peer's dashboard process, from a command. Only its lock says whether it lives."""

import os
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.folder import Home
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, locks, network, processes

DEFAULT_PORT = 7879
_STEP_SECONDS = 0.02
_START_SECONDS = 60


class Card(NamedTuple):
    """Token and port outlive the process, so that an open page finds the next one."""

    token: str
    port: int = 0
    pid: int = 0
    """Written once it serves."""
    error: list[str] | None = None

    @property
    def url(self) -> str:
        return f"http://{network.LOOPBACK}:{self.port}/?t={self.token}"


def read_card(home: Home) -> Card:
    stored = files.read_json(home.path / "dashboard.json")
    kinds = {"token": str, "port": int, "pid": int, "error": list}
    known = {key: stored[key] for key, kind in kinds.items() if isinstance(stored.get(key), kind) and stored[key]}
    return Card(os.urandom(16).hex())._replace(**known)


def write_card(home: Home, card: Card) -> None:
    files.write_json(home.path / "dashboard.json", card._asdict())


def running(home: Home) -> Card | None:
    card = read_card(home)
    return card if card.pid and locks.is_held(home.dashboard_lock) else None


def start(home: Home, port: int | None) -> Card:
    """One that runs is kept, unless it is on another port than the one asked for."""
    with _alone(home):
        card = running(home)
        if card and port in (None, 0, card.port):
            return card
        if port and port != read_card(home).port:
            # Before the old one goes, so that a taken port leaves it as it was.
            network.listen_on_first([port]).close()
        _end(home)
        write_card(home, read_card(home)._replace(pid=0, error=None))
        arguments = [str(home.folder.path), home.peer_id, "" if port is None else str(port)]
        child = processes.start_detached("agent_bridge.dashboard.daemon", arguments, home.path)
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            exited, card = child.poll() is not None, read_card(home)
            if card.error:
                raise BridgeError(*card.error)
            if card.pid:
                return card
            if exited:
                break
            time.sleep(_STEP_SECONDS)
        child.kill()
    log = files.shown(home.path / "dashboard.log")
    raise BridgeError("dashboard_failed", "The dashboard did not start.", f"The reason is in {log}")


def stop(home: Home) -> bool:
    """This peer's, and any that peers who have ended left behind. Returns whether one ran."""
    stopped = False
    for one in (home, *(other for other in home.folder.peers() if other.ended)):
        with _alone(one):
            stopped = _end(one) or stopped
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


def _end(home: Home) -> bool:
    if not locks.is_held(home.dashboard_lock):
        return False
    if pid := read_card(home).pid:
        processes.end_holder(pid, home.dashboard_lock)
    # One whose card has gone, or has another token, stops by itself.
    lock = locks.Lock(home.dashboard_lock)
    if not lock.acquire(patience=10):
        raise BridgeError("dashboard_stuck", "The dashboard does not stop.", "End its process by hand.")
    lock.release()
    return True


@contextmanager
def _alone(home: Home) -> Iterator[None]:
    lock = locks.Lock(home.path / "dashboard-setup.lock")
    if not lock.acquire(patience=_START_SECONDS):
        raise BridgeError("dashboard_busy", "Another `dashboard` command is at work.", "Let it finish.")
    try:
        yield
    finally:
        lock.release()
