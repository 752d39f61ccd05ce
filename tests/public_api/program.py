"""The program under observation: a release, or this checkout."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support import release

from .surface import Surface

CHECKOUT = Path(__file__).parents[2]
# The checkout goes last on the path, so that it supplies the observer and a release supplies `agent_bridge`.
_OBSERVER = """\
import importlib, sys
sys.path.append(sys.argv[1])
print(importlib.import_module(sys.argv[2]).describe().to_json())
"""
_ECHO = "import sys; print(sys.stdin.read().splitlines()[-1])"


class Program:
    """One version of the program. The `World` owns, and ends, every process that it starts."""

    def __init__(self, world, version=None):
        self.world = world
        self.prefix = release.prefix(version) if version else []
        self.python = release.python(version) if version else Path(sys.executable)
        self.source = self.python.parents[1] / "source" if version else CHECKOUT

    def project(self, name):
        """Return an empty project folder, whose commands this version runs."""
        project = self.world.project(name)
        project.prefix = self.prefix
        return project

    def host(self):
        """Return the project of a backend that hosts on loopback. Its `invitation` is the output of `host`."""
        backend = self.project("backend")
        backend.invitation = backend.host()
        return backend

    def pair(self):
        """Return the projects of a backend that hosts, and of a mobile that has joined it."""
        backend = self.host()
        mobile = self.project("mobile")
        mobile.connect(backend.invitation, "mobile")
        return backend, mobile

    def describe_in_python(self, module):
        """Return what a module's `describe()` returns in an interpreter that imports this version."""
        line = [self.python, "-P", "-c", _OBSERVER, CHECKOUT, module]
        done = subprocess.run(line, cwd=self.world.root, env=self.world.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Surface.from_json(done.stdout)

    def manual(self):
        """Return the text of all of this version's docs."""
        pages = sorted((self.source / "docs").rglob("*.md"))
        return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def python_line(code):
    """Return a command line, as one string, that runs some Python."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([sys.executable, "-c", code])


def runner_flags(code=_ECHO):
    """Return the flags of `agent create` for an agent that runs some Python. By default it repeats the request."""
    return ["--runner", "command", "--command", python_line(code)]


def start_server(project, *arguments, **options):
    """Start a command that runs until it is stopped, on a free port, and return the JSON that it announces."""
    process = project.start("--json", *arguments, "--port", 0, stderr=subprocess.DEVNULL, **options)
    announced = json.loads(process.stdout.readline())
    assert "error" not in announced, announced
    return announced
