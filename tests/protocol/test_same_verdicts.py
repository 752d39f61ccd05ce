"""What a parser accepts depends on the bytes alone, not on the Python, its settings or the caller's stack."""

import inspect
import json
import sys
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.protocol import body, crypto, limits, message, nesting
from agent_bridge.protocol.encoding import Fields, from_base64, pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import Entry, Roster
from tests.support.cast import NOW, Cast


def nested(depth, middle="0"):
    return "[" * depth + middle + "]" * depth


def with_extra(payload, value):
    return payload[:-1] + f',"extra":{value}}}'.encode()


def signed_with_extra(cast, author, kind, value):
    payload = with_extra(unpack(cast.write(author, kind))[0], value)
    return pack([payload, crypto.sign(cast[author].signer, "entry", payload)])


def is_accepted(value):
    try:
        Fields.parse(f'{{"extra":{value}}}'.encode())
    except Invalid:
        return False
    return True


@contextmanager
def setting(get, put, value):
    before = get()
    put(value)
    try:
        yield
    finally:
        put(before)


def frames_left(count):
    return setting(sys.getrecursionlimit, sys.setrecursionlimit, len(inspect.stack(0)) + count)


def digit_limit(count):
    return setting(sys.get_int_max_str_digits, sys.set_int_max_str_digits, count)


@pytest.mark.parametrize("frames", [120, 900, 20_000])
@pytest.mark.parametrize("depth", [64, 1000, 2000, 3900])
def test_a_deep_entry_in_a_chain_keeps_its_meaning(depth, frames):
    cast = Cast("mobile")
    raw = signed_with_extra(cast, "mobile", "left", nested(depth))
    with frames_left(frames):
        cast.add(raw)
        cast.join("frontend")
        replayed = Roster().replay(cast.raws)
    assert vars(replayed) == vars(cast.roster)
    assert [member.role for member in replayed.present] == ["backend", "frontend"]


@pytest.mark.parametrize(("depth", "expected"), [(63, False), (64, True), (2000, True)])
def test_an_entry_says_whether_it_is_too_deep(depth, expected):
    assert Entry(signed_with_extra(Cast(), "backend", "note", nested(depth))).is_too_deep is expected


def test_brackets_in_a_string_are_not_depth():
    assert not Entry(Cast().write("backend", "note", text='\\"' + "[" * 2000)).is_too_deep


@pytest.mark.parametrize("depth", [10, 63, 64, 127, 2000])
@pytest.mark.parametrize("middle", ["x", "[}", "[", "]", '"', '{"a":1,"a":2}', "[1,]", "1[]", "9" * 4301], ids=range(9))
def test_what_is_not_json_is_refused_at_any_depth(middle, depth):
    assert not is_accepted(nested(depth, middle))


@given(st.lists(st.sampled_from([*'[[[]]]{},:1"\\', '"a"', '{"a":', "[]", "null"]), max_size=14).map("".join))
def test_text_is_json_exactly_when_its_layers_are(text):
    def parses(document):
        try:
            json.loads(document)
        except ValueError:
            return False
        return True

    whole = nested(3, text)
    assert all(map(parses, nesting.layers(whole, 2))) == parses(whole)


def test_a_large_document_that_is_too_deep_is_refused():
    assert not is_accepted(nested(500_000))


@pytest.mark.parametrize("limit", [0, 640, 4300])
def test_the_digit_limit_changes_no_verdict(limit):
    with digit_limit(limit):
        verdicts = [is_accepted(sign + "9" * digits) for digits in (641, 4300, 4301) for sign in ("", "-")]
    assert verdicts == [True, True, True, True, False, False]


def test_a_long_integer_is_out_of_range():
    with pytest.raises(Invalid, match="out of range"):
        Fields.parse(b'{"n":' + b"1" * 700 + b"}").integer("n")


def test_a_body_with_a_long_integer_has_a_value_under_the_lowest_digit_limit():
    with digit_limit(640):
        assert body.value("[" + "9" * 700 + "]") == [float("inf")]


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_a_number_that_is_not_finite_is_skipped_and_is_no_integer(number):
    fields = Fields.parse(f'{{"n":{number}}}'.encode())
    with pytest.raises(Invalid, match="wrong type"):
        fields.integer("n")


@pytest.mark.parametrize("text", ["AAAA=", "AAAA==", "AAAA===="])
def test_base64_with_spare_padding_is_refused(text):
    with pytest.raises(Invalid, match="bad base64"):
        from_base64(text, 3)


def received(value):
    fields = with_extra(message.Content("question", "", NOW).fields(), value)
    return message.decode(pack([fields, b"hello"]))


def test_the_deepest_metadata_that_may_be_sent_arrives_whole():
    options = {"metadata": {"a": json.loads(nested(limits.JSON_DEPTH - 1))}}
    sent = message.Content("question", "", NOW, options=options)
    assert body.value(message.decode(sent.encode()).fields().decode())["options"] == options


def test_fields_too_deep_for_some_python_are_stored_no_deeper_than_every_python_parses():
    stored = received(nested(40_000)).fields()
    assert json.loads(stored)["extra"] == json.loads(nested(limits.FIELDS_DEPTH - 1, "null"))


def test_fields_that_were_stored_at_any_depth_have_a_value():
    assert body.value(f'{{"extra":{nested(40_000)},"hops":2}}')["hops"] == 2


@pytest.mark.parametrize("frames", [600, 20_000])
def test_the_stack_does_not_decide_whether_a_body_is_too_deep(frames):
    with frames_left(frames):
        body.check("[" * 400 + "x")
        with pytest.raises(Invalid, match="deeper"):
            body.check("[" * 2000 + "x")
