"""A large file is searched as a stream, and has to give what a small one does."""

import base64
import gzip
import io
import plistlib
import random
import zipfile
from contextlib import closing
from urllib.parse import quote

import pytest

from agent_bridge.client.guards import scanner
from agent_bridge.client.guards.scanner import copies
from agent_bridge.client.guards.scanner.streams import walk, windows
from agent_bridge.client.guards.scanner.views import View
from agent_bridge.client.storage.staging import Staging
from agent_bridge.protocol.message import File
from tests.support.samples import GITHUB_TOKEN, PRIVATE_KEY

from .helpers import NO_BRIDGE, scan, tarred, unpacked, zipped
from .samples import V
from .test_archives import PACKINGS

TOKEN = GITHUB_TOKEN.encode()
LINE = b"12:00:01 INFO the cart was saved\n"
CORE = 4096
SCHEMAS_TABLE = b"CREATE TABLE schemas (package TEXT PRIMARY KEY, version INTEGER NOT NULL)"
NEVER = b" http://127.0.0.1:7879/?t=%s\n" % (b"k3Jd9sLq" * 3)
LEADS = [b"", b'"', b"DEBUG response body\n", b"POST body=", b"Encoding: base64\r\n\r\n", b'"it follows\\n', b"\0\xff"]
SPELLINGS = {
    "one line": base64.b64encode,
    "MIME": base64.encodebytes,
    "MIME in JSON": lambda data: base64.encodebytes(data).replace(b"\n", b"\\r\\n"),
    "escapes": lambda data: base64.b64encode(data).replace(b"/", b"\\/").replace(b"+", b"\\u002B"),
    "XML": lambda data: base64.encodebytes(data).replace(b"\n", b"&#13;&#10;"),
}
INTERRUPTED = {
    "indented": lambda data: base64.encodebytes(data).replace(b"\n", b"\n    "),
    "indented in JSON": lambda data: base64.encodebytes(data).replace(b"\n", b"\\n  "),
    "percent": lambda data: quote(base64.b64encode(data), safe="").encode(),
    "indented in a form": lambda data: quote(base64.encodebytes(data).replace(b"\n", b"\r\n  "), safe="").encode(),
}
LEADS_AND_SPELLINGS = [
    *(pytest.param(lead, SPELLINGS[name], id=f"{name}-{lead!r}") for name in SPELLINGS for lead in LEADS),
    *(pytest.param(b"POST body=", spelled, id=name) for name, spelled in INTERRUPTED.items()),
]
SECRETS = [
    b"token " + TOKEN,
    PRIVATE_KEY.encode(),
    b'{"name": "Authorization",\n "value": "Bearer %s"}' % V.encode(),
    b"postgres://admin:%s@db/shop" % V.encode(),
    base64.encodebytes(b"x" * 200 + b" token " + TOKEN),
    base64.b64encode(gzip.compress(b"token " + TOKEN, mtime=0)),
    b"data: |\n    " + INTERRUPTED["indented"](zipped({"a": LINE + TOKEN})),
    b"a=1&data=" + INTERRUPTED["percent"](zipped({"a": LINE + TOKEN})),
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
        zipped({"a.txt": LINE * 100 + TOKEN}) + zipped({"b.txt": LINE}),
        zipped({"a.txt": LINE}) + gzip.compress(LINE * 100 + TOKEN),
    ],
    ids=["comment", "name", "after a script", "long name", "pax header", "nested", "before a zip", "after a zip"],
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
        (b"SQLite format 3\0" + SCHEMAS_TABLE, "database"),
        (b'"' + base64.b64encode(zipped({"a": random.Random(1).randbytes(8 * CORE)})) + b'"', "base64"),
        (zipped({"install.sh": b"#!/bin/sh\n" + LINE * 100 + zipped({"a": LINE * 100 + TOKEN})}), "follows other data"),
        (b"SQLite format 3\0" + bytes(2 * CORE) + SCHEMAS_TABLE, "database"),
        (b"\xfe\xed\xfe\xed" + bytes(2 * CORE) + b"\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01", "key store"),
    ],
    ids=range(12),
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


@pytest.mark.parametrize(("lead", "spelled"), LEADS_AND_SPELLINGS)
def test_a_long_archive_in_base64_is_reported_whatever_stands_before_it(streamed, lead, spelled):
    archive = zipped({"a": LINE * 50 + TOKEN, "b": random.Random(1).randbytes(8 * CORE)})
    data = LINE * 200 + lead + spelled(archive) + b"\n"
    assert scan("", ("a.bin", data)).findings
    (finding,) = streamed(data)[0].findings
    assert "base64" in finding.kind and not finding.maskable


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda data: tarred({"a": data}), lambda data: data.hex().encode("utf-16")]
)
def test_any_long_file_that_is_opened_whole_is_reported_in_base64_and_the_search_goes_on(streamed, pack):
    data = b"body=" + base64.b64encode(pack(random.Random(1).randbytes(8 * CORE))) + NEVER
    first, last = streamed(data)[0].findings
    assert "base64" in first.kind and last.never


@pytest.mark.parametrize("spelled", SPELLINGS.values(), ids=SPELLINGS)
def test_a_long_image_in_base64_is_no_finding(streamed, spelled):
    assert streamed(b"body=" + spelled(b"\x89PNG" + random.Random(1).randbytes(16 * CORE)))[0].findings == ()


@pytest.mark.parametrize(("lead", "spelled"), LEADS_AND_SPELLINGS)
def test_a_long_text_in_base64_is_searched_to_its_end_whatever_stands_before_it(streamed, lead, spelled):
    text = "カートを保存しました?>\n".encode() * 900 + b"token " + TOKEN + b"\n"
    result, _ = streamed(lead + spelled(text) + b"\n", mask=False)
    assert [finding.value for finding in result.findings] == [GITHUB_TOKEN]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_wide_text_is_masked_in_its_own_encoding(streamed, encoding, mark):
    lines = "12:00:01 the cart was saved: é 🛒\n" * 300
    text = f"{mark}{lines}\x1b[36mAuthorization\x1b[0m: Basic {V}\n{lines}"
    expected = text.replace(V, "[REDACTED]").encode(encoding)
    assert streamed(text.encode(encoding))[1] == expected
    assert unpacked(streamed(zipped({"a": text.encode(encoding)}))[1]) == {"a": expected}


def test_plain_text_after_a_wide_one_is_searched(streamed):
    start = (LINE.decode() * 300).encode("utf-16")
    assert streamed(start + b" " + TOKEN + b" ")[1] == start + b" " + b"*" * len(TOKEN) + b" "


def test_a_binary_property_list_is_masked_or_else_reported(streamed, monkeypatch):
    items = [f"item {number}" for number in range(1000)]
    data = zipped({"a": plistlib.dumps({"password": V, "items": items}, fmt=plistlib.FMT_BINARY)})
    assert plistlib.loads(unpacked(streamed(data)[1])["a"]) == {"password": "[REDACTED]", "items": items}
    monkeypatch.setattr(walk, "PROPERTY_LIST_BYTES", CORE)
    (finding,) = streamed(data)[0].findings
    assert "property list" in finding.kind and not finding.maskable


def test_a_program_that_only_reads_zips_is_not_taken_for_one(streamed):
    assert streamed(zipped({"lib.so": bytes(CORE) + b"PK\1\2PK\3\4PK\5\6" + bytes(30)}))[0].findings == ()


def test_the_bytes_of_all_files_secrets_are_limited_and_what_never_goes_is_still_found(streamed, monkeypatch):
    monkeypatch.setattr(walk, "SECRET_BYTES", 30 * len(V))
    lines = [b"Authorization: Bearer %s%d\n" % (V.encode(), number) for number in range(100, 140)]
    first = b"".join(lines[:20])
    second = b"".join(lines[20:])
    assert all(finding.maskable for finding in streamed(second)[0].findings)
    findings = streamed(first, second + LINE * 200 + NEVER)[0].findings
    assert any("different secrets" in finding.kind and not finding.maskable for finding in findings)
    assert any(finding.never for finding in findings)


def test_copies_are_the_same_when_the_automaton_has_only_their_starts(monkeypatch):
    secrets = [b"eyJhbGciOi" + ending for ending in (b"1", b"1x7", b"1x7Qz9", b"1y", b"2" + V.encode() * 20)]
    text = View(
        b" ".join([*secrets, b"eyJhbGciOi1x8", b"eyJhbGcieyJhbGciOi1y", b"eyJhbGciOi0", base64.b64encode(secrets[2])])
    )
    expected = copies.Copies(secrets).find(text)
    monkeypatch.setattr(copies, "_AUTOMATON_BYTES", 0)
    monkeypatch.setattr(copies, "_STEP_BYTES", 7)
    monkeypatch.setattr(copies, "_STARTS_AT_ONCE", 2)
    assert copies.Copies(secrets).find(text) == expected
    found = [text.text[span.start : span.end] for span in expected[0]]
    assert found[:4] == secrets[:4] and found[-2:] == [secrets[0], secrets[3]] and len(expected[1]) == 1
