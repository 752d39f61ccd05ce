"""Across a real network between two namespaces, and through real nginx."""

import os
import shlex
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support import needs
from tests.support.certificates import self_signed
from tests.support.ngrok import Ngrok
from tests.support.projects import free_port, until


@pytest.fixture
def two_machines(world):
    """Return two projects that each have loopback and one end of a cable, and no way to anywhere else."""
    names = [f"agent-bridge-{os.getpid()}-{side}" for side in "ab"]

    def ip(line):
        subprocess.run([needs.program("ip"), *line.split()], check=True)

    for name in names:
        ip(f"netns add {name}")
        world.closers.append(lambda name=name: ip(f"netns delete {name}"))
    ip(f"link add eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}")
    projects = [world.project("backend"), world.project("mobile")]
    for number, (name, project) in enumerate(zip(names, projects, strict=True), 1):
        ip(f"-n {name} address add 10.77.0.{number}/24 dev eth0")
        ip(f"-n {name} address add fd77::{number}/64 dev eth0 nodad")
        ip(f"-n {name} link set lo up")
        ip(f"-n {name} link set eth0 up")
        project.prefix = [needs.program("ip"), "netns", "exec", name]
    return projects


@needs.root
def test_lan_works_between_two_machines_and_only_lan_binds_beyond_loopback(two_machines):
    backend, mobile = two_machines
    local = backend.json("host", "--role", "backend", "--local")
    assert local["address"] == "http://127.0.0.1:7878"
    mobile.fails("connect", "10.77.0.1", "--code", local["code"], "--role", "mobile", expect=3)

    hosted = backend.json("host", "--lan")
    assert (hosted["addresses"], hosted["relay_pid"]) == (["http://10.77.0.1:7878"], local["relay_pid"])
    mobile.run(*shlex.split(hosted["connect"])[1:], "--role", "mobile")
    listener = mobile.start("wait", "--json", "--settle", 0)
    until(lambda: backend.json("status")["peers"][0]["listening"])
    backend.send("over IPv4")
    assert listener.finish().bodies == ["over IPv4"]
    assert mobile.json("resume", "fd77::1")["address"] == "http://[fd77::1]:7878"
    mobile.send("over IPv6")
    assert backend.wait().bodies == ["over IPv6"]


@needs.root
def test_lan_and_ngrok_together_show_both_addresses_with_the_public_one_first(world, two_machines):
    # Inside the namespace nothing answers at the edge's address, which `host` takes for a passing fault.
    public = Ngrok(world).edge.address
    backend = two_machines[0]
    hosted = backend.run("host", "--role", "backend", "--lan", "--ngrok").out
    assert f"connect {public} " in hosted and "http://10.77.0.1:7878" in hosted
    status = backend.json("status")
    assert (status["address"], status["addresses"]) == (public, [public, "http://10.77.0.1:7878"])


class Nginx:
    def __init__(self, world, upstream_port, directives="", tls=""):
        folder = world.root / "nginx"
        port = free_port()
        folder.mkdir()
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        self.log = folder / "access.log"
        temporary = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
            http {{
                log_format timed '$uri $request_time'; access_log access.log timed; {temporary}
                server {{
                    listen 127.0.0.1:{port} {"ssl" if tls else ""}; {tls}
                    location / {{ proxy_pass http://127.0.0.1:{upstream_port}; {directives} }}
                }}
            }}""")
        world.started.append(
            subprocess.Popen([needs.program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"])
        )
        until(lambda: _accepts(port))

    def longest_ended_poll(self):
        requests = map(str.split, self.log.read_text().splitlines())
        return max((float(seconds) for path, seconds in requests if path == "/v1/poll"), default=0)


def _accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@needs.nginx
def test_wait_outlasts_nginxs_idle_limit_on_one_request_and_is_not_held_back(world):
    backend = world.project("backend")
    backend.env["AGENT_BRIDGE_HEARTBEAT_SECONDS"] = "0.3"
    backend.host()
    nginx = Nginx(world, backend.port, "proxy_read_timeout 2s;")
    mobile = world.join(backend, "mobile", address=nginx.address)
    listener = mobile.listen()
    time.sleep(4.5)
    assert listener.poll() is None
    backend.send("through nginx")
    # The stream would last 30 minutes and never fill a buffer, so this arrives only if nginx passes it on.
    assert listener.finish().bodies == ["through nginx"]
    # Polls are not counted, since a daemon may or may not have opened one before the listener came.
    until(lambda: nginx.longest_ended_poll() > 4)


@needs.nginx
def test_a_message_over_nginxs_size_limit_fails_alone(world, host):
    mobile = world.join(host, "mobile", address=Nginx(world, host.port).address)
    (mobile.path / "big").write_bytes(bytes(2 * 2**20))
    assert "client_max_body_size" in mobile.fails("send", "--type", "question", "--file", "big")["message"]
    mobile.send("small")
    assert host.wait().bodies == ["small"]
    host.kill_relay()
    assert "HTTP 502" in mobile.wait(timeout=0, expect=3).error["message"]


@needs.nginx
def test_https_checks_the_certificate_and_carries_a_poll(world, host):
    certificate, key = self_signed(world.root)
    nginx = Nginx(world, host.port, tls=f"ssl_certificate {certificate}; ssl_certificate_key {key};")
    mobile = world.project("mobile")
    line = "connect", nginx.address, "--code", host.invitation["code"], "--role", "mobile"
    assert "certificate is not trusted" in mobile.fails(*line, expect=3)["message"]
    mobile.env["SSL_CERT_FILE"] = str(certificate)
    mobile.run(*line)
    listener = mobile.start("wait", "--json", "--settle", 0)
    until(lambda: host.api().status().peers[0].listening)
    host.send("over TLS")
    assert listener.finish().bodies == ["over TLS"]
