"""Starting a dashboard from the fork server of the fixtures' relays, which spares it most of its imports.

It is the same dashboard, in a process of its own. The tests of its command start it as a user's command does.
"""

import multiprocessing
import os
import runpy
import sys
from unittest import mock

from agent_bridge.system import processes
from tests.support import warm_relay


def start(project):
    """Start a project's dashboard, and return its link."""
    if not (project.world.runs_in_process and warm_relay.IS_AVAILABLE):
        return project.dashboard()
    with mock.patch.object(processes, "start_detached", _Forked):
        return project.dashboard()


class _Forked:
    """Stands in for the `Popen` that `start_detached` returns."""

    def __init__(self, module, arguments, folder, context):
        server = multiprocessing.get_context("forkserver")
        self._process = server.Process(target=_run, args=(module, arguments, folder, context.child_env()), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self.kill = self._process.kill
        self.wait = self._process.join

    def poll(self):
        return self._process.exitcode


def _run(module, arguments, folder, env):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    sys.argv = [module, *arguments]
    sys.dont_write_bytecode = False
    runpy.run_module(module, run_name="__main__")
