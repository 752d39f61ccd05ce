"""Which peer a server's calls get, as its folder changes under it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agent_bridge import BridgeError
from agent_bridge.api.shared_project import SharedProject
from agent_bridge.system.context import Context


def shared(project):
    return closing(SharedProject(Context(project.path, project.world.env)))


def test_calls_at_once_get_the_same_peer(mobile):
    with shared(mobile) as project, ThreadPoolExecutor(8) as pool:
        peers = list(pool.map(lambda _: project.open(), range(16)))
    assert all(peer is peers[0] for peer in peers)


def test_it_follows_a_folder_into_its_first_bridge_and_its_next(world, host):
    app = world.project("app")
    with shared(app) as project:
        with pytest.raises(BridgeError, match="not in a bridge"):
            project.open()
        world.join(host, "first", name="app")
        assert project.open().role == "first"
        app.run("close")
        world.join(host, "second", name="app")
        assert project.open().role == "second"


def test_a_restored_folder_is_opened_again(world, backend, mobile):
    with shared(mobile) as project:
        before = project.open()
        backup = shutil.copytree(mobile.state, world.root / "backup")
        shutil.rmtree(mobile.state)
        shutil.move(backup, mobile.state)
        assert project.open() is not before
        project.open().send("question", "Still there?")
    assert backend.wait().bodies == ["Still there?"]
