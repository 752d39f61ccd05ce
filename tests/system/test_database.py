import os
import sqlite3
import subprocess
import sys

import psutil
import pytest

from agent_bridge import BridgeError
from agent_bridge.system.database import Database
from tests.support import needs

OLD_SQLITE = os.environ.get("OLD_SQLITE_LIBRARY")


@pytest.mark.parametrize("content", [b"", b"junk" * 10_000], ids=["emptied", "overwritten"])
def test_a_file_that_is_ruined_while_it_is_open_is_called_damaged(tmp_path, content):
    database = Database(tmp_path / "db")
    database.migrate("p", ["CREATE TABLE a (x)"])
    database.path.write_bytes(content)
    with pytest.raises(BridgeError, match="is damaged"):
        database.rows("SELECT x FROM a")


def test_sql_that_an_old_sqlite_refuses_names_its_version(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.22.0")
    with pytest.raises(BridgeError, match=r"SQLite 3\.22\.0, and agent-bridge needs 3\.34"):
        Database(tmp_path / "db").rows("SELECT no_such_function()")


def test_a_sqlite_without_a_module_says_what_it_lacks(tmp_path):
    with pytest.raises(BridgeError, match="without JSON or FTS5"):
        Database(tmp_path / "db").run("CREATE VIRTUAL TABLE a USING absent (x)")


@pytest.mark.slow
@needs.need(OLD_SQLITE, "needs libsqlite3.so of version 3.34, named by OLD_SQLITE_LIBRARY")
def test_mail_tasks_and_history_work_on_sqlite_3_34(world):
    # Python may need functions that the old library lacks, so the usual one is loaded after it.
    usual = next(mapped.path for mapped in psutil.Process().memory_maps() if "libsqlite3" in mapped.path)
    old = {"LD_PRELOAD": f"{OLD_SQLITE} {usual}"}
    version = subprocess.check_output([sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"], env=old)
    assert version.startswith(b"3.34.")
    backend = world.project("backend")
    mobile = world.project("mobile")
    for project in (backend, mobile):
        # A prefix makes each command a process of its own.
        project.prefix = ["/usr/bin/env", f"LD_PRELOAD={old['LD_PRELOAD']}"]
    mobile.connect(backend.host(), "mobile")
    backend.send("on an old library")
    assert mobile.wait().bodies == ["on an old library"]
    mobile.json("task", "create", "--title", "Retest", "--to", "backend")
    assert "Retest" in backend.run("task", "list").out
    assert "on an old library" in backend.run("log", "--search", "library").out
