"""A name with no scheme or port is tried as `http://NAME:7878`, and then over HTTPS."""

import datetime
import os
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import needs
from tests.support.projects import until
from tests.support.team import WITH_TOKEN, TeamRelay

pytestmark = [pytest.mark.slow, needs.root, needs.nginx]


@pytest.fixture
def inside(world):
    """Return the prefix that runs a command in a network with only loopback, where ports 443 and 7878 are free."""
    name = f"agent-bridge-{os.getpid()}-bare"
    ip = needs.program("ip")
    subprocess.run([ip, "netns", "add", name], check=True)
    world.closers.append(lambda: subprocess.run([ip, "netns", "delete", name], check=True))
    subprocess.run([ip, "-n", name, "link", "set", "lo", "up"], check=True)
    return [ip, "netns", "exec", name]


def serve_https(world, inside, upstream):
    """Put nginx on port 443 of `localhost`, and return its certificate."""
    folder = world.root / "nginx"
    folder.mkdir()
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(private)
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
        http {{ access_log off; {temporary}
            server {{
                listen 127.0.0.1:443 ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
                location / {{ proxy_pass {upstream}; }}
            }}
        }}""")
    line = [*inside, needs.program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    world.started.append(subprocess.Popen(line))
    until((folder / "nginx.pid").exists)
    return folder / "cert.pem"


def test_host_connect_and_resume_find_https_and_port_7878_still_comes_first(world, inside):
    backend, mobile = world.project("backend"), world.project("mobile")
    backend.prefix = mobile.prefix = inside
    neither = mobile.fails("connect", "localhost", "--code", "7KQ4M-2XD9R-C3FNP-0TBH5", expect=3)["message"]
    assert "http://localhost:7878" in neither and "https://localhost" in neither

    relay = TeamRelay(world, world.root / "relay.db", prefix=inside)
    backend.env = mobile.env = {"SSL_CERT_FILE": str(serve_https(world, inside, relay.address))}
    invitation = backend.json("host", "--role", "backend", "--relay", "localhost", env=WITH_TOKEN)
    assert invitation["address"] == "https://localhost"
    mobile.connect(invitation, "mobile", address="localhost")
    assert mobile.json("resume", "localhost")["address"] == "https://localhost"

    backend.run("host", "--local", "--port", 7878)
    assert mobile.json("resume", "localhost")["address"] == "http://localhost:7878"
