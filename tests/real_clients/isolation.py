"""Running a module of this package in a process tree of its own, with a network that has only loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

_UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# Codex runs no shared server from a home under /tmp. The path is short, because the agents put Unix sockets there.
_FOLDERS = "/var/tmp"


def run(module, name, *arguments, **options):
    """Run `MODULE NAME FOLDER ARGUMENTS` with a cleared environment, in a folder that is then deleted."""
    env = {
        "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
        "LANG": "C.UTF-8",
        "TEST_GGUF": os.environ.get("TEST_GGUF", ""),
    }
    with tempfile.TemporaryDirectory(dir=_FOLDERS, ignore_cleanup_errors=True) as folder:
        program = [sys.executable, "-m", f"tests.real_clients.{module}", name, folder, *map(str, arguments)]
        return subprocess.run([*_UNSHARE, *_WITH_LOOPBACK, *program], cwd=Path(__file__).parents[2], env=env, **options)
