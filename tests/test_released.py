"""What released versions stored, with their databases as SQL. Never edit it; add to it with `tests.freeze`."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.team import TeamRelay

RELEASES = [
    pytest.param(path, id=path.name, marks=[needs.postgres] * (path / "postgres.sql").exists())
    for path in sorted(Path(__file__).with_name("released").iterdir())
]


def load(dump, database):
    with closing(sqlite3.connect(database)) as db:
        db.executescript(dump.read_text(encoding="utf-8"))
    return str(database)


def team_relay(world, release, request):
    if (dump := release / "sqlite.sql").exists():
        return TeamRelay(world, load(dump, world.root / "relay.db"))
    if (dump := release / "postgres.sql").exists():
        url = (cluster := request.getfixturevalue("cluster")).new_database()
        cluster.tool("psql", "--set", "ON_ERROR_STOP=1", "--file", dump, url.rpartition("/")[2])
        return TeamRelay(world, url)
    return None


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_state_opens_whole(world, release, request):
    backend, mobile = world.project("backend"), world.project("mobile")
    for project in (backend, mobile):
        shutil.copytree(release / project.path.name, project.state)
        # Git keeps no modes. The release made its folder private, and that is how it is told from a stranger's.
        project.state.chmod(0o700)
        for dump in project.state.rglob("*.db.sql"):
            load(dump, dump.with_suffix(""))
    relay = team_relay(world, release, request)
    mobile.run("resume", relay.address if relay else backend.host()["address"])
    delivered, relayed = mobile.wait().mail
    assert (delivered["body"], relayed["body"]) == ({"state": "delivered"}, "relayed")
    assert Path(delivered["attachments"][0]["path"]).read_text() == "HTTP 500"
    if relay:
        backend.run("resume", relay.address)
        for project in (backend, mobile):
            assert [task["title"] for task in project.json("task", "list")["tasks"]] == ["Retest login"]
    assert backend.wait().bodies == ["local"]
    assert mobile.run("log", "--json", "--thread", "login").bodies == ["read", {"state": "delivered"}, "relayed"]
    mobile.run("grant", "backend", "code")
    mobile.run("approval", "request", "--title", "Fix", "--kind", "code", "--for", relayed["id"])
    approvals = mobile.json("approval", "list")["approvals"]
    assert [(one["decision"], one["kind"]) for one in approvals] == [("approved", None), ("approved", "code")]
