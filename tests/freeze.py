"""Adds what this version stores to tests/released. Run: uv run python -m tests.freeze NAME"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.postgres import Postgres
from tests.support.projects import World
from tests.support.team import TeamRelay


def as_sql(database):
    with closing(sqlite3.connect(database)) as db:
        return "\n".join(db.iterdump()) + "\n"


def talk(world, relay):
    """Leaves a message in each state, a task and an approval."""
    relay.host(backend := world.project("backend"))
    mobile = world.join(backend, "mobile")
    backend.run("task", "create", "--title", "Retest login", "--to", "mobile")
    backend.send("read", "--thread", "login"), mobile.wait()
    (backend.path / "log.txt").write_text("HTTP 500")
    backend.send('{"state": "delivered"}', "--thread", "login", "--file", "log.txt"), mobile.run("status")
    approval = mobile.json("approval", "request", "--title", "Reset the test accounts")["id"]
    mobile.run("approval", "resolve", approval, "--approve")
    backend.send("relayed", "--thread", "login")
    relay.kill()
    mobile.send("local", "--thread", "other", expect=3)
    return backend, mobile


def freeze(target, cluster):
    with tempfile.TemporaryDirectory() as root, closing(World(Path(root))) as world:
        database = cluster.new_database() if cluster else f"{root}/relay.db"
        for project in talk(world, TeamRelay(world, database)):
            kept = target / project.path.name
            shutil.copytree(
                project.state, kept, ignore=shutil.ignore_patterns("*.lock", "*.db*", ".gitignore", "location.json")
            )
            for journal in project.state.rglob("*.db"):
                (kept / f"{journal.relative_to(project.state)}.sql").write_text(as_sql(journal), encoding="utf-8")
        if cluster:
            dump = cluster.tool("pg_dump", "--no-owner", "--inserts", database.rpartition("/")[2]).stdout.decode()
            lines = (line for line in dump.splitlines(keepends=True) if not line.startswith(("--", "\\", "\n")))
            (target / "postgres.sql").write_text("".join(lines), encoding="utf-8")
        else:
            (target / "sqlite.sql").write_text(as_sql(database), encoding="utf-8")


if __name__ == "__main__":
    released = Path(__file__).with_name("released")
    freeze(released / f"{sys.argv[1]}-team-sqlite", None)
    with closing(Postgres()) as postgres:
        freeze(released / f"{sys.argv[1]}-team-postgres", postgres)
