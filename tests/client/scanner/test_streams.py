"""A large file is searched as a stream, and has to give what a small one does."""

import base64
import gzip
import io
import random
import zipfile
from contextlib import closing

import pytest

from agent_bridge.client.guards import scanner
from agent_bridge.client.guards.scanner.streams import walk, windows
from agent_bridge.client.storage.staging import Staging
from agent_bridge.protocol.message import File
from tests.support.samples import GITHUB_TOKEN, PRIVATE_KEY

from .helpers import NO_BRIDGE, scan, tarred, unpacked, zipped
from .samples import V
from .test_archives import PACKINGS

TOKEN = GITHUB_TOKEN.encode()
LINE = b"12:00:01 INFO the cart was saved\n"
CORE = 4096
SECRETS = [
    b"token " + TOKEN,
    PRIVATE_KEY.encode(),
    b'{"name": "Authorization",\n "value": "Bearer %s"}' % V.encode(),
    b"postgres://admin:%s@db/shop" % V.encode(),
    base64.encodebytes(b"x" * 200 + b" token " + TOKEN),
    base64.b64encode(gzip.compress(b"token " + TOKEN, mtime=0)),
]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "CORE_BYTES", CORE)
    monkeypatch.setattr(windows, "CONTEXT_BYTES", 2048)
    monkeypatch.setattr(windows, "LONGEST_RUN_BYTES", 3 * CORE)
    monkeypatch.setattr(walk, "WHOLE_BYTES", 1024)


@pytest.fixture
def streamed(tmp_path):
    def run(*contents, body="", name="a.bin", mask=True):
        """Return the scan, and the large files as it left them."""
        large = {number: staging.copy(io.BytesIO(data).read, len(data)) for number, data in enumerate(contents)}
        result = scanner.scan_with_large(body, "", [File(name, b"")] * len(large), large, NO_BRIDGE, mask=mask)
        return result, *(staged.path.read_bytes() for staged in result.large.values())

    with closing(Staging(tmp_path)) as staging:
        yield run


@pytest.mark.parametrize("secret", SECRETS)
def test_a_text_is_masked_as_it_is_in_memory_wherever_a_window_ends(streamed, secret):
    for before in range(CORE - len(secret) - 40, CORE + 40, len(secret) // 12):
        data = (LINE * 200)[:before] + b"\n" + secret + b"\n" + LINE * 200
        whole = scan("", ("a.bin", data))
        result, masked = streamed(data)
        assert masked == whole.files[0].data != data and all(finding.maskable for finding in result.findings)
        assert result.findings[0].place == whole.findings[0].place


@pytest.mark.parametrize("encoding", ["ascii", "utf-16-le", "utf-16-be"])
def test_in_a_binary_file_only_the_secrets_bytes_change(streamed, encoding):
    noise = random.Random(1).randbytes(4 * CORE)
    for at in (0, CORE - 20, 2 * CORE + 1, 4 * CORE):
        data = noise[:at] + f"\0 {GITHUB_TOKEN} \0".encode(encoding) + noise[at:]
        _, masked = streamed(data)
        changed = [place for place, byte in enumerate(masked) if byte != data[place]]
        assert len(masked) == len(data) and len(changed) >= len(TOKEN) and changed[-1] - changed[0] < 2 * len(TOKEN)
    result, same = streamed(noise)
    assert same == noise and result.findings == ()


def test_a_secret_found_anywhere_is_masked_in_every_file_and_in_the_body(streamed):
    copy = LINE * 300 + b"session %s\n" % V.encode()
    source = LINE * 300 + b"Authorization: Bearer %s\n" % V.encode()
    result, *masked = streamed(copy + source + copy, copy, b"\0\xff" * 3000 + copy[-40:], body=f"I used {V}")
    assert result.body == "I used [REDACTED]" and not any(V.encode() in data for data in masked)
    _, masked = streamed(copy, body=f"Authorization: Bearer {V}")
    assert masked == copy.replace(V.encode(), b"[REDACTED]")


@pytest.mark.parametrize("form", [form for form in PACKINGS if form not in ("bzip2 zip", "lzma zip")])
def test_an_archive_is_rebuilt_without_its_secret_and_a_clean_one_is_left_alone(streamed, form):
    clean = LINE * 300
    result, masked = streamed(PACKINGS[form](clean + TOKEN + b"\n" + clean))
    assert all(finding.maskable for finding in result.findings)
    assert clean + b"[REDACTED]\n" + clean in unpacked(masked).values()
    data = PACKINGS[form](clean)
    result, same = streamed(data)
    assert same == data and result.findings == ()


@pytest.mark.parametrize(
    "data",
    [
        zipped({"a.txt": LINE}, comment=b"token " + TOKEN),
        zipped({f"{GITHUB_TOKEN}.txt": LINE}),
        b"#!/bin/sh\n" + LINE * 100 + zipped({"a.txt": LINE * 100 + TOKEN}),
        tarred({f"{'long/' * 30}{GITHUB_TOKEN}": LINE}),
        tarred({"a.txt": LINE}, pax_headers={"comment": f"token {GITHUB_TOKEN}"}),
        zipped({"inner.zip": zipped({"deep.gz": gzip.compress(LINE * 100 + TOKEN)})}),
    ],
    ids=["comment", "name", "after a script", "long name", "pax header", "nested"],
)
def test_no_part_of_an_archive_goes_unsearched(streamed, data):
    result, masked = streamed(data)
    assert result.findings and all(finding.maskable for finding in result.findings)
    assert scan("", ("a.bin", masked)).findings == () and TOKEN not in masked


def _with_damaged_second_header():
    data = bytearray(tarred({"a": LINE, "b": TOKEN}))
    data[1024:1030] = b"broken"
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (zipped({"a": LINE * 100})[:-30], "damaged"),
        (gzip.compress(LINE * 100)[:-5], "damaged"),
        (b"BZh91AY&SY" + bytes(100), "damaged"),
        (_with_damaged_second_header(), "damaged"),
        (zipped({"a": LINE}, zipfile.ZIP_LZMA), "compression method"),
        (b"7z\xbc\xaf\x27\x1c" + bytes(2000), "7z"),
        (zipped({".git/config": LINE}), "git directory"),
        (b"SQLite format 3\0CREATE TABLE schemas (package TEXT PRIMARY KEY, version INTEGER NOT NULL)", "database"),
        (b'"' + base64.b64encode(zipped({"a": random.Random(1).randbytes(8 * CORE)})) + b'"', "base64"),
    ],
    ids=range(9),
)
def test_what_cannot_be_searched_is_a_finding_that_cannot_be_masked(streamed, data, words):
    result, _ = streamed(data)
    (finding,) = result.findings
    assert words in finding.kind and not finding.maskable


@pytest.mark.parametrize("lead", range(4))
def test_a_secret_deep_in_a_very_long_run_of_base64_is_found(streamed, lead):
    encoded = base64.b64encode(LINE * 1000 + b"token " + TOKEN + b"\n" + LINE * 50)
    result, masked = streamed(b" " * lead + b'{"text": "' + encoded + b'"}')
    assert result.findings and encoded[44_000:44_080] not in masked


def test_a_bomb_and_a_flood_of_secrets_are_stopped(streamed, monkeypatch):
    monkeypatch.setattr(walk, "UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(walk, "MOST_SECRETS", 20)
    assert "unpack to more than" in streamed(gzip.compress(bytes(2 << 20)))[0].findings[0].kind
    flood = b"".join(b"Authorization: Bearer %s%d\n" % (V.encode(), number) for number in range(100))
    assert any("different secrets" in finding.kind for finding in streamed(flood)[0].findings)
