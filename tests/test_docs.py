"""The docs describe the program that exists."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_bridge.cli import program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def leaves(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from leaves(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


def test_every_command_flag_and_variable_is_in_the_reference():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    for path, command in leaves(program.build()):
        assert re.search(rf"(`|agent-bridge ){' '.join(path)}\b", page), path
        for flag in (param.opts[0] for param in command.params if param.opts[0].startswith("--")):
            assert flag in page, (path, flag)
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
