"""A copy of the package, to which a test adds what docs/extending.md tells a reader to."""

import os
import re
import shutil
import textwrap
from pathlib import Path

import agent_bridge
from agent_bridge.system.resources import resource

_PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


def code_blocks(heading):
    """Return the code blocks of one section of the page."""
    section = _PAGE.read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [textwrap.dedent(block) for block in re.findall(r"```\w+\n(.*?) *```", section, re.DOTALL)]


class PackageCopy:
    def __init__(self, world):
        self._world = world
        self._package = world.root / "source" / "agent_bridge"
        shutil.copytree(Path(agent_bridge.__file__).parent, self._package)
        for name in (".agent-bridge.gitignore", "SKILL.md"):
            shutil.copy(resource(name), self._package.parent)
        shutil.copytree(resource("references"), self._package.parent / "references")

    def add_module(self, path, source):
        (self._package / path).write_text(source, encoding="utf-8")

    def insert(self, path, *, after, text):
        source = (self._package / path).read_text(encoding="utf-8")
        assert source.count(after) == 1
        self.add_module(path, source.replace(after, after + text))

    def run_in(self, project):
        """Make a project's commands run this copy."""
        path = self._world.env["PATH"] + os.pathsep + os.defpath
        project.env = {"PYTHONPATH": str(self._package.parent), "PATH": path}
        return project
