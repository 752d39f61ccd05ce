"""The gateway under the limit on open files with which macOS starts a program."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.agents.test_many_asks import WAITS_FOR_THE_GATE
from tests.support import needs
from tests.support.projects import until

pytestmark = [needs.posix, pytest.mark.slow]
CALLS = 100
# The calls need about 115 descriptors, and so pass the limit only together with these.
OTHER_CONNECTIONS = 180
AS_ON_MACOS = ["/bin/sh", "-c", 'ulimit -S -n 256 && exec "$0" "$@"']


def test_a_hundred_batched_calls_are_answered_beside_other_connections_under_a_soft_limit_of_256(fleet):
    agent = fleet.add("echo", WAITS_FOR_THE_GATE, plain=True)
    inbox = fleet.project.mailbox_of("echo").journal.inbox
    fleet.project.prefix = AS_ON_MACOS
    process = fleet.project.start("serve", "--port", 0, "--json")
    gateway = json.loads(process.stdout.readline())
    url = httpx.URL(f"{gateway['url']}/rpc")
    headers = {"Authorization": f"Bearer {gateway['token']}"}
    batch = [
        {"jsonrpc": "2.0", "id": n, "method": "agent.run", "params": {"agentName": "echo", "prompt": str(n)}}
        for n in range(CALLS)
    ]

    with ExitStack() as connections, ThreadPoolExecutor() as pool:
        for _ in range(OTHER_CONNECTIONS):
            connections.enter_context(socket.create_connection((url.host, url.port)))
        request = pool.submit(httpx.post, url, json=batch, headers=headers, timeout=150, trust_env=False)
        try:
            # Nothing is answered until every call is open.
            until(lambda: inbox.count() >= CALLS or request.done(), 60)
        finally:
            (agent.path / "workspace" / "gate").touch()
        replies = request.result().json()

    assert [reply["error"] for reply in replies if "error" in reply] == []
    assert [reply["result"]["content"][0]["text"] for reply in replies] == [f"re {n}" for n in range(CALLS)]
