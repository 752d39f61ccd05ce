"""Peers and relays of each released version share a bridge with this one."""

import psutil
import pytest

from tests.support import release

pytestmark = release.needed


@pytest.fixture(params=release.RELEASES)
def version(request):
    return request.param


def test_the_release_runs_the_commands_and_the_processes_that_they_start(world, version):
    project = release.use(world.project("backend"), version)
    project.host()
    assert version in project.run("--version").out
    assert psutil.Process(project.control.actual().pid).cmdline()[0] == str(release.python(version))
