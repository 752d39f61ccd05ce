"""The secret guard. The samples are put together here, so that no scanner takes this file for a leak."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.guards import secrets
from agent_bridge.protocol.message import File
from tests.support.cast import Cast

V = "Zq8vK2mP7xW4nR9tB3cY6dF1gH5jL0sAe7Uw"
KEY = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{V}\n{V}==\n-----END RSA {'PRIVATE'} KEY-----"
SECRETS = [
    KEY,
    KEY.split("\n-----END")[0],
    "AKIA" + V[:16].upper(),
    *(
        prefix + V
        for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-1", "sk_live_", "sk-ant-", "sk-", "AIza", "npm_")
    ),
    f"eyJhbGciOiJI.eyJzdWIiOiIx.{V}",
    f"12:00:01 I/okhttp: Authorization: Bearer {V}",
    f"curl -H 'authorization: Basic {V[:12]}==' https://example.com",
    f'Authorization: Digest username="ana", response="{V}"',
    f"Proxy-Authorization: {V}",
    f'{{"headers": {{"Authorization": "Bearer {V[:10]}"}}}}',
    f"map[Authorization:[Bearer {V}]]",
    f"Cookie: theme=dark; sid={V}",
    f'Set-Cookie: sid="{V}"; Path=/; HttpOnly',
    f'{{"set-cookie": ["a=b==", "c=d"], "cookie": "sid={V}=="}}',
    f'{{"set-cookie": ["theme=dark; Path=/", "sid={V}; HttpOnly"]}}',
    f'Cookie: g_state={{"i_l":0}}; a=""; sid={V}',
    f"curl 'https://example.com' -b 'sid={V}'",
    f"curl --cookie sid={V} https://example.com",
    f"[(b'authorization', b'Basic {V[:12]}')]",
    f"\x1b[36mAuthorization\x1b[0m: Basic {V[:12]}",
    f"**Authorization:** `Bearer Bearer {V[:12]}`",
    f'Authorization: Token token="{V}"',
    f"{{ name: 'Cookie', value: 'sid={V}' }}",
    f"sent it with Bearer {V}",
    f"environment:\n  - SECRET_KEY_BASE={V}",
    f"LATEST_API_KEY={V}",
    f"PORT=3000\nJWT_SECRET={V[:12]}\n",
    f"DATABASE_URL=postgres://app:{V[:12]}@db/app",
]
HARMLESS = [
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, sha256 " + "ab12" * 16,
    "request 550e8400-e29b-41d4-a716-446655440000 took 12 ms",
    '{"email": "qa+login@example.com", "password": "Plum-Tree-4821", "token_type": "Bearer"}',
    "TEST_USER=qa@example.com\nTEST_API_TOKEN=not-a-real-one",
    "The Authorization header is missing. Authorization: header missing. Authorization: required",
    "Send Authorization: Bearer <token>, or Authorization: Bearer $TOKEN, or Authorization: Bearer YOUR_TOKEN",
    "Authorization: Bearer null",
    "Authorization: Bearer tokens expire. Authorization: JWT validation failed; needs Authorization: Bearer header.",
    "D/Authorization: user 550e8400-e29b-41d4-a716-446655440000 allowed\npayment authorization: 2026-12-25T13:05:37Z",
    "cookie: secure=true\nCSRF_TOKEN=disabled",
    "gradle --code style-guide-check-rules; shop --code 7KQ4M-2XD9R-C3FNP-0TBH5 at http://localhost:5173/?t=" + V,
    "Access-Control-Allow-Headers: content-type,authorization,x-request-id-0123456789",
    "Set-Cookie: sid=; Max-Age=0; Path=/",
    "the cookie: it is never stored. Cookie: sid=<value>",
    "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----",
    "task-management-service-deployment-7d9f8b6c5d4e3f2a1b0c9d8e7f6a5b4c pk_live_" + V,
    "licence 7KQ4M-2XD9R-C3FNP-0TBH5, these three words stand alone, http://localhost:5173/?t=1798201798588",
]


class Home:
    """All that the guard reads of a peer, without the cost of a relay."""

    def __init__(self, path):
        self.folder, self.path, self._roster = self, path, Cast().roster

    def roster(self):
        return self._roster

    def command(self, line):
        return line


@pytest.fixture
def screen(tmp_path):
    def screen(body="", *files, redact=False):
        return secrets.screen(Home(tmp_path), body, "", [File(*file) for file in files], redact=redact, approval=None)

    return screen


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_refused_by_place_or_masked_in_text_and_in_json(screen, secret):
    for body in (f"first line\n{secret}", json.dumps({"log": f"first line\n{secret}", "n": 1})):
        with pytest.raises(BridgeError, match=r"in the body, line \d") as refusal:
            screen(body)
        masked = screen(body, redact=True).body
        assert V[:10].lower() not in f"{refusal.value} {masked}".lower() and "[REDACTED]" in masked
        assert screen(masked).body == masked, "what has been masked passes"
    assert json.loads(masked)["n"] == 1


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_ordinary_text_passes(screen, text):
    assert screen(text, ("log.txt", json.dumps(text).encode())).body == text


def test_a_redacted_har_file_is_valid_json_with_everything_else_intact(screen):
    def har(value):
        headers = [
            {"name": "authorization", "value": f"Bearer {value}"},
            {"value": f"a={value}; b={value}", "name": "Cookie"},
        ]
        response = {
            "headers": [{"name": "Set-Cookie", "value": f"sid={value}; Path=/; SameSite=Lax"}],
            "cookies": [{"name": "sid", "value": value, "path": "/"}],
            "content": {"text": json.dumps({"error": "no [cookie]", "value": "kept"})},
        }
        return {
            "log": {
                "entries": [
                    {"request": {"headers": [*headers, {"name": "Accept", "value": "*/*"}]}, "response": response}
                ]
            }
        }

    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (file,) = screen("", ("a.har", json.dumps(har(f"{V}/=="), indent=2).encode(encoding)), redact=True).files
        assert json.loads(file.data) == har("[REDACTED]")


def test_a_env_file_is_known_by_its_name(screen):
    content = b"# was: hunter2\nexport PLAIN=abc\r\nMULTI='one\ntwo=='\n"
    for name in (".env", ".env.local", "prod.env"):
        with pytest.raises(BridgeError, match=r"a \.env file in"):
            screen("", (name, content))
    masked = screen("", (".env", content), redact=True).files[0].data
    assert masked == b"[REDACTED]\nexport PLAIN=[REDACTED]\r\nMULTI=[REDACTED]\n[REDACTED]\n"
    assert screen("", (".env.example", content)).files[0].data == content


def zipped(name, data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def test_archives_are_searched_and_rebuilt(screen):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        inner = zipped("trace.network", f"Cookie: sid={V}")
        info = tarfile.TarInfo("run/trace.zip")
        info.size = len(inner)
        tar.addfile(info, io.BytesIO(inner))
    with pytest.raises(BridgeError, match=r"run/trace\.zip/trace\.network, line 1"):
        screen("", ("logs.tar.gz", buffer.getvalue()))
    (file,) = screen("", ("logs.tar.gz", buffer.getvalue()), redact=True).files
    with tarfile.open(fileobj=io.BytesIO(file.data)) as tar, zipfile.ZipFile(tar.extractfile("run/trace.zip")) as trace:
        assert trace.read("trace.network") == b"Cookie: sid=[REDACTED]"
    clean = zipped("a.txt", "nothing")
    assert screen("", ("a.zip", clean), redact=True).files[0].data == clean


def test_an_archive_that_cannot_be_searched_is_not_waved_through(screen):
    for data in (zipped("a", "text")[:-9], gzip.compress(bytes(65 * 2**20), 1)):
        with pytest.raises(BridgeError, match="cannot be searched"):
            screen("", ("a.bin", data), redact=True)


def test_a_binary_file_keeps_its_length(screen):
    data = b"\x89\0\xff ghp_" + V.encode() + b" \xfe\0"
    assert screen("", ("core", data), redact=True).files[0].data == b"\x89\0\xff " + b"*" * 40 + b" \xfe\0"


def test_a_secret_goes_only_with_the_users_approval_of_it(backend, mobile):
    def sending(*flags, secret=V):
        return "send", "--type", "answer", "--body", f"ghp_{secret}", *flags

    refused = backend.run(*sending(), expect=1)
    assert "a GitHub token in the body, line 1" in refused.err and V not in refused.err
    approval = backend.json("approval", "request", "--title", "Share the token")["id"]
    assert "still pending" in backend.fails(*sending("--allow-secret", approval))["message"]
    backend.run("approval", "resolve", approval, "--approve")
    backend.run(*sending("--allow-secret", approval))
    assert "other secrets" in backend.fails(*sending("--allow-secret", approval, secret=V[::-1]))["message"]
    assert "Masked a GitHub token" in backend.run(*sending("--redact")).err
    assert mobile.wait().bodies == [f"ghp_{V}", "[REDACTED]"]


def test_the_folders_keys_a_code_and_the_dashboards_link_are_never_sendable(backend, mobile):
    bridge, home = backend.api(), backend.courier.home
    approval = backend.json("approval", "request", "--title", "Anything")["id"]
    backend.run("approval", "resolve", approval, "--approve")
    code, copy = backend.invitation["code"], backend.path / "copy.txt"
    copy.write_bytes((home.path / "keys.json").read_bytes())
    for options in (
        {"files": [home.path / "keys.json"]},
        {"files": [home.path / "journal.db"]},
        {"files": [copy]},
        {"body": backend.control.path / "token.json"},
        {"body": f"the code is {code}"},
        {"body": f"words {code.lower().replace('-', ' ')}"},
        {"body": "agent-bridge connect host --code 7KQ4M-2XD9R-C3FNP-0TBH5"},
        {"body": f"http://127.0.0.1:7879/?t={V}"},
    ):
        with pytest.raises(BridgeError, match="never crosses"):
            bridge.send("answer", allow_secret=approval, **options)
    (backend.path / ".env").write_text("A=b")
    assert backend.fails("send", "--type", "answer", "--body-file", ".env")["code"] == "secret"
    assert mobile.api().inbox() == []


def test_json_that_masking_would_break_is_refused_and_other_json_is_masked(screen):
    with pytest.raises(BridgeError, match="Leave it out"):
        screen("", ("a.har", b'{"authorization": 12345678901234567890}'), redact=True)
    masked = screen(json.dumps({"cookies": {"sid": V}, "env": f"JWT_SECRET={V}"}), redact=True).body
    assert json.loads(masked) == {"cookies": {"sid": "[REDACTED]"}, "env": "JWT_SECRET=[REDACTED]"}
