import sys

import pytest

from agent_bridge import Agents

PRELUDE = """\
import os, subprocess, sys, time
given = sys.stdin.read()
last = given.splitlines()[-1]
"""


class Fleet:
    """The host's agents, each a few lines of Python on the command runner."""

    def __init__(self, project):
        self.project = project
        self.agents = Agents(project.state)

    def add(self, name, code="print(last)", *, start=True, **settings):
        script = self.project.world.root / f"{name}.py"
        script.write_text(PRELUDE + code, encoding="utf-8")
        self.agents.create(name, "command", command=[sys.executable, "-X", "utf8", str(script)], **settings)
        if start:
            self.agents.start(name)
        return self.agents.get(name)

    def add_all(self, **codes):
        for name, code in codes.items():
            self.add(name, code, start=False, allow=["*"])
        self.agents.start(*codes)

    def statuses(self, name):
        return [run.status for run in reversed(self.agents.runs(name))]

    @property
    def hub(self):
        return self.project.api().hub


@pytest.fixture
def fleet(host):
    return Fleet(host)
