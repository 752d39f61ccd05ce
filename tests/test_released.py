"""State folders that released versions wrote, with their databases as SQL. Never edit them; add a folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.mark.parametrize("release", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name)
def test_a_releases_state_opens_whole(world, release):
    backend, mobile = world.project("backend"), world.project("mobile")
    for project in (backend, mobile):
        shutil.copytree(release / project.path.name, project.state)
        for dump in project.state.rglob("*.db.sql"):
            with closing(sqlite3.connect(dump.with_suffix(""))) as db:
                db.executescript(dump.read_text(encoding="utf-8"))
    mobile.run("resume", backend.host()["address"])
    delivered, relayed = mobile.wait().mail
    assert (delivered["body"], relayed["body"]) == ({"state": "delivered"}, "relayed")
    assert Path(delivered["attachments"][0]["path"]).read_text() == "HTTP 500"
    assert backend.wait().bodies == ["local"]
    assert mobile.run("log", "--json", "--thread", "login").bodies == ["read", {"state": "delivered"}, "relayed"]
    assert [approval["decision"] for approval in mobile.json("approval", "list")["approvals"]] == ["approved"]
