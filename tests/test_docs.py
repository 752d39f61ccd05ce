"""The docs describe the program that exists."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_reference_is_what_the_program_generates():
    result = subprocess.run([sys.executable, ROOT / "scripts" / "command_reference.py", "--check"], capture_output=True)
    assert result.returncode == 0, result.stderr


def test_every_argument_in_the_reference_has_a_meaning():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| (.*) \|  \|$", page, re.MULTILINE) == []


def test_every_variable_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "agent_bridge").rglob("*.py"))
    assert set(re.findall(r"AGENT_BRIDGE_[A-Z_]+", source)) == set(re.findall(r"AGENT_BRIDGE_[A-Z_]+", page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_example_runs(world):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8"), re.S)[1]
    backend = world.project("backend")
    subprocess.run([sys.executable, "-c", example], cwd=world.root, env=world.env, check=True)
    assert [message.type for message in backend.api().log() if message.origin == "peer"] == ["question", "answer"]


def test_the_workflow_runs_ci_itself_and_otherwise_only_its_commands():
    workflow = (ROOT / ".github" / "workflows" / "ci.yml").read_text(encoding="utf-8")
    script = (ROOT / ".ci" / "run").read_text(encoding="utf-8")
    commands = re.findall(r"^ *- run: (.*)", workflow, re.MULTILINE)
    assert [command for command in commands if command not in script] == ['sudo env "PATH=$PATH" bash .ci/run']
