import os
from contextlib import closing
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from agent_bridge import Bridge
from agent_bridge.system import processes
from tests.support import warm
from tests.support.embedding import embedding_model  # noqa: F401
from tests.support.postgres import Postgres
from tests.support.projects import World, free_port
from tests.support.proxy import Proxy

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--processes", action="store_true", help="start every command and process as a user does")
    parser.addoption("--daemon", action="store_true", help="give every project a daemon")


def pytest_collection_modifyitems(config, items):
    if config.getoption("daemon"):
        # The other tests would only run a second time, in just the same way.
        items[:] = [item for item in items if _is_changed_by_a_daemon(item)]


def _is_changed_by_a_daemon(item):
    has_own_mode = item.get_closest_marker("daemon") or item.get_closest_marker("no_daemon")
    return "world" in item.fixturenames and not has_own_mode


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AGENT_BRIDGE_", "CLAUDE", "CODEX_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AGENT_BRIDGE_EMBEDDING_MODEL", "off")
    monkeypatch.setenv("AGENT_BRIDGE_MDNS", "off")
    # Hundreds of processes would each compile the package.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="session")
def fork_server():
    with warm.fork_server() as address:
        yield address


@pytest.fixture
def world(tmp_path, monkeypatch, request):
    has_daemons = request.config.getoption("daemon") or request.node.get_closest_marker("daemon") is not None
    has_daemons = has_daemons and request.node.get_closest_marker("no_daemon") is None
    runs_in_process = not request.config.getoption("processes")
    is_cold = request.config.getoption("processes") or any(map(request.node.get_closest_marker, ("cold", "faults")))
    fork_server = request.getfixturevalue("fork_server") if warm.IS_AVAILABLE and not is_cold else None
    if fork_server:
        monkeypatch.setattr(processes, "start_detached", partial(warm.start_detached, fork_server))
    world = World(tmp_path.resolve(), runs_in_process=runs_in_process, has_daemons=has_daemons, fork_server=fork_server)
    monkeypatch.setenv("AGENT_BRIDGE_DATA", world.env["AGENT_BRIDGE_DATA"])
    yield world
    world.close()


@pytest.fixture(scope="session")
def cluster():
    with closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture
def host(world):
    """A backend that nobody has joined yet."""
    project = world.project("backend")
    project.port = free_port()
    with Bridge.host("backend", folder=project.state, local=True, port=project.port) as bridge:
        project.invitation = vars(bridge.invite()) | {"relay_pid": bridge.setup.relay_pid}
    if world.has_daemons:
        project.start_daemon()
    return project


@pytest.fixture
def proxy(world, host):
    proxy = Proxy(host.port)
    world.closers.append(proxy.close)
    return proxy


@pytest.fixture
def mobile(world, host, request):
    """It reaches the relay through the proxy, in tests that have one."""
    address = request.getfixturevalue("proxy").address if "proxy" in request.fixturenames else None
    return world.join(host, "mobile", address=address)


@pytest.fixture
def backend(host, mobile):
    """The host, once mobile has joined and the notice of that has been read."""
    with host.api() as bridge:
        host.mailbox.journal.inbox.mark_read(message.id for message in bridge.inbox())
    return host


@pytest.fixture
def frontend(world, backend):
    return world.join(backend, "frontend")
