"""Disk that is given back by itself, and by `prune`."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agent_bridge.protocol.message import Content, File
from agent_bridge.system.database import Database
from tests.support.large import MIB, write_noise
from tests.support.projects import until
from tests.support.team import TeamRelay

FIVE_MB = 5_000_000
DAY_MS = 86_400_000


def size_of(folder, pattern):
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())


@pytest.mark.slow
@pytest.mark.no_daemon("the mail has to pile up before it is delivered")
def test_after_96_mib_are_delivered_no_database_holds_5_mb_of_them(world, database, request):
    backend = world.project("backend")
    TeamRelay(world, database).host(backend)
    mobile, frontend = world.join(backend, "mobile"), world.join(backend, "frontend")

    def relay_bytes():
        if database.endswith(".db"):
            return size_of(Path(database).parent, "relay.db*") + size_of(Path(database).parent, "relay.db.blobs/*")
        query = ("-At", "-d", database.rsplit("/")[-1], "-c", "SELECT pg_database_size(current_database())")
        return int(request.getfixturevalue("cluster").tool("psql", *query).stdout)

    before = relay_bytes()
    for _ in range(16):
        # Searching these for secrets would take most of the test's time.
        mobile.inject(Content("answer", "", 1, files=(File("a.png", os.urandom(4 * MIB)),)), [frontend.peer_id])
    with mobile.api() as sender:
        large = sender.send("answer", "", to="frontend", files=[write_noise(mobile.path / "b.mp4", 32 * MIB)])
    assert relay_bytes() > 96 * MIB and size_of(mobile.state, "peers/*/journal.db") > 64 * MIB
    for project in (frontend, backend):
        project.run("fetch", large.id)
    assert mobile.json("status")["disk"]["databases"] < FIVE_MB
    until(lambda: relay_bytes() - before < FIVE_MB, 60)
    assert all(size_of(project.state, "peers/*/journal.db*") < FIVE_MB for project in (backend, mobile, frontend))


def test_a_database_of_the_first_release_shrinks_too(tmp_path):
    path = tmp_path / "journal.db"
    with closing(sqlite3.connect(path)) as old, old:
        old.execute("CREATE TABLE mail AS SELECT 'kept' AS body UNION ALL SELECT zeroblob(8000000)")
    with closing(Database(path)) as database:
        for _ in range(2):
            database.run("DELETE FROM mail WHERE body != 'kept'")
            database.give_back_space()
            assert path.stat().st_size < 100_000 and database.column("SELECT body FROM mail") == ["kept"]
            database.run("INSERT INTO mail VALUES (zeroblob(8000000))")


def age(project, days):
    project.rows("UPDATE messages SET stored_at = stored_at - ?", days * DAY_MS)
    for path in project.state.glob("*/**/*"):
        if path.parts[len(project.state.parts)] in ("attachments", "outbox", "reports"):
            os.utime(path, (0, path.stat().st_mtime - days * 86_400))


def test_prune_deletes_old_files_on_request_and_keeps_what_is_unread_or_recent(backend, mobile):
    (mobile.path / "log.txt").write_text("x" * 1000)
    mobile.send("read and old", "--file", "log.txt")
    backend.wait()
    mobile.send("unread and old", "--file", "log.txt")
    (backend.state / "outbox" / "draft.json").write_text("{}")
    report = Path(backend.json("report")["path"])
    age(backend, 40)
    backend.send("recent", "--file", mobile.path / "log.txt")

    def states():
        return [file.state for message in backend.api().log() for file in message.attachments]

    before = backend.json("status")["disk"]
    assert backend.run("prune", "--dry-run").out.startswith("Would delete 2 files (1 kB) older than 30d.")
    assert states() == ["here"] * 3
    pruned = backend.json("prune")
    assert (pruned["files"], pruned["file_bytes"], pruned["messages"]) == (2, 1002, 0)
    assert states() == ["removed", "here", "here"] and report.exists() and (backend.state / "outbox").is_dir()
    assert pruned["disk"]["files"] < before["files"] and "deleted from this machine" in backend.run("log").out
    assert backend.fails("prune", "--older-than", "soon", expect=64)["code"] == "usage"


def test_prune_takes_history_by_whole_threads_and_cycles_and_still_drops_repeats(backend, mobile):
    chat = mobile.send("small talk", "--thread", "chat", type="answer")
    mobile.send("an open question", "--thread", "open")
    mobile.send('{"scenarios": [{"id": "S1"}]}', "--thread", "one", type="test_scenarios")
    backend.wait()
    backend.send('{"results": [{"scenario": "S1", "status": "fail"}]}', "--thread", "one", type="test_progress")
    mobile.wait()
    task = backend.json("task", "create", "--title", "Stays", "--to", "mobile")
    age(backend, 40)
    backend.send('{"scenarios": [{"id": "S2"}]}', "--thread", "two", type="test_scenarios")
    assert backend.json("prune", "--history")["messages"] == 0
    age(backend, 40)
    mobile.wait()
    mobile.send('{"results": [{"scenario": "S2", "status": "pass"}]}', "--thread", "two", type="test_progress")
    backend.wait()
    assert backend.json("prune", "--history", "--older-than", "0s")["messages"] > 0
    assert [message.text for message in backend.api().log()] == ["an open question"]
    assert backend.json("task", "show", task["id"])["title"] == "Stays"
    assert backend.mailbox.journal.messages.state_of(chat["id"]) == "read"
    assert b"small talk" not in (backend.mailbox.peer_dir.path / "journal.db").read_bytes()
