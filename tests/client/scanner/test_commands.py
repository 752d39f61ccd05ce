"""What the peer gets from `send --redact`, and what `send` refuses."""

import json
import zipfile

from .helpers import tarred, unpacked, zipped
from .samples import V

SEND = ("send", "--type", "answer", "--body")


def attach(project, files):
    flags = []
    for name, data in files.items():
        (project.path / name).write_bytes(data)
        flags += ["--file", name]
    return flags


def test_redact_leaves_no_secret_in_any_file_that_the_peer_gets(backend, mobile):
    aws = "wJ4lrXUt9FEMI/K7MDENG/bPxRfiCY3Xq8PLk2vY"
    files = {
        "credentials": f"[default]\naws_access_key_id = AKIA{V[:16].upper()}\naws_secret_access_key = {aws}\n".encode(),
        "trace.zip": zipped({"trace.network": f"Authorization: Bearer {V}", "login.json": json.dumps({"t": V})}),
        "logs.tar.xz": tarred({"app.log": f"postgres://admin:pw@db\nX-Api-Key: {V[::-1]}".encode()}, "w:xz"),
    }
    assert "Masked" in backend.run(*SEND, f"it was {V}", *attach(backend, files), "--redact").err
    assert mobile.wait().bodies == ["it was [REDACTED]"]
    saved = sorted(path for path in (mobile.state / "attachments").rglob("*") if path.is_file())
    assert [content for path in saved for content in unpacked(path.read_bytes()).values()] == [
        b"[default]\naws_access_key_id = [REDACTED]\naws_secret_access_key = [REDACTED]\n",
        b"Authorization: Bearer [REDACTED]",
        b'{"t": "[REDACTED]"}',
        b"postgres://admin:[REDACTED]@db\nX-Api-Key: [REDACTED]",
    ]


def test_a_test_account_and_code_that_reads_a_secret_are_sent(backend, mobile):
    body = (
        'Use {"email": "qa+login@example.com", "password": "Plum-Tree-4821"}\n'
        'SECRET_KEY=os.environ["SECRET_KEY"]\nAuthorization: Bearer invalid_token\nCookie: theme=dark'
    )
    backend.run(*SEND, body)
    assert mobile.wait().bodies == [body]


def test_a_damaged_archive_is_refused_with_the_reason_even_with_redact(backend):
    damaged = zipped({"a": b"text" * 50}, zipfile.ZIP_LZMA).replace(b"\x5d\0\0", b"\xff\xff\xff")
    error = backend.fails(*SEND, "see", *attach(backend, {"a.zip": damaged}), "--redact")
    assert error["code"] == "secret" and "cannot be searched (it is damaged)" in error["message"]


def test_an_open_code_with_other_separators_is_refused(host, mobile):
    code = host.json("code")["code"]
    assert host.fails(*SEND, "_ ".join(code))["code"] == "never_sendable"
