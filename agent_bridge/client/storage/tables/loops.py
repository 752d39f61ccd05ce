"""What the loop guard counts. The empty thread is unthreaded mail."""

from agent_bridge.system.database import Database


class LoopsTable:
    """Counts each thread's back-and-forth wakes, and records which threads are paused."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def mark_answered(self, thread: str) -> None:
        """Record that this peer has written in a thread since it last woke."""
        sql = "INSERT INTO loops (thread, answered) VALUES (?, 1) ON CONFLICT (thread) DO UPDATE SET answered = 1"
        self._db.run(sql, thread)

    def count_wake(self, thread: str, now: int) -> None:
        """Count a wake, if this peer had answered the one before."""
        if self._db.run("UPDATE loops SET answered = 0 WHERE thread = ? AND answered", thread):
            self._db.insert("wakes", thread=thread, at=now)

    def forget_wakes_before(self, moment: int) -> None:
        self._db.run("DELETE FROM wakes WHERE at < ?", moment)

    def at_limit(self, since: int, limit: float) -> list[str]:
        """Return the threads whose next wake would be one too many."""
        sql = (
            "SELECT thread FROM wakes JOIN loops USING (thread) WHERE at >= ? AND answered AND NOT paused"
            " GROUP BY thread HAVING count(*) >= ?"
        )
        return self._db.column(sql, since, limit)

    def paused(self) -> list[str]:
        return self._db.column("SELECT thread FROM loops WHERE paused ORDER BY thread")

    def pause(self, thread: str) -> bool:
        """Pause a thread. Returns False if it was paused already."""
        return self._db.run("UPDATE loops SET paused = 1 WHERE thread = ? AND NOT paused", thread) > 0

    def resume(self, thread: str) -> None:
        with self._db.transaction():
            self._db.run("UPDATE loops SET paused = 0 WHERE thread = ?", thread)
            self._db.run("DELETE FROM wakes WHERE thread = ?", thread)
