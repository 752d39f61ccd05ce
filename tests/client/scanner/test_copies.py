"""A secret that is found once is masked everywhere in the send."""

import base64
import gzip
import json
from urllib.parse import quote, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.client.guards.scanner.parts import Opener, Text

from .helpers import NO_BRIDGE, masked, tarred, unpacked, zipped
from .samples import V, fill

SPELLINGS = {
    "plain": (str.encode, bytes.decode),
    "json": (lambda text: json.dumps([text]).replace("/", "\\/").encode(), lambda data: json.loads(data)[0]),
    "json twice": (lambda text: json.dumps([json.dumps(text)]).encode(), lambda data: json.loads(json.loads(data)[0])),
    "unicode escapes": (
        lambda text: ('["' + "".join(f"\\u{ord(letter):04x}" for letter in text) + '"]').encode(),
        lambda data: json.loads(data)[0],
    ),
    "percent": (lambda text: quote(text, safe="").encode(), unquote),
    "percent twice": (lambda text: quote(quote(text, safe="")).encode(), lambda data: unquote(unquote(data))),
    "utf-16": (lambda text: text.encode("utf-16"), lambda data: data.decode("utf-16")),
    "utf-16 in a binary": (
        lambda text: b"\x89\x01" * 40 + text.encode("utf-16-le"),
        lambda data: data.decode("utf-16-le"),
    ),
    "har": (
        lambda text: json.dumps({"encoding": "base64", "text": base64.b64encode(text.encode()).decode()}).encode(),
        lambda data: base64.b64decode(json.loads(data)["text"], validate=True).decode(),
    ),
    "mime": (lambda text: base64.encodebytes(text.encode()), lambda data: base64.decodebytes(data).decode()),
    "gzip in base64": (
        lambda text: base64.b64encode(gzip.compress(text.encode())),
        lambda data: gzip.decompress(base64.b64decode(data)).decode(),
    ),
}
PACKINGS = [
    lambda data: data,
    gzip.compress,
    lambda data: zipped({"a": data}),
    lambda data: tarred({"b.zip": zipped({"a": data})}, "w:gz"),
]
SOURCES = ["Authorization: Bearer «b»", '{"refresh_token": "«t»"}', "DB_PASSWORD=«p»", "GET /?api_key=«h»&a=1"]
AROUND = st.text("ab1 /=é\n", max_size=40)


@settings(max_examples=100)
@given(
    st.sampled_from(SOURCES),
    st.integers(0, 999),
    st.lists(st.tuples(st.sampled_from(sorted(SPELLINGS)), st.sampled_from(PACKINGS), AROUND, AROUND), max_size=3),
)
def test_no_masked_value_survives_anywhere_in_a_send(source, seed, places):
    text, (value,) = fill(source, seed)
    files = [("copy", pack(SPELLINGS[form][0](before + value + after))) for form, pack, before, after in places]
    result = masked(f"I saw {value}.", *files, ("source.log", text.encode()))
    assert value not in result.body
    for (form, *_), file in zip(places, result.files, strict=False):
        (data,) = unpacked(file.data).values()
        assert value not in SPELLINGS[form][1](data)


def test_a_copy_is_masked_in_the_names_of_files_and_members():
    result = masked(f"token={V}", (f"{V}.zip", zipped({f"a/{V}": b"1", "a/[REDACTED]": b"2"})))
    assert result.files[0].name == "[REDACTED].zip"
    assert sorted(unpacked(result.files[0].data).values()) == [b"1", b"2"]
    assert V.encode() not in result.files[0].data


def test_no_place_shows_a_secret():
    findings = masked("", (f"ghp_{V}.zip", zipped({f"ghp_{V}": f"ghp_{V}"}))).findings
    assert [finding.place for finding in findings if V in finding.place] == []


def test_the_file_that_holds_only_a_copy_is_named():
    findings = masked(f"token={V}", ("b.log", f"one\n{V}".encode())).findings
    assert findings[1][:2] == ("b.log, line 2", "a copy of a secret")


@pytest.mark.parametrize("offset", range(3))
def test_a_copy_inside_binary_base64_is_masked(offset):
    encoded = base64.b64encode(b"\x01\xff\x02" + bytes(offset) + V.encode() + b"\xff").decode()
    assert encoded[12:40] not in masked(f"token={V} and {encoded}").body


def test_a_secret_that_stands_only_inside_base64_is_found():
    body = masked(base64.b64encode(f'{{"token":"{V}"}}'.encode()).decode()).body
    assert base64.b64decode(body) == b'{"token":"[REDACTED]"}'


def test_the_password_of_a_basic_header_is_masked_where_it_stands_plain():
    header = base64.b64encode(b"ana:Harbor-2291").decode()
    assert masked(f"Authorization: Basic {header}\ntyped Harbor-2291").body.endswith("typed [REDACTED]")


def test_a_secret_in_base64_is_masked_where_it_stands_decoded():
    encoded = base64.b64encode(b"Harbor-2291").decode()
    assert masked(f"kind: Secret\ndata:\n  db: {encoded}\ntyped Harbor-2291").body.endswith("typed [REDACTED]")


def test_the_trivial_values_of_a_env_file_are_left_alone_elsewhere():
    env = f"PORT=3000\nMODE=production\nURL=http://localhost:3000\nOTHER='{V}'\n".encode()
    body = masked(f"production on http://localhost:3000 with {V}", (".env", env)).body
    assert body == "production on http://localhost:3000 with [REDACTED]"


def test_thousands_of_distinct_secrets_are_all_masked():
    values = [fill("«h»", seed)[0] for seed in range(2000)]
    result = masked("\n".join(f"token={value}" for value in values), ("a", " ".join(values).encode()))
    assert set(result.files[0].data.split()) == {b"[REDACTED]"}


def test_a_secret_that_several_detectors_find_takes_memory_once():
    values = [fill("«h»", seed)[0] for seed in range(300)]
    data = "".join(f"token=ghp_{value[:32]}aZ3k\n" for value in values).encode()
    assert len(Text(Opener(NO_BRIDGE), "", data)._secrets) == len(values)
