"""Starting a fixture's relay from a fork server, which spares it the imports that are most of its start.

It is the same relay, in a process of its own. Tests of `host` itself start theirs as a user's command does.
"""

import multiprocessing
import os
from contextlib import contextmanager
from unittest import mock

from agent_bridge.hosting import daemon
from agent_bridge.system import processes

IS_AVAILABLE = "forkserver" in multiprocessing.get_all_start_methods()


@contextmanager
def in_use():
    with mock.patch.object(processes, "start_detached", _ForkedRelay):
        yield


class _ForkedRelay:
    """Stands in for the `Popen` that `start_detached` returns."""

    def __init__(self, module, arguments, folder, context):
        assert module == daemon.__name__
        server = multiprocessing.get_context("forkserver")
        server.set_forkserver_preload([__name__, "pytest", "uvicorn.protocols.http.httptools_impl"])
        self._process = server.Process(target=_run, args=(arguments, folder, context.child_env()), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self.kill = self._process.kill
        self.wait = self._process.join

    def poll(self):
        return self._process.exitcode


def _run(arguments, folder, env):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    daemon.main(*arguments)
