"""Which changes count as breaks, shown on small examples."""

from dataclasses import dataclass, field, make_dataclass
from enum import StrEnum
from types import SimpleNamespace

import pytest

from .sections import help_pages, mcp_tools, python_names
from .surface import Surface, breaks

HELP = """\
Usage: agent-bridge ask [OPTIONS] {PEER}

Arguments:
  PEER  A role.  [required]

Options:
  --merge <concat|vote>  How to merge, in words that are long enough to
                         wrap.  [default: concat]
  -n, --n <int range>    How many.  [x>=1]
  --race                 Take the first.
"""


class State(StrEnum):
    OPEN = "open"


def of_class(cls):
    return python_names.describe(SimpleNamespace(__all__=["Thing"], Thing=cls))


def of_method(function):
    return of_class(type("Thing", (), {"do": function}))


def of_record(*fields, frozen=True, kw_only=True):
    return of_class(make_dataclass("Thing", fields, frozen=frozen, kw_only=kw_only))


def of_result(value):
    surface = Surface()
    surface["status"].add_result(value)
    return surface


def of_help(page):
    surface = Surface()
    help_pages.describe_page(surface, "ask", page)
    return surface


def of_schema(properties, required=()):
    surface = Surface()
    mcp_tools.describe_schema(surface, "tool", {"type": "object", "properties": properties, "required": required})
    return surface


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda self, other, b=1: None, "lost `a by keyword`"),
        (lambda self, a, new=0, b=1: None, "lost `b at position 2`"),
        (lambda self, a, *, b=1: None, "lost `b at position 2`"),
        (lambda self, a, /, b=1: None, "lost `a by keyword`"),
        (lambda self, a, b=2: None, "lost `b defaults to 1`"),
        (lambda self, a, b=1, *, new: None, "now requires `new`"),
        (property(lambda self: None), "lost `is a method`"),
    ],
)
def test_a_signature_that_fails_an_old_call_is_a_break(changed, problem):
    assert f"Thing.do: {problem}" in breaks(of_method(lambda self, a, b=1: None), of_method(changed))


def test_a_signature_may_gain_optional_parameters_and_defaults():
    widened = of_method(lambda self, a=None, b=1.0, new=None, *, newer=None: None)
    assert breaks(of_method(lambda self, a, b=1: None), widened) == []


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (of_record("id"), "lost `field role`"),
        (of_record("id", "role", "new"), "now requires `new`"),
        (of_record("id", "role", frozen=False), "lost `is frozen`"),
        (of_record("id", "role", kw_only=False), "lost `is keyword-only`"),
    ],
)
def test_a_record_that_cannot_be_used_as_before_is_a_break(changed, problem):
    assert f"Thing: {problem}" in breaks(of_record("id", "role"), changed)


def test_a_record_may_gain_a_field_with_a_default():
    assert breaks(of_record("id"), of_record("id", ("new", str, field(default="")))) == []


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        ({"peers": [{"name": "web"}]}, "lost the key `peers[].role`"),
        ({"peers": []}, "lost the key `peers[].role`"),
        ({"peers": [{"role": 7}]}, "`peers[].role` changed from string to number"),
    ],
)
def test_a_result_that_loses_a_nested_key_or_its_type_is_a_break(changed, problem):
    assert breaks(of_result({"peers": [{"role": "web"}]}), of_result(changed)) == [f"status: {problem}"]


def test_a_record_in_place_of_a_dict_is_a_break():
    @dataclass
    class Stats:
        total: int

    assert breaks(of_result({"total": 1}), of_result(Stats(1))) == ["status: `.` changed from object to Stats"]


def test_a_result_may_gain_keys_and_hold_other_values():
    released = of_result({"state": "open", "seen": None, "warnings": ["Slow."]})
    assert breaks(released, of_result({"state": State.OPEN, "seen": "today", "warnings": [], "new": 1})) == []


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("-n, --n", "--n", "ask -n: is gone"),
        ("concat|vote", "concat|best", "ask --merge: lost `may be vote`"),
        ("default: concat", "default: vote", "ask --merge: lost `default: concat`"),
        ("x>=1", "x>=2", "ask --n: now requires `x>=2`"),
        ("--race      ", "--race <str>", "ask --race: lost `takes no value`"),
        ("the first.", "the first.  [required]", "ask: now requires `--race`"),
        ("\n\nOptions:", "\n  NEW  [required]\n\nOptions:", "ask: now requires `argument 2`"),
    ],
)
def test_a_command_that_fails_an_old_line_is_a_break(old, new, problem):
    assert problem in breaks(of_help(HELP), of_help(HELP.replace(old, new)))


def test_a_command_may_gain_flags_and_choices_and_be_reworded():
    page = HELP.replace("concat|vote", "concat|vote|best").replace("How many", "The most")
    assert breaks(of_help(HELP), of_help(page + "  --new <int range>  New.  [x>=0]\n")) == []


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (of_schema({}), "tool.to: is gone"),
        (of_schema({"to": {"type": "array"}}), "tool.to: lost `may be of type string`"),
        (of_schema({"to": {"type": "string", "enum": ["web"]}}), "tool.to: now requires `one of its choices`"),
        (of_schema({"to": {"type": "string", "maxLength": 9}}), "tool.to: now requires `maxLength 9`"),
        (of_schema({"to": {"type": "string"}}, ["to"]), "tool: now requires `to`"),
    ],
)
def test_a_schema_that_refuses_an_old_call_is_a_break(changed, problem):
    assert breaks(of_schema({"to": {"type": "string"}}), changed) == [problem]


def test_a_surface_survives_being_saved():
    surface = of_help(HELP)
    surface["status"].add_result({"peers": [{"role": "web", "seen": None}]})
    assert Surface.from_json(surface.to_json()) == surface
