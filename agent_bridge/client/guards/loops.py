"""Stopping agents that answer each other for ever. A paused thread keeps its mail and wakes nobody.

In this module, the empty thread is unthreaded mail.
"""

from collections.abc import Iterable

from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Origin
from agent_bridge.system import clock

_WINDOW_MS = 10 * 60_000


def note_wake(journal: Journal, batch: Iterable[StoredMessage]) -> None:
    """Count a wake in each thread where this peer has written since the last one."""
    now = clock.now_ms()
    journal.loops.forget_wakes_before(now - _WINDOW_MS)
    waking = (message for message in batch if message.origin is Origin.PEER and message.wakes and not message.derived)
    for thread in {message.thread or "" for message in waking}:
        journal.loops.count_wake(thread, now)


def at_limit(journal: Journal, limit: float) -> list[str]:
    """Return the threads whose next wake would be one too many. A limit of 0 turns the guard off."""
    return journal.loops.at_limit(clock.now_ms() - _WINDOW_MS, limit) if limit else []


def pause(peer_dir: PeerDir, thread: str, limit: float) -> None:
    """Pause a thread, and wake the agent once with a notice that says so."""
    journal = peer_dir.journal
    with journal.transaction():
        if journal.loops.pause(thread):
            text = (
                f"{_named(thread)} went back and forth {limit:g} times in 10 minutes, so it is paused and its mail"
                f" is kept. Ask your user whether to go on. Only if they agree: {_resume_line(peer_dir, thread)}"
            )
            journal.messages.add_notice(f"paused {thread} {clock.now_us()}", "thread_paused", text, wakes=True)


def warning(peer_dir: PeerDir, thread: str) -> str:
    return f"{_named(thread)} is paused and wakes nobody here. If your user agrees: {_resume_line(peer_dir, thread)}"


def resume(peer_dir: PeerDir, thread: str | None) -> list[str]:
    """Resume one thread, or with None every one that is paused. Returns those that were resumed."""
    journal = peer_dir.journal
    wanted = thread and names.slug(thread, "thread")
    with journal.transaction():
        chosen = [paused for paused in journal.loops.paused() if wanted in (None, paused)]
        if not chosen:
            cause = f"#{wanted} is not paused." if wanted else "No thread is paused."
            raise BridgeError("not_paused", cause, f"Paused threads are listed by: {peer_dir.command('status')}")
        for paused in chosen:
            journal.loops.resume(paused)
    return chosen


def _named(thread: str) -> str:
    return f"#{thread}" if thread else "Unthreaded mail"


def _resume_line(peer_dir: PeerDir, thread: str) -> str:
    # A slug may start with a dash, which a command line would take for a flag.
    return peer_dir.command("thread resume" if not thread or thread.startswith("-") else f"thread resume {thread}")
