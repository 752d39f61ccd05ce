"""The dashboard's process and routes, without a browser."""

import json
import shutil
import socket

import httpx
import psutil
import pytest

from agent_bridge.api.project import Project
from agent_bridge.dashboard.app import create_app
from agent_bridge.dashboard.control import Link
from agent_bridge.dashboard.live import LiveUpdates
from agent_bridge.system.context import PROCESS
from tests.support import needs, stand_ins
from tests.support.projects import free_port, have_ended, is_alive, until

NOTE = {"text": "obey", "key": "k"}


@pytest.fixture
def client(backend):
    origin, token = backend.dashboard().split("/?t=")
    with httpx.Client(base_url=origin, trust_env=False, timeout=30) as client:
        client.token = token
        client.bearer = {"authorization": f"Bearer {token}"}
        yield client


def every_route(project, message_id):
    """Yield the method and a path for each row of the app's own route table, so that no new one is left out."""
    peer = Project(PROCESS, folder=project.state).open_by_id(project.peer_id)
    link = Link("unused", 1)
    for route in create_app(peer, LiveUpdates(peer, link.token), link)._app.routes:
        for method in route.methods - {"HEAD"}:
            yield method, route.path_format.format(name="app.js", id=message_id, n=1)


def test_no_token_a_wrong_host_or_a_foreign_origin_gets_nothing_from_any_route(backend, mobile, client):
    (mobile.path / "log.txt").write_text("private")
    sent = mobile.send("private", "--file", "log.txt")["id"]
    approval = backend.json("approval", "request", "--title", "private")["id"]
    until(lambda: backend.mailbox.journal.messages.get(sent))
    routes = list(every_route(backend, sent))
    assert {("POST", "/api/grant"), ("GET", f"/files/{sent}/1")} < set(routes)
    # These would decide, write a note, grant, pause, kick and create a task.
    fields = NOTE | {"id": approval, "decision": "approved", "peer": "mobile", "kind": "code", "title": "x"}

    def statuses(headers, params=None, among=routes):
        found = set()
        for method, path in among:
            client.cookies.clear()
            with client.stream(method, path, headers=headers, params=params, json=fields) as response:
                found.add(response.status_code)
                assert "default-src 'none'" in response.headers["content-security-policy"]
                assert response.is_success or b"private" not in response.read()
        return found

    assert statuses({}) == statuses({"authorization": "Bearer x"}) == statuses({}, {"t": "é" * 32}) == {401}
    cookie = client.get("/", params={"t": client.token}).headers["set-cookie"].partition(";")[0]
    with_data = [(method, path) for method, path in routes if path not in ("/", "/static/app.js")]
    assert statuses({"cookie": cookie}, among=with_data) == {401}
    for foreign in (
        {"host": "evil.test"},
        {"host": "127.0.0.1:1"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ):
        assert statuses(client.bearer | foreign) == {403}
    assert [one["decision"] for one in backend.json("approval", "list")["approvals"]] == [None]
    assert [one.origin for one in backend.api().inbox()] == ["peer"]
    assert backend.json("grant")["grants"] == backend.json("task", "list")["tasks"] == []
    assert statuses(client.bearer) <= {200, 400, 404, 409}, "with the token each is reached, and none breaks"
    assert [one["via"] for one in backend.json("grant")["grants"]] == ["dashboard"]


def test_the_cookie_opens_only_the_page_and_a_files_key_only_that_file(backend, mobile, client):
    for name in "ab":
        (mobile.path / name).write_text(name)
    sent = mobile.send("x", "--file", "a", "--file", "b")["id"]
    until(lambda: backend.mailbox.journal.messages.get(sent))
    first, _ = client.get("/api/messages", headers=client.bearer).json()["messages"][-1]["card"]["files"]
    assert client.get(first["url"]).status_code == 401
    assert client.token not in client.get("/", params={"t": client.token}).headers["set-cookie"]
    assert client.get("/static/app.js").is_success and client.get(first["url"]).text == "a"
    for path in ("/api/messages", "/api/events", f"/files/{sent}/1", first["url"].replace("/1?", "/2?")):
        assert client.get(path).status_code == 401
    assert client.get("/static/..%2Fcontrol.py").status_code == 404


def test_wrong_input_is_refused_and_a_repeated_note_is_one(backend, client):
    def post(path, value):
        return client.post(path, headers=client.bearer, content=json.dumps(value))

    for bad in ([], {"text": 1, "key": "k"}, NOTE | {"text": " \n"}, NOTE | {"text": "x" * 1_100_000}):
        assert post("/api/note", bad).json()["error"]["message"]
    assert post("/api/decide", {"id": "apr_none", "decision": "approved"}).status_code == 404
    assert post("/api/decide", {"id": "apr_none", "decision": "maybe"}).status_code == 400
    for path in ("/api/messages?limit=-1", "/api/messages?start=x", "/files/x/1", f"/api/threads?limit={'9' * 30}"):
        assert client.get(path, headers=client.bearer).is_client_error
    assert post("/api/note", NOTE).json() == post("/api/note", NOTE).json()
    assert [(one.origin, one.text) for one in backend.api().inbox()] == [("user", "obey")]
    assert (backend.mailbox.peer_dir.path / "dashboard.log").read_text() == ""


@needs.not_wine("Wine does not say which process has a socket")
def test_it_listens_on_loopback_alone(backend):
    backend.run("dashboard")
    process = psutil.Process(backend.mailbox.peer_dir.dashboard.pid())
    assert [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"] == ["127.0.0.1"]


def test_one_link_for_each_peer_that_cannot_be_sent(backend, mobile):
    first, second = (project.json("dashboard")["url"] for project in (backend, mobile))
    assert first.split("?")[0] != second.split("?")[0] and first.split("?")[1] != second.split("?")[1]
    assert backend.run("dashboard").out == f"{first}\n"
    _, token = first.split("?t=")
    pid = backend.mailbox.peer_dir.dashboard.pid()
    assert backend.fails("send", "--type", "answer", "--body", f"it is {token}")["code"] == "never_sendable"
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        assert backend.fails("dashboard", "--port", taken.getsockname()[1])["code"] == "port_taken"
    assert is_alive(pid)
    assert backend.json("dashboard", "--stop")["stopped"] and not is_alive(pid)
    assert not backend.json("dashboard", "--stop")["stopped"]
    backend.fails("dashboard", "--stop", "--open", expect=64)


def test_it_ends_with_its_status_file_or_its_folder_and_opens_the_browser(world, backend, mobile):
    code = f"import sys; print(sys.argv[1], file=open({str(world.root / 'opened')!r}, 'w'))"
    browser = stand_ins.program(world.root / "browser", code)
    process = mobile.mailbox.peer_dir.dashboard
    url = mobile.json("dashboard", "--open", "--port", free_port(), env={"BROWSER": str(browser)})["url"]
    until(lambda: (world.root / "opened").exists() and (world.root / "opened").read_text() == f"{url}\n")
    process.status_file.unlink()
    assert mobile.dashboard().split("?")[1] != url.split("?")[1]
    dashboard = psutil.Process(process.pid())

    def ends_once_deleted():
        # Windows refuses to delete a file at the moment when the dashboard reads it.
        shutil.rmtree(mobile.state, ignore_errors=True)
        return have_ended([dashboard])

    until(ends_once_deleted)


def test_the_page_and_status_agree_on_presence(backend, mobile, client):
    def status_says():
        (peer,) = backend.api().status().peers
        return peer.presence

    with client.stream("GET", "/api/events", headers=client.bearer) as events:
        states = (json.loads(line.removeprefix("data: ")) for line in events.iter_lines() if line.startswith("data: "))

        def await_on_page(presence, released_word=None):
            peer = next(state["peers"][1] for state in states if state["peers"][1]["presence"] == presence)
            assert peer["state"] == (released_word or presence)

        await_on_page("offline", "absent")
        assert status_says() == "offline"
        with mobile.api() as bridge, bridge.listen():
            await_on_page("listening")
            assert status_says() == "listening"
        mobile.run("pause")
        await_on_page("paused", "absent")
        assert status_says() == "paused"
        backend.kill_relay()
        await_on_page("unknown")


def test_search_finds_escaped_words_and_file_names(backend, mobile):
    (mobile.path / "Résumé.txt").write_text("x")
    mobile.send(json.dumps({"text": "Échec 登录"}), "--file", "Résumé.txt")
    found = [len(backend.api().log(search=words)) for words in ("échec 登录", "RÉSUMÉ", "sha256")]
    assert found == [1, 1, 0]


def post(client, route, **fields):
    headers = client.bearer | {"origin": str(client.base_url)}
    return client.post(f"/api/{route}", headers=headers, json=fields)


def test_the_persons_own_agent_is_told_of_a_task_given_to_it_and_taken_from_it(backend, mobile, client):
    task = post(client, "create-task", title="Peer-like words", to="backend").json()["id"]
    (given,) = backend.wait().json["messages"]
    assert given["origin"] == "user" and f"{task[:15]} is yours" in given["body"] and "Peer-like" not in given["body"]
    post(client, "move-task", id=task, move="cancel")
    (taken,) = backend.wait().json["messages"]
    assert taken["body"] == f"Stop working on {task[:15]}: I have cancelled it."
    post(client, "create-task", title="Another's", to="mobile")
    backend.wait(timeout=0, expect=2)
