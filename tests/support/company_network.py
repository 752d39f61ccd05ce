"""An office whose only way out is real Squid, which opens TLS with a private CA, and a relay on its "internet".

    office (10.78.0.2) --- (10.78.0.1, Squid) outside (relay.example.com: nginx on 443 and 80, and the relay)

Both are network namespaces with no way to anywhere else. A command in the office also has a mount namespace, in which
a folder stands for /etc/ssl/certs, so this machine's own store is never changed.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import needs
from .certificates import Authority
from .projects import until

NAME = "relay.example.com"
PASSWORD = "s3cret-p@ss"
PROXY = "http://dev:s3cret-p%40ss@10.78.0.1:3128"
_HELPERS = Path("/usr/lib/squid")

needed = needs.need(
    (_HELPERS / "security_file_certgen").exists() and needs.program("nginx"), "needs Debian's squid-openssl, and nginx"
)

_SQUID = """
http_port 10.78.0.1:3128 ssl-bump tls-cert={folder}/company.pem tls-key={folder}/company.key
sslcrtd_program {helpers}/security_file_certgen
sslcrtd_children 1
tls_outgoing_options cafile={folder}/public.pem
ssl_bump bump all
auth_param basic program {folder}/check_password
auth_param basic children 1
acl staff proxy_auth REQUIRED
acl relay dstdomain -n {name}
http_access deny !staff
http_access allow relay
http_access deny all
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
visible_hostname proxy
cache deny all
cache_mem 0
pinger_enable off
pid_filename none
access_log stdio:{folder}/access.log
cache_log {folder}/squid.log
"""
_CHECK_PASSWORD = """#!/bin/sh
while read -r user password; do
  case "$user $password" in "dev s3cret-p@ss" | "dev s3cret-p%40ss") echo OK ;; *) echo ERR ;; esac
done
"""
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
http {{
    access_log off; {temporary}
    server {{
        listen 80; listen 443 ssl; ssl_certificate {folder}/relay.pem; ssl_certificate_key {folder}/relay.key;
        location / {{ proxy_pass http://127.0.0.1:7878; client_max_body_size 7m; }}
    }}
}}
"""
_IN_OFFICE = 'mount --bind "$0" /etc/ssl/certs && exec "$@"'


class CompanyNetwork:
    """`backend` is a project outside, which is to host on port 7878, and `mobile` one in the office."""

    def __init__(self, world):
        self._world = world
        # Squid runs as its own user, who cannot enter a test's folder.
        self._folder = Path(tempfile.mkdtemp(prefix="agent-bridge-squid-"))
        world.closers.append(lambda: shutil.rmtree(self._folder))
        self._store = self._folder / "store"
        self._store.mkdir()
        outside, office = self._make_namespaces()
        self._write_files()
        self._start([*outside, needs.program("nginx"), "-p", self._folder, "-c", "nginx.conf", "-e", "error.log"])
        # Squid's shared memory goes in a folder of its own, since it is killed and cannot remove it.
        own_memory = [needs.program("sh"), "-c", 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', "sh"]
        self._start([*outside, *own_memory, needs.program("squid"), "-N", "-f", self._folder / "squid.conf"])
        log = self._folder / "squid.log"
        until(lambda: log.exists() and "Accepting SSL bumped" in log.read_text())
        self.backend = world.project("backend")
        self.backend.prefix = outside
        self.backend.port = 7878
        self.mobile = world.project("mobile")
        self.mobile.prefix = [*office, needs.program("sh"), "-c", _IN_OFFICE, self._store]
        path = f"{world.env['PATH']}:{Path(needs.program('mount')).parent}"
        self.mobile.env |= {"HTTPS_PROXY": PROXY, "PATH": path}

    def install_company_ca(self):
        """Put the CA in the office's system store, in the bundle that `update-ca-certificates` would write."""
        shutil.copy(self._folder / "company.pem", self._store / "ca-certificates.crt")

    @property
    def access_log(self):
        return (self._folder / "access.log").read_text()

    def _make_namespaces(self):
        def ip(line):
            subprocess.run([needs.program("ip"), *line.split()], check=True)

        names = [f"agent-bridge-{os.getpid()}-{side}" for side in ("outside", "office")]
        for name in names:
            ip(f"netns add {name}")
            self._world.closers.append(lambda name=name: ip(f"netns delete {name}"))
        ip(f"link add eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.78.0.{number}/24 dev eth0")
            ip(f"-n {name} link set lo up")
            ip(f"-n {name} link set eth0 up")
        # The mounts of a command that `ip netns exec` runs are its own too, but this does not count on that.
        private_mounts = [needs.program("unshare"), "--mount", "--propagation", "private"]
        return [[needs.program("ip"), "netns", "exec", name, *private_mounts] for name in names]

    def _write_files(self):
        folder = self._folder
        Authority(folder, "company")
        Authority(folder, "public").issue("relay", NAME)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(_NGINX.format(folder=folder, temporary=temporary))
        (folder / "squid.conf").write_text(_SQUID.format(folder=folder, helpers=_HELPERS, name=NAME))
        (folder / "hosts").write_text(f"127.0.0.1 {NAME}\n")
        (folder / "check_password").write_text(_CHECK_PASSWORD)
        (folder / "check_password").chmod(0o755)
        shutil.chown(folder, "proxy")

    def _start(self, line):
        self._world.started.append(subprocess.Popen(line, stdin=subprocess.DEVNULL))
