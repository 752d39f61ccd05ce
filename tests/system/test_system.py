import pytest

from agent_bridge import BridgeError
from agent_bridge.system import locks, text
from agent_bridge.system.database import Database


def test_migrations_go_forward_whole_or_not_at_all(tmp_path):
    first = "CREATE TABLE a (x);\nINSERT INTO a VALUES (1)"
    second = "ALTER TABLE a ADD y DEFAULT 2"
    Database(tmp_path / "db").migrate("p", [first])
    db = Database(tmp_path / "db")
    with pytest.raises(Exception, match="no such table"):
        db.migrate("p", [first, f"{second};\nINSERT INTO missing VALUES (1)"])
    db.migrate("p", [first, second])
    db.migrate("another package", ["CREATE TABLE b (x)"])
    assert tuple(db.row("SELECT * FROM a")) == (1, 2)
    with pytest.raises(BridgeError, match="newer agent-bridge"):
        db.migrate("p", [first])


def test_a_shared_database_is_synced_and_avoids_wal(tmp_path):
    db = Database(tmp_path / "db")
    assert (db.value("PRAGMA journal_mode"), db.value("PRAGMA synchronous")) == ("persist", 2)


def test_a_lock_excludes_this_process_too_and_a_probe_leaves_it_held(tmp_path):
    path = tmp_path / "lock"
    held = locks.Lock(path)
    assert not locks.is_held(path) and held.acquire()
    assert locks.is_held(path) and not locks.Lock(path).acquire()
    held.release()
    assert not locks.is_held(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(encoding):
    assert text.decode("first é\r\nsecond 🙂\r\n".encode(encoding)) == "first é\nsecond 🙂\n"


def test_mixed_line_endings_are_kept():
    assert text.decode(b"sent:\nGET / HTTP/1.1\r\n") == "sent:\nGET / HTTP/1.1\r\n"
