"""A message type or a coding agent is one module and one row. Runners are in agents/test_runner_table.py."""

import json

from tests.support.extended import PackageCopy, code_blocks


def test_the_message_type_in_the_docs_warns_and_reaches_a_peer_without_it(world, backend, mobile):
    module, row, session = code_blocks("A message type")
    package = PackageCopy(world)
    package.add_module("client/message_types/deploy_notice.py", module)
    package.insert("client/message_types/__init__.py", after="from . import cited,", text=" deploy_notice,")
    package.insert("client/message_types/__init__.py", after="TYPES = (\n", text=row)
    result = package.run_in(backend).run("send", "--type", "deploy_notice", "--body", '{"build": 412}')
    assert session.splitlines()[-1] in result.err.splitlines()
    assert mobile.wait().bodies == [{"build": 412}]


def test_the_coding_agent_in_the_docs_is_set_up_and_removed(world):
    module, _ = code_blocks("A coding agent")
    package = PackageCopy(world)
    package.add_module("coding_agents/clients/acme.py", module)
    package.insert("coding_agents/table.py", after="_MODULES = (\n", text='"acme",\n')
    project = package.run_in(world.project("extended"))
    assert "In Acme" in project.run("setup", "acme", "--mcp").out
    assert "agent-bridge" in json.loads((project.path / ".acme" / "mcp.json").read_text())["mcpServers"]
    assert (project.path / ".agents" / "skills" / "agent-bridge" / "SKILL.md").is_file()
    project.run("setup", "acme", "--remove")
    assert not (project.path / ".agents" / "skills" / "agent-bridge").exists()
