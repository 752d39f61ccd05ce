"""The commands that agents run most often load nothing that they do not need."""

import re

import pytest


def imported_by(project, *arguments):
    report = project.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    return set(re.findall(r"^import time:.*\| +(\S+)$", report, re.MULTILINE))


@pytest.mark.no_daemon(reason="is about what a command loads in its own process")
def test_send_and_wait_do_not_import_pydantic(backend, mobile):
    by_send = imported_by(backend, "send", "--type", "question", "--body", "hello")
    by_wait = imported_by(mobile, "wait", "--settle", 0, "--timeout", 30)
    for modules in (by_send, by_wait):
        assert "typer" in modules
        assert not {"pydantic", "pydantic_core"} & modules


def test_a_hub_verb_loads_neither_pydantic_nor_what_manages_agents(backend):
    modules = imported_by(backend, "discover")
    assert "agent_bridge.agents.hub.hub" in modules
    assert not {"pydantic", "agent_bridge.agents.manager"} & modules
