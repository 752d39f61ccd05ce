"""Base64 is opened even if indentation or percent escapes break it into pieces."""

import base64
import gzip
import json
import plistlib
import random
import textwrap
from urllib.parse import parse_qs, quote, unquote, urlencode

import pytest

from tests.support.samples import GITHUB_TOKEN

from .helpers import masked, scan, unpacked, zipped

TOKEN = GITHUB_TOKEN.encode()
LOG = b"".join(b"12:00:01 INFO cart %d was saved?>\n" % number for number in random.Random(1).sample(range(9999), 40))


def encoded(data):
    return base64.b64encode(data).decode()


def in_yaml(data, line_break="\n"):
    block = textwrap.indent(base64.encodebytes(data).decode(), "    ")
    return f"files:\n  trace: !!binary |\n{block}  next: 1\n".replace("\n", line_break)


def from_yaml(text):
    return base64.b64decode(text.partition("|")[2].partition("  next: 1")[0])


def in_property_list(data, depth):
    return in_property_list([data], depth - 1) if depth else plistlib.dumps(data).decode()


def from_property_list(text):
    value = plistlib.loads(text.encode())
    while isinstance(value, list):
        (value,) = value
    return value


FORMS = {
    "YAML": (in_yaml, from_yaml),
    "YAML with CRLF": (lambda data: in_yaml(data, "\r\n"), from_yaml),
    "YAML in JSON": (lambda data: json.dumps(in_yaml(data)), lambda text: from_yaml(json.loads(text))),
    "property list": (lambda data: in_property_list(data, 1), from_property_list),
    "deep property list": (lambda data: in_property_list(data, 9), from_property_list),
    "form": (
        lambda data: urlencode({"a": "1", "trace": encoded(data), "b": "2"}),
        lambda text: base64.b64decode(parse_qs(text)["trace"][0], validate=True),
    ),
    "JSON in a URL": (
        lambda data: quote(json.dumps([encoded(data)])),
        lambda text: base64.b64decode(json.loads(unquote(text))[0], validate=True),
    ),
    "form in a URL": (
        lambda data: quote(urlencode({"trace": encoded(data)})),
        lambda text: base64.b64decode(parse_qs(unquote(text))["trace"][0], validate=True),
    ),
    "YAML in a URL": (lambda data: quote(in_yaml(data)), lambda text: from_yaml(unquote(text))),
}
PACKINGS = {"text": bytes, "gzip": lambda data: gzip.compress(data, mtime=0), "zip": lambda data: zipped({"a": data})}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_masked_inside_and_the_rest_still_decodes(form, packing):
    write, read = FORMS[form]
    pack = PACKINGS[packing]
    assert scan(write(pack(LOG))).findings == ()
    body = masked(write(pack(LOG + TOKEN + b"\n" + LOG))).body
    assert list(unpacked(read(body)).values()) == [LOG + b"[REDACTED]\n" + LOG]


def test_each_value_of_an_indented_list_is_still_opened_by_itself():
    lines = [encoded(value).rstrip("=") for value in (LOG[:301], b"token %s %s" % (TOKEN, LOG[:254]))]
    body = masked("values:\n  " + "\n  ".join(lines)).body
    assert body.split()[1] == lines[0]
    assert b"[REDACTED]" in base64.b64decode(body.split()[2] + "==")


def test_a_run_ends_with_its_word_whatever_the_next_percent_encoded_one_is():
    content = (LOG + TOKEN + b"\n").ljust(3 * len(LOG))
    rest = " and then QUJD%20x"
    assert masked(urlencode({"trace": encoded(content)}) + rest).body.endswith(rest)


def test_plain_base64_stays_plain_in_a_text_that_has_percent_signs():
    body = masked(f"GET /{encoded(LOG[:30])}%20a is at 100% {encoded(LOG + TOKEN)}").body
    assert base64.b64decode(body.split()[-1], validate=True) == LOG + b"[REDACTED]"


@pytest.mark.parametrize("indent", ["", "  "])
@pytest.mark.parametrize("secret", ["AKIA" + "Z7Q4RT2MXK5PLW3B", "sk_live_" + "aB3dE5gH7jK9mN1pQ2sT4vW6"])
def test_a_secret_in_a_list_of_values_is_not_hidden_by_the_value_before_it(indent, secret):
    address = encoded(b"https://staging.internal.example.org/api/v2/cart")
    text = f"values: |\n{indent}{address}\n{indent}{encoded(secret.encode())}\n"
    assert {finding.value for finding in scan(text).findings} == {secret}
    assert encoded(secret.encode())[:12] not in masked(text).body


@pytest.mark.parametrize("rest", [LOG, b" and more of one long line" * 9])
def test_a_word_that_a_wrapped_line_cuts_is_not_taken_for_a_secret(rest):
    for offset in range(57):
        text = b"." * offset + b" next_page_token=aB3dE5gH7jK9mN1pQ2sT " + rest
        assert scan(base64.encodebytes(text).decode()).findings == ()
