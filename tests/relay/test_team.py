"""`relay serve`, as real processes on SQLite and on a real PostgreSQL."""

import json
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psutil
import pytest

from agent_bridge import Bridge, BridgeError
from agent_bridge.client.sync.transport import Refused
from agent_bridge.protocol import envelope, request
from agent_bridge.protocol.message import Content, File
from agent_bridge.protocol.wire import Ack, Call, Update
from agent_bridge.system import clock
from tests.relay import faults
from tests.support import needs, release
from tests.support.projects import free_port, is_alive, until
from tests.support.proxy import Proxy
from tests.support.sockets import refusing_port
from tests.support.team import TOKEN, WITH_TOKEN, TeamRelay, deaf_connection, http_request, nginx

pytestmark = pytest.mark.slow


def pair(world, relay, name="", joins_at=None):
    backend = world.project(f"backend{name}")
    relay.host(backend)
    return backend, world.join(backend, "mobile", name=f"mobile{name}", address=joins_at)


def test_a_bridge_needs_the_token_and_then_no_host(world, database):
    relay = TeamRelay(world, database)
    backend = world.project("backend")
    proxy = Proxy(relay.port)
    world.closers.append(proxy.close)
    line = "host", "--role", "backend", "--relay", proxy.address
    assert backend.fails(*line)["code"] == "no_token"
    assert backend.fails(*line, env={"AGENT_BRIDGE_RELAY_TOKEN": "wrong"})["code"] == "wrong_token"
    assert backend.fails("status")["code"] == "no_bridge"
    backend.fails(*line, "--lan", expect=64)
    hosted = relay.host(backend, address=proxy.address)
    assert hosted["relay_pid"] is None and not backend.control.path.exists() and TOKEN.encode() not in proxy.traffic
    mobile = world.project("mobile")
    frontend = world.project("frontend")
    frontend.connect(backend.json("host"), "frontend")
    mobile.connect(hosted, "mobile")
    listener = mobile.listen()
    frontend.send("with the host away", "--to", "mobile")
    assert listener.finish().bodies == ["with the host away"]
    assert relay.get("/readyz").is_success and relay.metric('requests_total{operation="send"') == 1
    assert backend.json("doctor")["ok"]

    operator = relay.project
    other = world.project("other")
    relay.host(other)
    other.run("close")
    assert [one["peers"] for one in operator.json("relay", "list", "--db", database)["bridges"]] == [1, 3]
    assert len(operator.json("relay", "purge", "--closed", "--db", database)["purged"]) == 1
    operator.run("relay", "purge", backend.mailbox.peer_dir.roster().bridge_id[:8], "--db", database)
    assert mobile.fails("wait", "--timeout", 0, expect=3)["code"] == "unknown_bridge"
    relay.host(backend)
    assert mobile.json("status")["reachable"], "its host can put it back"

    listener = mobile.listen()
    relay.process.terminate()
    assert relay.process.wait(60) == 0
    events = [json.loads(line)["event"] for line in relay.log.read_text().splitlines()]
    assert (events[0], events[-2:]) == ("serving", ["draining", "stopped"])
    relay.start()
    frontend.send("after the restart", "--to", "mobile")
    assert listener.finish().bodies == ["after the restart"]


def test_a_bridge_moves_from_a_laptop_with_its_mail(world, backend, mobile):
    backend.send("waiting at the old relay")
    moved = TeamRelay(world, str(world.root / "team.db")).host(backend)
    assert not backend.control.is_running()
    mobile.run(*moved["resume"].split()[1:])
    assert mobile.wait().bodies == ["waiting at the old relay"]


@pytest.mark.parametrize("is_down", [False, True])
def test_a_move_takes_along_a_peer_that_the_host_had_not_heard_of(world, backend, is_down):
    newcomer = world.join(backend, "newcomer")
    newcomer.send("before the move", "--to", "backend")
    if is_down:
        backend.kill_relay()
    newcomer.run(*TeamRelay(world, str(world.root / "team.db")).host(backend)["resume"].split()[1:])
    assert backend.wait().bodies == ["before the move"]
    backend.fails("host", "--port", 0, expect=64)
    world.join(backend, "late").send("before the move back", "--to", "backend")
    assert "no error until they resume" in backend.host()["warnings"][0]
    assert backend.wait().bodies == ["before the move back"]


@needs.postgres
@needs.nginx
def test_the_documented_nginx_shows_a_links_page_and_keeps_the_metrics_back(world):
    relay = TeamRelay(world, world.root / "relay.db")
    with httpx.Client(base_url=nginx(world, [relay, relay], free_port()), trust_env=False) as browser:
        browser.headers["accept"] = "text/html"
        assert "agent-bridge connect" in browser.get("/").text
        assert browser.get("/metrics").status_code == 404


def test_wrong_input_names_its_cause(world):
    relay = TeamRelay(world, str(world.root / "team.db"))
    file = str(world.root / "team.db")
    serve = ["relay", "serve", "--port", 0]
    refusing = f"127.0.0.1:{refusing_port(world)}"
    assert relay.project.fails(*serve)["code"] == "no_token"
    for flags, code in [
        (["--db", file], "relay_running"),
        (["--db", file, "--workers", 2], "usage"),
        (["--db", "mysql://x"], "usage"),
        (["--host", "192.0.2.1"], "cannot_listen"),
        (["--db", f"postgresql://me:hunter2@{refusing}/x"], "storage"),
        (["--db", f"postgresql://127.0.0.1:hunter2/x@{refusing}/x"], "usage"),
        (["--db", "host=127.0.0.1 password=hunter2"], "usage"),
    ]:
        error = relay.project.fails(*serve, *flags, env=WITH_TOKEN, expect=64 if code == "usage" else 1)
        assert error["code"] == code and "hunter2" not in str(error)


@needs.postgres
def test_two_processes_share_presence_and_one_code_admits_one_peer(world, cluster):
    database = cluster.new_database()
    first = TeamRelay(world, database)
    second = TeamRelay(world, database)
    backend, mobile = pair(world, first, joins_at=second.address)
    for n in range(5):
        code = backend.api().invite("racer").code
        barrier = threading.Barrier(2)

        def race(relay, n=n, code=code, barrier=barrier):
            barrier.wait()
            try:
                return Bridge.connect(relay.address, code, folder=world.root / f"{n}-{relay.port}").role
            except BridgeError as error:
                return error.code

        with ThreadPoolExecutor() as pool:
            assert sorted(pool.map(race, (first, second))) == ["code_used", "racer"]
    mobile.listen()
    assert backend.api().status().peers[0].listening
    second.kill()
    until(lambda: not backend.api().status().peers[0].listening)


@needs.postgres
@release.needed
def test_a_released_relay_that_is_still_running_shares_the_database(world, cluster):
    database = cluster.new_database()
    released = TeamRelay(world, database, prefix=release.prefix())
    upgraded = TeamRelay(world, database)
    backend, mobile = pair(world, upgraded, joins_at=released.address)
    for sender, reader in ((backend, mobile), (mobile, backend)):
        listener = reader.listen()
        sender.api().send("question", "across versions")
        assert listener.finish().bodies == ["across versions"]
    # Hidden mail may still wait, so the counts are compared with the rows.
    counts_are_right = """
        SET search_path = agent_bridge;
        SELECT (SELECT sum(size) FROM bridges) = (SELECT coalesce(sum(length(envelope)), 0) FROM messages)
            AND (SELECT sum(records) FROM bridges) = (SELECT count(*) FROM messages)
            AND (SELECT sum(messages) FROM usage) = (SELECT count(account) FROM queue)
        """
    answer = cluster.tool("psql", "-qtA", "-c", counts_are_right, database.rpartition("/")[2])
    assert answer.stdout.split() == [b"t"]


@needs.postgres
def test_a_missed_notification_only_delays_and_a_stuck_bridge_holds_up_no_other(world, cluster):
    import psycopg  # It is an optional extra.

    database = cluster.new_database()
    first = TeamRelay(world, database)
    second = TeamRelay(world, database)
    backend, mobile = pair(world, first, joins_at=second.address)
    other, its_peer = pair(world, first, "2")
    with psycopg.connect(database, autocommit=True) as db:
        listener = mobile.listen()
        first.kill()
        (world.root / "sitecustomize.py").write_text(
            "import agent_bridge.relay.postgres_store as store; store._CHANNEL = 'nobody_listens'"
        )
        first.project.env["PYTHONPATH"] = str(world.root)
        first.start()
        backend.send("unannounced")
        assert listener.finish().bodies == ["unannounced"]

        db.execute("SELECT pg_advisory_lock(%s)", [int(backend.mailbox.peer_dir.roster().bridge_id[:15], 16)])
        peer_dir = backend.mailbox.peer_dir
        with ExitStack() as stuck:
            body = Call(locator=next(iter(peer_dir.roster().invites))).encode()
            stuck.enter_context(deaf_connection(first.port, http_request(peer_dir.identity, "", "lookup", body)))
            for _ in range(40):
                data = http_request(peer_dir.identity, peer_dir.roster().bridge_id, "sync", Call().encode())
                stuck.enter_context(deaf_connection(first.port, data))
            until(lambda: db.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
            other.api().send("question", "unhindered")
            assert [message.text for message in its_peer.api().inbox()] == ["unhindered"]
            assert world.join(other, "newcomer").peer_id
            assert db.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0] in (1, 2)


@needs.postgres
def test_workers_share_a_port_and_are_replaced_and_stopped(world, cluster):
    relay = TeamRelay(world, cluster.new_database(), "--workers", 2)
    backend, mobile = pair(world, relay)

    def workers():
        lines = map(json.loads, relay.log.read_text().splitlines())
        return [line["pid"] for line in lines if line["event"] == "serving"]

    until(lambda: len(workers()) == 2)
    psutil.Process(workers()[0]).kill()
    until(lambda: len(workers()) == 3)
    for n in range(6):
        backend.api().send("question", str(n))
    assert len(mobile.api().inbox()) == relay.metric('requests_total{operation="send"') == 6
    relay.process.terminate()
    assert relay.process.wait(60) == 0 and not any(map(is_alive, workers()))


def test_no_bridge_reads_or_fills_anothers_queues(world, database):
    relay = TeamRelay(world, database, "--bridge-mib", 1)
    backend, mobile = pair(world, relay)
    stranger, _ = pair(world, relay, "2")
    sent = backend.api().send("question", "private")
    mailbox = stranger.mailbox
    theirs = backend.mailbox.peer_dir.roster()
    body = Call(fetch=True, acks=(Ack(sent.id, "read"),)).encode()
    with pytest.raises(Refused) as refusal:
        headers = request.sign(mailbox.peer_dir.identity, theirs.bridge_id, "sync", body, clock.now_ms(), bytes(16))
        mailbox.engine.relay.transport().request("sync", body, headers, 30)
    assert refusal.value.code == "unknown_peer"
    assert sent.id not in [item.id for item in mailbox.engine.relay.request("sync", Call.decode(body)).mail]
    sealed = envelope.seal(theirs.bridge_id, backend.peer_id, Content("question", "x", 0).encode(), bytes(32))
    raw, wraps = envelope.address(sealed, backend.mailbox.peer_dir.identity, theirs, [mobile.peer_id])
    assert mailbox.engine.relay.request("send", Call(envelope=raw, wraps=wraps)).seq is None
    with pytest.raises(BridgeError, match="limit"):
        for _ in range(50):
            stranger.api().send("question", "x " * 15_000)
    backend.api().send("question", "x " * 15_000)
    assert [len(message.text) for message in mobile.api().inbox()] == [7, 30_000]


@pytest.mark.faults
@needs.posix
def test_fifty_uploads_and_slow_readers_leave_memory_bounded(world, database):
    relay = TeamRelay(world, database)
    backend, mobile = pair(world, relay)
    other, its_peer = pair(world, relay, "2")
    sender = backend.mailbox.peer_dir
    reader = mobile.mailbox.peer_dir
    process = psutil.Process(relay.process.pid)
    backend.json("status")
    roster = sender.roster()
    before = process.memory_info().rss
    peak = 0
    plain = Content("question", "", 0, files=(File("f", os.urandom(5 * 2**20)),)).encode()

    def upload(_):
        sealed = envelope.seal(roster.bridge_id, sender.peer_id, plain, os.urandom(32))
        raw, wraps = envelope.address(sealed, sender.identity, roster, [reader.peer_id])
        body = Call(len(roster), envelope=raw, wraps=wraps).encode()
        headers = request.sign(sender.identity, roster.bridge_id, "send", body, clock.now_ms(), bytes(16))
        barrier.wait()
        return Update.decode(client.post(f"{relay.address}/v1/send", content=body, headers=headers).content).seq

    barrier = threading.Barrier(50)
    with httpx.Client(trust_env=False, timeout=120) as client, ThreadPoolExecutor(50) as pool, ExitStack() as readers:
        uploads = [pool.submit(upload, n) for n in range(50)]
        while not all(one.done() for one in uploads):
            peak = max(peak, process.memory_info().rss)
            threading.Event().wait(0.01)
        assert all(one.result() for one in uploads)
        for operation in ["sync"] * 50 + ["poll"] * 8:
            data = http_request(reader.identity, roster.bridge_id, operation, Call(len(roster), fetch=True).encode())
            readers.enter_context(deaf_connection(relay.port, data))
        (other.path / "big").write_bytes(os.urandom(2**21))
        beside = pool.submit(lambda: other.send("beside them", "--file", "big") and its_peer.wait().bodies)
        while not beside.done():
            peak = max(peak, process.memory_info().rss)
            threading.Event().wait(0.01)
        assert beside.result() == ["beside them"]
    # Held all at once, either would be 250 MB.
    assert peak - before < 150e6


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_after_a_restore_the_peers_mend_the_roster_and_send_again(world, database, request):
    relay = TeamRelay(world, database)
    is_file = "://" not in database
    cluster = None if is_file else request.getfixturevalue("cluster")
    name = database.rpartition("/")[2]
    backend, mobile = pair(world, relay)
    backend.send("read before the restore")
    invitation = backend.json("code")
    if is_file:
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(world.root / "backup")) as backup:
            live.backup(backup)
    else:
        dump = cluster.tool("pg_dump", "--format=custom", name).stdout

    def restore():
        relay.kill()
        if is_file:
            for suffix in ("-wal", "-shm"):
                Path(database + suffix).unlink(missing_ok=True)
            shutil.copy(world.root / "backup", database)
        else:
            cluster.tool("pg_restore", "--clean", "--single-transaction", "--dbname", name, input=dump)
        relay.start()

    assert mobile.wait().bodies == ["read before the restore"]
    unseen = world.project("unseen")
    unseen.connect(invitation, "unseen")
    unseen.send("from one whom nobody has seen", "--to", "mobile")
    restore()
    unseen.run("status")
    assert mobile.wait().bodies == ["from one whom nobody has seen"]
    late = world.join(backend, "late")
    backend.send("lost with the database", "--to", "mobile")
    late.send("from the newcomer", "--to", "mobile")
    restore()
    assert not late.json("status")["reachable"], "the backup does not know it"
    backend.run("status")
    late.run("status")
    assert mobile.wait().bodies == ["lost with the database", "from the newcomer"]
    mobile.wait(timeout=0, expect=2)


@pytest.mark.faults
@pytest.mark.timeout(400)
@needs.root
@needs.nginx
@needs.postgres
def test_kills_a_database_crash_and_a_partition_lose_nothing():
    assert faults.run(400) == {"sent": 400, "lost": 0, "repeated": 0, "out_of_order": 0, "faults": 4}
