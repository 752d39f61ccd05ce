"""A message whose fields nest deeper than any honest sender's."""

import sys

from agent_bridge import Agents
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from tests.support.projects import until


def test_an_agent_serves_and_lists_a_request_with_very_deep_metadata(host):
    agents = Agents(host.state)
    agents.create("echo", "command", command=[sys.executable, "-c", "print('done')"])
    agents.start("echo")
    content = Content("question", "hello", clock.now_ms(), options={"metadata": {"a": "HERE"}})
    fields = content.fields().replace(b'"HERE"', b"[" * 2000 + b"]" * 2000)
    host.run("status")
    (agent,) = [member.id for member in host.mailbox.peer_dir.roster().present if member.role == "echo"]
    host.inject(content._replace(received_fields=fields), [agent])
    until(lambda: [run.status for run in agents.runs("echo")] == ["done"])
    assert list(host.json("runs", "list")["runs"][0]["metadata"]) == ["a"]
