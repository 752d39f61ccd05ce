import json
import sys

import pytest

# An agent that answers with the last line that it is given, in TOML.
ECHO = f"""runner = "command"
plain = true
command = [{json.dumps(sys.executable)}, "echo.py"]
"""
WORKER = """\
from agent_bridge import Agent
agent = Agent("risk", description="From the program", timeout="3m")
agent.method("risk.double")(lambda n: 2 * n)
agent.serve()
"""
PROGRAM = f'program = [{json.dumps(sys.executable)}, "worker.py"]\n'


def write(project, text):
    (project.path / "agent-bridge.toml").write_text(text, encoding="utf-8")


def changes(result):
    """Return what `up --json` changed, as (name, action or key)."""
    return [(change["name"], change["key"] or change["action"]) for change in result["changes"]]


def pids(project):
    return {name: row["pid"] for name, row in project.processes().items()}


def with_scripts(project):
    (project.path / "echo.py").write_text("import sys; print(sys.stdin.read())")
    (project.path / "worker.py").write_text(WORKER)
    return project


@pytest.fixture
def shop(world):
    """A project with no bridge."""
    return with_scripts(world.project("shop"))
