"""The daemon runs `send` and `wait` for a command, and must see a grant that was made after it started."""

import pytest

from tests.support.samples import AS_AGENT

pytestmark = pytest.mark.daemon


def test_a_running_daemon_honours_a_new_grant_until_it_is_revoked(world, backend, mobile):
    path = world.root / "home" / "exports" / "users.csv"
    path.parent.mkdir()
    path.write_text("ada")
    send = ["send", "--type", "data_ready", "--file", path]
    backend.run("grant", "mobile", "folder", "--folder", path.parent)
    mobile.send("Send me the users.")
    assert backend.wait().json["grants"] == [f"your user grants mobile: folder {path.parent}"]
    approval = backend.json("approval", "request", "--title", "Share", "--file", path, env=AS_AGENT)
    backend.run(*send, env=AS_AGENT)
    backend.run("grant", "--revoke", approval["grant"])
    assert backend.fails(*send, env=AS_AGENT)["code"] == "outside_project"
