"""Whatever a parser is given, it returns a value or raises `Invalid`."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.protocol import body, crypto, entries, envelope, message, names, wire
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.encoding import pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import Roster
from tests.support.cast import NOW, Cast, identity

CAST = Cast("mobile")
SPARE = CAST.invite("spare")
_, ENVELOPE, WRAPS = CAST.mail("backend", "mobile")
WRAP = WRAPS[CAST["mobile"].peer_id]

any_text = st.text(st.characters(codec=None, exclude_categories=()))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
any_bytes = st.binary() | st.lists(st.binary(max_size=40) | any_json.map(lambda v: json.dumps(v).encode())).map(pack)


@st.composite
def damaged(draw, data):
    at = draw(st.integers(0, len(data) - 1))
    flipped = data[:at] + bytes([data[at] ^ draw(st.integers(1, 255))]) + data[at + 1 :]
    return draw(st.sampled_from([flipped, data[:at], data[:at] + data[at + 1 :], data + data[at:]]))


@st.composite
def with_odd_field(draw, payload):
    fields = json.loads(payload)
    fields[draw(st.sampled_from([*fields, "needs", "peer", "locators"]))] = draw(any_json)
    return json.dumps(fields).encode()


@given(any_bytes | damaged(ENVELOPE))
def test_no_other_bytes_pass_for_an_envelope(data):
    with pytest.raises(Invalid):
        envelope.verify(data, CAST.roster)


@given(st.binary() | damaged(WRAP))
def test_no_other_bytes_pass_for_a_wrap(data):
    with pytest.raises(Invalid):
        envelope.unseal(ENVELOPE, envelope.verify(ENVELOPE, CAST.roster), data, CAST["mobile"])


@given(with_odd_field(unpack(ENVELOPE)[0]))
def test_a_header_that_a_peer_really_signed_may_hold_anything(header):
    raw = pack([header, crypto.sign(CAST.host.signer, "envelope", header), unpack(ENVELOPE)[2]])
    with suppress(Invalid):
        assert envelope.verify(raw, CAST.roster).sender == CAST.host.peer_id


FIELDS = message.Content("a", "", NOW, "t", files=(message.File("f", b""),), wake=(), expires_at=1, hops=1).fields()


@given(any_bytes | with_odd_field(FIELDS).map(lambda fields: pack([fields, b"body", b"file"])))
def test_a_plaintext_may_hold_anything(data):
    with suppress(Invalid):
        assert names.SLUG.fullmatch(message.decode(data).type)


@given(st.integers(0, len(CAST.raws) - 1).flatmap(lambda n: st.tuples(st.just(n), any_bytes | damaged(CAST.raws[n]))))
def test_no_other_bytes_pass_for_a_roster_entry(case):
    n, data = case
    with pytest.raises(Invalid):
        Roster().replay(CAST.raws[:n]).extend(data)


NEWCOMER = identity("newcomer")
NEXT_ENTRIES = [
    (
        entries.joined(CAST.roster, NEWCOMER, NOW, SPARE, "qa", "qa"),
        [(NEWCOMER.signer, "entry"), (SPARE.signer, "invite")],
    ),
    (entries.invited(CAST.roster, CAST.host, NOW, Code("0" * 20), role="qa"), [(CAST.host.signer, "entry")]),
    (CAST.write("backend", "kicked", peer=CAST["mobile"].peer_id), [(CAST.host.signer, "entry")]),
    (CAST.write("backend", "revoked", locators=[SPARE.locator]), [(CAST.host.signer, "entry")]),
]


@pytest.mark.parametrize(("raw", "signers"), NEXT_ENTRIES, ids=["joined", "invited", "kicked", "revoked"])
@given(data=st.data())
def test_an_entry_that_a_peer_really_signed_may_hold_anything(raw, signers, data):
    payload = data.draw(with_odd_field(unpack(raw)[0]))
    odd = pack([payload, *(crypto.sign(key, label, payload) for key, label in signers)])
    with suppress(Invalid):
        # What is accepted once must load for ever after.
        assert vars(CAST.roster.extend(odd)) == vars(CAST.roster.replay([odd]))


CALL = wire.Call(3, (wire.Ack("msg_" + "0" * 20, "read"),), entries=(b"e",), envelope=b"x", wraps=WRAPS)
UPDATE = wire.Update(1, "0" * 64, ((1, b"e"),), (wire.Item("msg_" + "0" * 20, 2, b"x", b"w"),), seq=5)


@pytest.mark.parametrize("record", [CALL, UPDATE], ids=["call", "update"])
@given(data=st.data())
def test_requests_and_replies_may_hold_anything(record, data):
    head, *parts = unpack(record.encode())
    assert type(record).decode(record.encode()) == record
    with suppress(Invalid):
        type(record).decode(data.draw(any_bytes | with_odd_field(head).map(lambda odd: pack([odd, *parts]))))


@given(st.lists(st.binary(max_size=30)), st.integers(1, 9))
def test_frames_survive_any_chunking(sent, size):
    stream = pack(sent)
    assert list(wire.frames(stream[at : at + size] for at in range(0, len(stream), size))) == sent


@given(any_text | st.text("0189abOIl -–", min_size=18, max_size=26))  # noqa: RUF001
def test_a_code_may_be_typed_as_anything(typed):
    with suppress(Invalid):
        code = Code.parse(typed)
        assert Code.parse(code.display).locator == code.locator


@pytest.mark.parametrize(
    "typed",
    [
        "01abc-defgh-jkmnp-qrstv",
        "OIABC DEFGH JKMNP QRSTV",
        " olabcdefghjkmnpqrstv\r\n",
        "01ABC\u2013DEFGH\u00a0JKMNP\u200bQRSTV",
    ],
)
def test_a_code_is_read_however_it_was_copied(typed):
    assert Code.parse(typed).display == "01ABC-DEFGH-JKMNP-QRSTV"


@given(
    any_text | st.lists(st.sampled_from([*"[]:./-@%?# a1", "http://", "https://", "::1", "80", "1.2.3.4"])).map("".join)
)
def test_an_address_may_be_typed_as_anything(typed):
    with suppress(Invalid):
        address = parse_address(typed)
        assert parse_address(str(address)) == address
        assert not set(str(address)) & set(" \"'`$;&|<>()*?#\\\n")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("192.168.1.20", "http://192.168.1.20:7878"),
        ("Laptop.local:9000", "http://laptop.local:9000"),
        ("::1", "http://[::1]:7878"),
        ("[fd00::0001]:80", "http://[fd00::1]"),
        (" <HTTPS://a.ngrok-free.dev/> ", "https://a.ngrok-free.dev"),
        ("a.ngrok-free.app", "https://a.ngrok-free.app"),
        ("https://example.com/relay/", "https://example.com/relay"),
    ],
)
def test_addresses(typed, expected):
    assert str(parse_address(typed)) == expected


@pytest.mark.parametrize("typed", ["", "ftp://a", "a:0", "a:65536", "300.1.1.1", "http://u:p@a", "a b", "http://a?x"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(Invalid, match="not a URL"):
        parse_address(typed)


@given(any_text)
def test_a_slug_is_folded_once(typed):
    with suppress(Invalid):
        folded = names.slug(typed, "thread")
        assert names.SLUG.fullmatch(folded) and names.slug(folded, "thread") == folded


@pytest.mark.parametrize(
    ("typed", "slug"), [("Login V2", "login-v2"), ("#Café / Menü", "cafe-menu"), ("a_b.c", "a_b.c")]
)
def test_slugs(typed, slug):
    assert names.slug(typed, "thread") == slug


@given(st.lists(any_json), st.sampled_from([None, 2, "\t"]))
def test_compact_json_keeps_its_value_on_one_line(value, indent):
    text = json.dumps(value, indent=indent)
    assert body.is_json(text)
    assert body.compact(text) == json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize(
    "text",
    ["12", '"a"', "[NaN]", "{'a':1}", "[1] x", "[" * 65 + "]" * 65, "[" * 500_000, '["\\"' * 200_000],
    ids=range(8),
)
def test_what_is_not_one_json_object_or_array_is_text(text):
    assert not body.is_json(text)


def test_depth_counts_brackets_outside_strings_only():
    assert body.is_json("[" * 64 + '"[[[["' + "]" * 64)
    assert body.value("[" + "9" * 5000 + "]") == [float("inf")]


def test_a_coloured_log_is_not_too_deep():
    body.check("[12:00:01] \x1b[32mINFO\x1b[0m ok\n" * 100)
    with pytest.raises(Invalid, match="deeper"):
        body.check("[" * 100_000 + "]" * 100_000)


def test_names_that_differ_only_in_another_script_stay_apart():
    assert len({names.slug(typed, "thread") for typed in ("登录 v2", "支付 v2", "v2")}) == 3
