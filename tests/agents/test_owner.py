"""Agents in a folder that has no bridge yet."""

from concurrent.futures import ThreadPoolExecutor, wait

from agent_bridge.agents.owner import Owner
from agent_bridge.client.membership import pairing
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.system.context import Context


def test_a_second_program_waits_until_the_first_has_put_its_new_bridge_on_the_relay(world, monkeypatch):
    project = world.project("app")
    second = []

    def sync_as_owner():
        Owner(StateDir.find(Context(project.path, world.env), project.state), None).open_mailbox().engine.sync()

    def register(*arguments, real=pairing.register):
        second.append(pool.submit(sync_as_owner))
        # A second program that does not wait has failed by now.
        wait(second, timeout=1)
        real(*arguments)

    monkeypatch.setattr(pairing, "register", register)
    with ThreadPoolExecutor(1) as pool:
        sync_as_owner()
    assert [future.exception() for future in second] == [None]
