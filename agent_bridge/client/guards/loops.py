"""Stopping agents that answer each other for ever. A paused thread keeps its mail and wakes nobody."""

from collections.abc import Iterable

from agent_bridge.client.folder import Home
from agent_bridge.client.journal import Journal
from agent_bridge.client.records import Message
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

_WINDOW_MS = 10 * 60_000
# True of a row in `messages` that is held back. Here unthreaded mail is the thread ''.
PAUSED = "(origin = 'peer' AND ifnull(messages.thread, '') IN (SELECT thread FROM loops WHERE paused) AND NOT derived)"


def note_sent(journal: Journal, thread: str | None) -> None:
    sql = "INSERT INTO loops (thread, answered) VALUES (?, 1) ON CONFLICT (thread) DO UPDATE SET answered = 1"
    journal.db.run(sql, thread or "")


def note_wake(journal: Journal, batch: Iterable[Message]) -> None:
    """A wake is back-and-forth if this peer has written in the thread since the last one."""
    db, now = journal.db, clock.now_ms()
    db.run("DELETE FROM wakes WHERE at < ?", now - _WINDOW_MS)
    for message in batch:
        if message.origin == "peer" and db.value("SELECT wakes AND NOT derived FROM messages WHERE id = ?", message.id):
            thread = message.thread or ""
            if db.run("UPDATE loops SET answered = 0 WHERE thread = ? AND answered", thread):
                db.insert("wakes", thread=thread, at=now)


def at_limit(journal: Journal, limit: float) -> list[str]:
    """The threads whose next wake would be one too many."""
    sql = (
        "SELECT thread FROM wakes JOIN loops USING (thread) WHERE at >= ? AND answered AND NOT paused"
        " GROUP BY thread HAVING count(*) >= ?"
    )
    return journal.db.column(sql, clock.now_ms() - _WINDOW_MS, limit) if limit else []


def pause(home: Home, thread: str, limit: float) -> None:
    with home.journal.db.transaction():
        if home.journal.db.run("UPDATE loops SET paused = 1 WHERE thread = ? AND NOT paused", thread):
            text = (
                f"{_named(thread)} went back and forth {limit:g} times in 10 minutes, so it is paused and its mail"
                f" is kept. Ask your user whether to go on. Only if they agree: {_resume_line(home, thread)}"
            )
            home.journal.add_notice(f"paused {thread} {clock.now_us()}", "thread_paused", text, wakes=True)


def paused(journal: Journal) -> list[str]:
    return journal.db.column("SELECT thread FROM loops WHERE paused ORDER BY thread")


def warning(home: Home, thread: str) -> str:
    return f"{_named(thread)} is paused and wakes nobody here. If your user agrees: {_resume_line(home, thread)}"


def resume(home: Home, thread: str | None) -> list[str]:
    """None is every one that is paused, and the empty one is unthreaded mail. Returns those that were."""
    journal = home.journal
    wanted = thread and names.slug(thread, "thread")
    with journal.db.transaction():
        chosen = [one for one in paused(journal) if wanted in (None, one)]
        if not chosen:
            cause = f"#{wanted} is not paused." if wanted else "No thread is paused."
            raise BridgeError("not_paused", cause, f"Paused threads are listed by: {home.command('status')}")
        for one in chosen:
            journal.db.run("UPDATE loops SET paused = 0 WHERE thread = ?", one)
            journal.db.run("DELETE FROM wakes WHERE thread = ?", one)
    return chosen


def _named(thread: str) -> str:
    return f"#{thread}" if thread else "Unthreaded mail"


def _resume_line(home: Home, thread: str) -> str:
    # A slug may start with a dash, which a command line would take for a flag.
    return home.command("thread resume" if not thread or thread.startswith("-") else f"thread resume {thread}")
