"""No part of a secret is left behind, and nothing beside it is taken along."""

import base64
import json
import random
import string
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.samples import GITHUB_TOKEN

from .helpers import masked, scan

# A secret in two halves, `A` and `B`, with what has to stay after it.
SPLIT_FORMS = [
    "api_token: >-\n  «A»\n  «B»\nkept: yes",
    "auth:\n  private_key: |\n    «A»\n\n    «B»\n  kept: yes",
    '"client_secret":   |  # prod\n  «A»\n  «B»\nkept: yes',
    "- password: |\n    «A»\n    «B»\n  kept: yes",
    "client_secret:\n  «A»\n  «B»\nkept: yes",
    "client_secret: «A»\n  «B»\nkept: yes",
    "redis://:«A»@x,«B»@kept",
    'client_secret: "«A»\n  «B»"\nkept: yes',
    "api.secret = «A»\\\n    «B»\nkept = yes",
    "API_TOKEN=«A»\\\n«B» kept",
    '{"password": "«A»é«B»", "kept": 1}',
    "db_password = «A» «B»\nkept = yes",
    "password: «A» horse «B»\nkept: yes",
    "password: «A» horse battery staple «B» again # kept",
    '{"password": "«A» horse «B»", "kept": 1}',
    "- name: API_TOKEN\n  value: «A»\n    «B»\n- name: kept",
    "- name: API_TOKEN\n  value: >-\n    «A»\n    «B»\n- name: kept",
    "- name: API_TOKEN\n  value: &token |\n    «A»\n    «B»\n  kept: yes",
    "- name: API_TOKEN\n  value:\n    «A»\n    «B»\n  kept: yes",
    "password: &pw |\n  «A»\n  «B»\nkept: yes",
    "password: &k8s_pw |\n  «A»\n  «B»\nkept: yes",
    "password: «A» horse\n  «B»\nkept: yes",
    "- Name: API_TOKEN\n  Value: «A»\n    «B»\n- Name: kept",
    "- ParameterKey: DBPassword\n  ParameterValue: «A»\n    «B»\n- ParameterKey: kept",
    "- name: API_TOKEN # kept\n  value: >-\n    «A»\n    «B»",
    "password: &pw «A»\n  «B»\nkept: yes",
    "password: !!binary |\n  «A»\n  «B»\nkept: yes",
    "amqp://a:«A»@kept_mq:5672,b:«B»@host",
    "postgres://app:«A»@«B»/x9@db/kept",
    "postgres://admin:p@«A»/w#«B»@kept",
    "curl -u admin:«A»\\ «B» https://kept",
    "curl -u 'admin:«A» «B»' https://kept",
    "mysql -p«A»\\!«B» kept",
    "export DB_PASSWORD='«A»'\\''«B»' kept",
    "export DB_PASSWORD='«A»'\"'\"'«B»' kept",
    "CREATE USER app IDENTIFIED BY '«A»''«B»'; -- kept",
]


def half(generator):
    alphabets = (string.ascii_uppercase, string.ascii_lowercase, string.digits) * 7
    return "".join(generator.choice(alphabet) for alphabet in alphabets)


@pytest.mark.parametrize("form", SPLIT_FORMS)
@settings(max_examples=8)
@given(st.integers(0, 10**6), st.booleans())
def test_no_piece_of_a_secret_survives(form, seed, in_json):
    generator = random.Random(seed)
    halves = [half(generator), half(generator)]
    text = form.replace("«A»", halves[0]).replace("«B»", halves[1])
    result = masked(json.dumps({"log": text}) if in_json else text).body
    assert [piece for one in halves for at in range(14) if (piece := one[at : at + 8]) in result] == []
    assert "kept" in result


@pytest.mark.parametrize(
    "text",
    [
        "https://ci:«A»@registry/npm/@scope/package",
        "postgres://app:«A»@db.internal/app?notify=ops@example.com",
        "https://u:«A»@GitHub.com/org/repo.git@v1.2",
        "https://u:«A»@gitserver/org/repo.git@v1.2",
        "postgres://u:«A»@db,ops@corp.com",
        "amqp://a:«A»@rabbit_mq:5672,b:«A»@host",
        "amqp://a:«A»@mq1:5672,amqp://b:«A»@mq2:5672",
        "token: «A» for request 3f9a07c1e53f9a07c1e5",
        "- name: SCRIPT\n  value: |\n    TOKEN=«A»\n    npm test",
        "api_token: «A» # rotated in 2031\nbuild: 4711abc",
        "api_token: «A»\n  replicas: 3",
        "http://app:«A»@localhost/users/bob@corp.com",
        "token: «A» status 401 req42x",
        "run: |\n  TOKEN=«A»\n  npm test",
        "curl -H 'X-Api-Key: «A»' \\\n--compressed",
    ],
)
def test_what_follows_a_secret_stays(text):
    assert masked(text.replace("«A»", half(random.Random(1)))).body == text.replace("«A»", "[REDACTED]")


def test_a_long_list_of_urls_is_not_read_again_from_each_one():
    urls = ",".join(f"amqp://app:«A»@mq{number}:5672" for number in range(1000))
    started = time.process_time()
    assert scan(urls.replace("«A»", half(random.Random(1)))).body == urls.replace("«A»", "[REDACTED]")
    assert time.process_time() - started < 10


@pytest.mark.parametrize("next_line", ["Done with it", "wrapped", "Done"])
@pytest.mark.parametrize("width", [71, 76])
def test_a_line_after_base64_neither_hides_its_secret_nor_is_lost(next_line, width):
    content = json.dumps({"refresh_token": half(random.Random(1))}).ljust(width * 3 // 4).encode()
    encoded = base64.b64encode(content).decode().rstrip("=")
    first, second = masked(f"payload {encoded}\n{next_line}").body.split("\n")
    assert b"[REDACTED]" in base64.b64decode(first.split()[1] + "==") and second == next_line


@pytest.mark.parametrize("width", [32, 40, 48, 60, 64, 70, 76, 80])
@pytest.mark.parametrize("after", ["", " ", " | base64 -d"])
def test_a_secret_in_wrapped_base64_is_masked_to_its_end(width, after):
    encoded = base64.b64encode(f"{'filler ' * 7}{GITHUB_TOKEN}".encode()).decode()
    result = masked("\n".join(textwrap.wrap(encoded, width)) + after).body
    assert base64.b64decode(result.removesuffix(after)) == b"filler " * 7 + b"[REDACTED]"


@pytest.mark.parametrize("width", [32, 40, 48, 64, 76])
@pytest.mark.parametrize("after", [".", ", then", ")", "`", ". Next", "]"])
def test_punctuation_does_not_hide_the_unpadded_last_line_of_base64(width, after):
    encoded = base64.b64encode(f"{'filler ' * 7}{GITHUB_TOKEN}".encode()).decode().rstrip("=")
    result = masked("\n".join(textwrap.wrap(encoded, width)) + after).body
    assert result.endswith(after)
    assert base64.b64decode(result.removesuffix(after) + "==") == b"filler " * 7 + b"[REDACTED]"


@pytest.mark.parametrize("width", [32, 48, 64, 76])
@pytest.mark.parametrize("missing_bytes", [0, 3, 6])
@pytest.mark.parametrize("after", ["\nOK\nDone", "\nok", "\nDone.", "\n200\n"])
def test_short_lines_after_wrapped_base64_stay(width, missing_bytes, after):
    content = GITHUB_TOKEN.ljust(width * 3 - missing_bytes).encode()
    result = masked("\n".join(textwrap.wrap(base64.b64encode(content).decode(), width)) + after).body
    assert result.endswith(after)
    assert base64.b64decode(result.removesuffix(after)).strip() == b"[REDACTED]"


@pytest.mark.parametrize("form", ["{id}\n{secret}", "{secret}\n{id}", "{id}\n{secret}\n{id}", "{id}abcd\n{secret}"])
def test_base64_in_a_list_of_ids_is_read_by_itself(form):
    secret = base64.b64encode(f"api_token={half(random.Random(1))[:20]}".encode()).decode()
    other = random.Random(2).randbytes(20).hex()
    expected = base64.b64encode(b"api_token=[REDACTED]").decode()
    assert masked(form.format(id=other, secret=secret)).body == form.format(id=other, secret=expected)


@pytest.mark.parametrize(("email", "stays"), [("maria.k@gmail.com", False), ("qa+login@example.com", True)])
def test_a_recorded_login_is_masked_unless_it_is_a_test_accounts(email, stays):
    logins = [json.dumps({"email": email, "password": "Summer2031!"}), f"email={email}&password=Summer2031%21"]
    for login in logins:
        har = json.dumps({"request": {"postData": {"mimeType": "text/plain", "text": login}}})
        assert ("Summer2031" in scan("", ("a.har", har.encode())).files[0].data.decode()) == stays


@pytest.mark.parametrize("cell", ['"Lee, Ana"', '"two\nlines"', '"plain"'])
def test_a_quoted_cell_does_not_hide_a_column_of_tokens(cell):
    table = f"name,api_token\n{cell},{half(random.Random(1))}\n"
    assert masked(table).body == f"name,api_token\n{cell},[REDACTED]\n"
