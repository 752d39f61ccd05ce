"""Marks for tests that need more than Python. CI sets AGENT_BRIDGE_TEST_ALL, under which none is skipped."""

import ctypes
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

IS_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def program(name):
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]))


def need(present, reason):
    return pytest.mark.skipif(not present and not os.environ.get("AGENT_BRIDGE_TEST_ALL"), reason=reason)


def not_wine(reason):
    """Skip a test of what Windows has and Wine lacks."""
    return pytest.mark.skipif(IS_WINE, reason=reason)


def _can_unshare():
    if sys.platform != "linux" or os.geteuid() != 0 or not (program("ip") and program("unshare")):
        return False
    return subprocess.run([program("unshare"), "--net", "--mount", "true"], capture_output=True).returncode == 0


# Debian keeps them off PATH.
POSTGRES = program("initdb") or max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
CHROMIUM = program("chromium") or program("chromium-browser") or program("google-chrome")

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, terminals or scripts")
terminal = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal, which Windows's Python lacks")
root = need(_can_unshare(), "needs root and iproute2 on Linux, to make network namespaces and small disks")
nginx = need(program("nginx") and os.name == "posix", "needs nginx")
chromium = need(CHROMIUM, "needs chromium")
postgres = need(POSTGRES and importlib.util.find_spec("psycopg"), "needs PostgreSQL's server programs")
